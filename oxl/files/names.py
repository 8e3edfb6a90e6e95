"""The known names of columns and labels, and the options that override them."""

import re
import unicodedata
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, NonNegativeInt

from oxl.errors import FrozenConfig

TEXT_COLUMNS, WEAK_TEXT_COLUMNS, LABEL_COLUMNS, WEAK_LABEL_COLUMNS, OFFENSIVE, HARMLESS = (
    frozenset(group.split())
    for group in (
        "text texts tweet tweets comment comments comment_text tweet_text full_text text_a",
        "data message content body post sentence test_case tekst texto texte kommentar komentar",
        "label labels subtask_a task_1 task1 label_gold gold_label annotations",
        "class category target offensive is_offensive toxic is_toxic abusive hate hateful gold y",
        "1 true yes off offense offence offensive hof abusive abuse toxic hate hateful hate_speech",
        "0 false no not other none normal neither ok clean harmless inoffensive not_offensive "
        "non_offensive not_off not_abusive non_abusive not_toxic non_toxic not_hate non_hate "
        "nohate non_hateful",
    )
)
LABELS = OFFENSIVE | HARMLESS
PLACEHOLDERS = frozenset({"-1", "[]"})
"""These mean unlabelled, except in a file that has no other label for one of the classes."""
MISSING = PLACEHOLDERS | {"", "na", "n/a", "nan", "null", "#n/a", "#div/0!", "#value!", "#ref!"}
NUMBER = r"([+-]?(?:\d{1,60}[.,]?|[.,]\d)\d{0,30}(?:e[+-]?\d+)?) ?(%?)\Z"


def _to_strings(value: Any) -> tuple[str, ...]:
    items = value if isinstance(value, list | tuple | set) else [value]
    return tuple(str(item) for item in items if item is not None)


Text = Annotated[str, BeforeValidator(lambda value: "" if value is None else str(value))]
Labels = Annotated[tuple[str, ...], BeforeValidator(_to_strings)]


class Options(FrozenConfig):
    """A column is given by its name or by its number from 1. `header` is a line, or 0 for none."""

    text: Text = ""
    label: Text = ""
    offensive: Labels = ()
    harmless: Labels = ()
    cutoff: float | None = None
    header: NonNegativeInt | None = None
    separator: Literal["tab", ",", ";", "|", "none"] | None = None
    quoting: Literal["standard", "none"] | None = None
    sheet: Text = ""
    encoding: Text = ""


def fold_case(name: str) -> str:
    """`name` stripped and case-folded, with an integer such as 1.0 as 1."""
    return re.sub(r"^(-?\d+)([.,]0+)?(e\+?0+)?$", r"\1", name.strip("\ufeff").strip().casefold())


def normalize_name(name: str) -> str:
    """`fold_case` in NFKC, with underscores for the spaces and hyphens between words."""
    name = fold_case(unicodedata.normalize("NFKC", name[:200]).replace("−", "-"))
    return re.sub(r"(?<=[^\W\d])[\s-]+(?=\w)", "_", name)


def parse_number(cell: str) -> float | None:
    """The value of a number with a decimal point or comma, or of a percentage."""
    match = re.match(NUMBER, cell)
    return float(match[1].replace(",", ".")) / (100 if match[2] else 1) if match else None


def format_names(names: list[str], limit: int = 12) -> str:
    remainder = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(repr(name[:40]) for name in names[:limit]) + remainder
