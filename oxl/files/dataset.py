"""A file's labelled texts, and the reason for every row that is left out."""

import unicodedata
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from oxl import paths
from oxl.errors import OxlError
from oxl.files import readers
from oxl.files.csv_parser import MAX_ROWS, check_limit, count_cells
from oxl.files.labels import CLASSES, map_labels
from oxl.files.names import Options, fold_case, parse_number
from oxl.files.schema import Table, select_label_column, select_text_column

MIN_ROWS, MAX_LISTED = 50, 20
COLUMN_TYPES = {"line": "int64", "text": "object", "label": "int64"}


def normalize_text(text: str) -> str:
    """`text` in NFC, stripped, with ordinary spaces for no-break spaces."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").strip()


def compute_duplicate_key(text: str) -> str:
    """The key under which texts are duplicates: case-folded, with whitespace collapsed."""
    return " ".join(text.casefold().split())


def compute_duplicate_keys(texts: pd.Series) -> pd.Series:
    return texts.map(compute_duplicate_key)


@dataclass(frozen=True, repr=False)
class Labelled:
    """`rows` has the columns `line`, `text` and `label`, in which 1 is offensive."""

    name: str
    rows: pd.DataFrame
    unit: str = "row"  # what `line` counts: the lines of a text file, or else rows
    layout: dict[str, Any] = field(default_factory=dict)
    left_out: dict[int, str] = field(default_factory=dict)  # a reason for each line not in `rows`
    unlabelled: dict[int, str] = field(default_factory=dict)  # the text of each line with no label
    classes: tuple[str, ...] = CLASSES  # the name of each value of `label`

    @property
    def texts(self) -> list[str]:
        return self.rows["text"].tolist()

    @property
    def labels(self) -> NDArray:
        return self.rows["label"].to_numpy()

    @cached_property
    def groups(self) -> NDArray:
        """A group number for each row. Duplicate texts share one."""
        return pd.factorize(compute_duplicate_keys(self.rows["text"]))[0]

    @cached_property
    def fingerprint(self) -> str:
        return paths.compute_digest([self.texts, self.labels.tolist()])

    @property
    def is_trainable(self) -> bool:
        """Whether the labels suffice without source corpora."""
        return len(self.rows) >= MIN_ROWS and self.rows["label"].nunique() > 1

    def check_trainable(self) -> None:
        if not self.is_trainable:
            raise OxlError(f"{self.name}: {self.report(max_lines=1)}")

    def summary(self) -> dict[str, Any]:
        """What `oxl data check --json` prints."""
        copies = self.rows.groupby(self.groups)
        mixed = self.rows[copies["label"].transform("nunique") > 1]
        return self.layout | {
            "rows": len(self.rows),
            "offensive": int((self.labels > 0).sum()),
            "duplicates": len(self.rows) - copies.ngroups,
            "conflicts": mixed["line"].groupby(self.groups[mixed.index]).agg(list).tolist(),
            "left_out": [{"line": n, "reason": reason} for n, reason in self.left_out.items()],
        }

    def report(self, max_lines: int = MAX_ROWS) -> str:
        """What `oxl data check` prints, with up to `max_lines` conflicts and rows left out."""
        summary, unit = self.summary(), self.unit
        rows, offensive, classes = summary["rows"], summary["offensive"], summary["labels"]
        counts = summary["counts"].items()
        mapping = [f"  {x[:40]!r} is {classes.get(x, 'left out')}: {n:,} rows" for x, n in counts]
        lines = [
            f"{rows:,} usable rows, {offensive:,} offensive ({offensive / max(1, rows):.1%})",
            f"Texts in the column {summary['text']!r}, labels in {summary['label']!r}",
            *mapping[:MAX_LISTED],
            *[f"  and {len(mapping) - MAX_LISTED:,} rarer labels"] * (len(mapping) > MAX_LISTED),
            *summary["notes"],
            f"Duplicates: {summary['duplicates']:,}. They are kept, and held out together",
            f"Texts with conflicting labels: {len(summary['conflicts']):,}",
            *(f"  {unit}s {str(numbers)[1:-1]}" for numbers in summary["conflicts"][:max_lines]),
            f"Rows left out: {len(self.left_out):,}",
            *(f"  {unit} {n}: {reason}" for n, reason in list(self.left_out.items())[:max_lines]),
            *["  `oxl data check` lists the others"] * (len(self.left_out) > max_lines),
        ]
        if summary["label"] is None:
            lines = [line for line in lines[2:] if not line.startswith(("Duplicates", "Texts"))]
            lines.insert(0, f"Texts in the column {summary['text']!r}, with no labels")
        elif not self.is_trainable:
            lines.append(f"Training on this file alone needs {MIN_ROWS} rows and both classes")
        return "\n".join(lines)

    __repr__ = report


def read(source: Any, **options: Any) -> Labelled:
    """The labelled texts of a file, a data frame, a `Dataset` or `hf:owner/name`.

    `options` resolve what the source leaves ambiguous. They are those of `oxl data check`.
    """
    return read_table(*open_source(source, options))


def open_source(source: Any, options: dict[str, Any]) -> tuple[Table, Options, int]:
    """Open a source that will be held in memory. Return the first arguments of `read_table`."""
    if isinstance(source, str | Path) and Path(source).expanduser().is_file():
        check_limit(source, Path(source).expanduser().stat().st_size)
    table = readers.open_table(source, parsed := Options.parse_options(options, "option"))
    return table, parsed, select_text_column(table, parsed)


def read_table(
    table: Table,
    options: Options,
    text_index: int,
    map_cells: Callable | None = map_labels,
    class_names: tuple[str, ...] = CLASSES,
) -> Labelled:
    """`map_cells` gives labels their index in `class_names`. With None, no row has a label."""
    label_index = select_label_column(table, options, text_index) if map_cells else text_index
    records, left_out = _collect_records(table, text_index, label_index)
    cells = {label: f"{table.unit} {line}" for line, _, label in reversed(records)}
    subject = f"{table.name}, column {table.columns[label_index]!r},"
    classes = map_cells(subject, cells, options) if map_cells else {"": "no label"}
    usable = {label: number for label, number in classes.items() if isinstance(number, int)}
    left_out |= {line: str(classes[label]) for line, _, label in records if label not in usable}
    kept = [(line, text, usable[label]) for line, text, label in records if label in usable]
    rows = pd.DataFrame(kept, columns=list(COLUMN_TYPES)).astype(COLUMN_TYPES)
    multiline = [line for line, text, _ in kept if table.unit == "line" and "\n" in text]
    notes = [f"Multi-line texts: {len(multiline):,}, first at line {n}" for n in multiline[:1]]
    layout = {
        "text": table.columns[text_index],
        "label": table.columns[label_index] if map_cells else None,
        "header": table.has_header,
        "titles": table.title_count,
        "labels": {label: class_names[number] for label, number in sorted(usable.items())},
        "counts": dict(Counter(label for *_, label in records).most_common()),
        "notes": table.describe_layout() + notes,
    }
    unlabelled = {line: text for line, text, label in records if classes[label] == "no label"}
    left_out = dict(sorted(left_out.items()))
    return Labelled(table.name, rows, table.unit, layout, left_out, unlabelled, class_names)


def _collect_records(table: Table, text_index: int, label_index: int) -> tuple[list, dict]:
    """Each well-formed row as (line, text, label), and the reason for each other line."""
    width, records, left_out, character_count = len(table.columns), [], {}, 0
    header = {index: fold_case(table.columns[index]) for index in (label_index, text_index)}
    classes = table.class_names.get(label_index, {})
    for line, cells in table.read_rows():
        if table.unit == "row":  # a sheet's row ends at its last filled cell
            cells = [*cells, *[""] * (width - len(cells))]
        if count_cells(cells) > width or len(cells) <= max(header):
            left_out[line] = f"expected {width} columns and found {count_cells(cells)}"
        elif not (text := table.get_text(line, cells, text_index)).strip():
            left_out[line] = "no text"
        elif table.has_header and all(fold_case(cells[i]) == name for i, name in header.items()):
            left_out[line] = "the header again"
        else:
            label = cells[label_index].strip() if label_index != text_index else ""
            records.append((line, normalize_text(text), classes.get(label, label)))
            check_limit(table.name, character_count := character_count + len(text))
        check_limit(table.name, len(records) + len(left_out), MAX_ROWS, "rows")
    _, text, label = records[-1] if records else (0, "", "")
    if fold_case(text) in ("total", "totals", "sum") and (parse_number(label) or 0) > 1:
        left_out[records.pop()[0]] = "a totals row"
    return records, left_out
