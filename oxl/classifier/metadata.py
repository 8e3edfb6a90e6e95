"""A classifier's training metadata, and its model card."""

import re
from collections.abc import Iterable

import numpy as np

from oxl import metrics
from oxl.classifier.windows import MAX_SHORT_LENGTH
from oxl.errors import FrozenConfig
from oxl.files.labels import CLASSES
from oxl.training.calibration import Calibration

MIN_CLASS_COUNT = 10
"""A held-out score needs this many distinct texts of each class."""


class ModelMetadata(FrozenConfig):
    """The `record` object of `oxl-model.json`. It contains no training text."""

    recipe: str
    members: tuple[str, ...]
    sources: dict[str, str] = {}  # noqa: RUF012
    """The attribution of each corpus of the intermediate training."""
    rows: int
    offensive: int
    unlabelled: int = 0
    """The number of distinct unlabelled texts that it was adapted to."""
    labelled_digests: tuple[str, ...] = ()
    """A hash of each labelled text, by which `select` skips that text."""
    held_out: int
    held_out_f1: float | None
    """None if the held-out rows have fewer than `MIN_CLASS_COUNT` distinct texts of a class."""
    held_out_confusion: tuple[tuple[int, ...], ...] | None = None
    """The counts by gold class and then by predicted class."""
    held_out_distinct: tuple[int, ...] | None = None
    """The number of distinct held-out texts of each class."""
    max_whole_length: int = MAX_SHORT_LENGTH
    """The length in characters up to which the score of a whole text has no penalty."""
    seed: int
    text_column: str | None = None
    """The name of the text column, if the training file has a header."""
    labels: dict[str, str] = {}  # noqa: RUF012
    """The class of each label of the training file."""
    own_classes: tuple[str, ...] = ()
    versions: dict[str, str] = {}  # noqa: RUF012

    @property
    def classes(self) -> tuple[str, ...]:
        return self.own_classes or CLASSES

    def __str__(self) -> str:
        source_note = f", after the corpora {', '.join(self.sources)}" if self.sources else " alone"
        return (
            f"The recipe '{self.recipe}' ({'; '.join(self.members)}), trained on "
            f"{self.describe_data()}{source_note}. {self.describe_score()}"
        )

    def describe_data(self) -> str:
        unlabelled = f" and {self.unlabelled:,} unlabelled texts" * bool(self.unlabelled)
        return f"{self.rows:,} labelled rows ({self.offensive:,} offensive){unlabelled}"

    def describe_score(self) -> str:
        if not self.rows:
            return "No held-out score, because it had no labels."
        if self.held_out_f1 is None:
            count, name = min(zip(self.held_out_distinct or (0, 0), self.classes, strict=True))
            name = re.sub(r"\W+", " ", name).strip()  # the model card is Markdown
            return (
                f"No held-out score: it needs {MIN_CLASS_COUNT} distinct {name} texts, and the "
                f"held-out rows have {count}. Label more {name} texts before you rely on the model."
            )
        score = f"Macro-F1 on {self.held_out:,} held-out rows: {100 * self.held_out_f1:.1f}"
        if self.held_out_confusion is None:
            return f"{score}."
        confusion = np.array(self.held_out_confusion)
        low, high = 100 * np.array(metrics.bootstrap_macro_f1(confusion))
        return (
            f"{score} (95% interval: {low:.1f} to {high:.1f}). It flags "
            f"{confusion[1:, 1:].sum():,} of the {confusion[1:].sum():,} offensive rows, and "
            f"{confusion[0, 1:].sum():,} of the {confusion[0].sum():,} harmless rows."
            + " Rows from `oxl select` are the difficult ones, so they understate the score."
            * bool(self.unlabelled)
        )


def _format_list(lines: Iterable[str]) -> str:
    return "\n".join("- " + re.sub(r"([\\`*_\[\]<>&])", r"\\\1", line) for line in lines)


def format_model_card(metadata: ModelMetadata, calibration: Calibration) -> str:
    member_weights = zip(metadata.members, calibration.weights, strict=True)
    source_note = (
        f"Its probe was first trained on these corpora, whose terms may restrict its use:\n\n"
        f"{_format_list(metadata.sources.values())}"
        if metadata.sources
        else "No other corpus was used."
    )
    prevalence_note = (
        "The probabilities start from the sources' share of offence. Only labels correct it."
        if metadata.unlabelled or metadata.offensive in (0, metadata.rows)
        else f"The probabilities hold where about {metadata.offensive / metadata.rows:.1%} of "
        "texts are offensive, as in the file."
    )
    return f"""# An offensive-language classifier

`oxl predict MODEL FILE` applies it, and `oxl.classifier.load` opens it in Python.

## Model

The recipe is `{metadata.recipe}`, with the seed {metadata.seed}. Its log-odds are a weighted sum of the scores of:

{_format_list(f"{name}: {weight:.2f}" for name, weight in member_weights)}

A text is predicted offensive if its probability is at least {calibration.threshold:.3f}. This threshold is chosen for the expected macro-F1 on the training texts, unless a minimum precision or recall was given. The classes, with the harmless one first, are:

{_format_list(metadata.classes)}

## Data

It was trained on {metadata.describe_data()}. {source_note}

## Score

{metadata.describe_score()} The held-out rows are from the same file, so expect a lower score on texts from another site or time.

## Limits

- It has learned its training data's definition of offence, which need not be hate, and any bias in those labels. Test it for false positives on counter-speech and on mentions of a group.
- {prevalence_note}
- Use it to sort texts for people to review, and not to sanction anyone.
- An encoder keeps its own licence, and `ngrams.json` lists character n-grams of the training texts, up to length 5. `oxl-model.json` has a hash of each labelled text.

## Versions

{_format_list(f"{name} {number}" for name, number in metadata.versions.items())}
"""  # noqa: E501
