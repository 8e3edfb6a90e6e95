"""A trained classifier, which scores a long text in windows."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from oxl.classifier import serialization, windows
from oxl.classifier.metadata import ModelMetadata
from oxl.classifier.windows import Part
from oxl.errors import OxlError
from oxl.files.dataset import normalize_text
from oxl.training.calibration import compute_class_probabilities, select_classes
from oxl.training.stacking import Stack

CHUNK_SIZE = 2048
"""The number of texts that are scored together, in batches of similar length."""


@dataclass(frozen=True, repr=False)
class Classifier(Stack):
    """The model that `train` and `load` return."""

    metadata: ModelMetadata

    @property
    def threshold(self) -> float:
        """The lowest probability at which a text is predicted to be offensive."""
        return self.calibration.threshold

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the classes. The first is the harmless one."""
        return self.metadata.classes

    def with_threshold(self, threshold: float) -> Self:
        """Return a copy that shares the weights and has another `threshold`."""
        fields = self.calibration.model_dump() | {"threshold": threshold}
        return replace(self, calibration=self.calibration.parse_options(fields, "option"))

    def probabilities(self, texts: Sequence[str]) -> NDArray[np.float64]:
        """Return each text's calibrated probability of offence. Long texts are windowed."""
        return self.class_probabilities(texts)[:, 1:].sum(axis=1)

    def class_probabilities(self, texts: Sequence[str]) -> NDArray[np.float64]:
        """Return a row for each text, with a column for each of `classes`."""
        if isinstance(texts, str) or hasattr(texts, "columns"):
            raise OxlError("Expected a list of texts. For a table, use oxl.classifier.predict.")
        texts = list(texts)
        if not all(isinstance(text, str) for text in texts):
            raise OxlError("Each text must be a string. Replace a missing one with ''.")
        logits = np.empty((len(texts), len(self.classes) - 1))
        for row, group in itertools.groupby(self._score_parts(texts), key=itemgetter(0)):
            _, kinds, part_logits = map(np.array, zip(*group, strict=True))
            if len(window_logits := part_logits[kinds == Part.WINDOW]):
                penalty = self.calibration.compute_penalty(np.logaddexp.reduce(window_logits, 1))
                part_logits[kinds != Part.WHOLE] -= penalty
                # The mean needs no penalty. It finds mild offence that is spread over the text.
                part_logits = np.vstack([part_logits, window_logits.mean(axis=0)])
            logits[row] = part_logits[np.logaddexp.reduce(part_logits, 1).argmax()]
        return compute_class_probabilities(logits)

    def _score_parts(self, texts: list[str]) -> Iterator[tuple[int, Part, NDArray]]:
        """Yield each part's text index, kind and log-odds by class."""
        for chunk in itertools.batched(self._split_texts(texts), CHUNK_SIZE):
            rows, kinds, parts, penalties = zip(*chunk, strict=True)
            logits = self.calibration.compute_class_logits(self.compute_scores(parts))
            yield from zip(rows, kinds, logits - np.c_[list(penalties)], strict=True)

    def _split_texts(self, texts: list[str]) -> Iterator[tuple[int, Part, str, float]]:
        """Yield each part's text index, kind, text, and the penalty for its length."""
        for row, text in enumerate(map(normalize_text, texts)):
            length = len(collapsed := windows.collapse_whitespace(text))
            # The SVM's score drifts with length, so the whole text counts less as it gets longer.
            if (length_ratio := max(1.0, length / self.metadata.max_whole_length)) <= 2:
                yield row, Part.WHOLE, text, 3 * self.calibration.tail_scale * np.log(length_ratio)
            if length > windows.MAX_SHORT_LENGTH or (
                len(text) > windows.WINDOW_LENGTH
                and collapsed
                and any(member.is_truncated(text) for member in self.members)
            ):
                sentences = windows.split_sentences(text)
                yield from ((row, Part.WINDOW, p, 0) for p in windows.split_windows(text))
                yield from ((row, Part.SENTENCE, p, 0) for p in sentences)

    def predict(self, texts: Sequence[str]) -> NDArray[np.int64]:
        """Return each text's index in `classes`: by default 1 if it is offensive, and else 0."""
        return select_classes(self.class_probabilities(texts), self.threshold)

    def save(self, folder: Path | str) -> None:
        """Write the model atomically to a new or empty directory."""
        serialization.write_model(Path(folder), self, self.metadata)

    def __repr__(self) -> str:
        return f"{self.metadata} Threshold: {self.threshold:.2f}."


def load(folder: Path | str, verify: bool = True) -> Classifier:
    """Load a directory that `train` or `Classifier.save` wrote. It needs no network.

    Without `verify`, an encoder is not loaded or checked until it is used.
    """
    stack, metadata = serialization.read_model(Path(folder).expanduser().resolve(), verify)
    return Classifier(stack.members, stack.calibration, metadata)
