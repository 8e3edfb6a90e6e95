"""The estimator protocol, which every recipe implements."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

Inputs = Sequence[Any]
"""One item per text. For a neural estimator, an array with one row per token."""


@dataclass(frozen=True)
class Examples:
    inputs: Inputs
    labels: NDArray

    def take(self, rows: NDArray) -> "Examples":
        return Examples([self.inputs[row] for row in rows], self.labels[rows])

    def __add__(self, other: "Examples") -> "Examples":
        return Examples([*self.inputs, *other.inputs], np.append(self.labels, other.labels))


@dataclass(frozen=True)
class FitParams:
    """The arguments of `fit` besides the data. An estimator ignores those that do not apply."""

    n_classes: int = 2
    seed: int = 0
    initial_weights: dict[str, Any] | None = None
    validation: Examples | None = None  # selects the epoch
    tracked_inputs: Inputs | None = None  # predicted after each epoch
    pool: Examples | None = None  # the whole training split, for a semi-supervised estimator
    checkpoint_path: Path | None = None
    progress_label: str = "Training"


@dataclass
class History:
    """The progress of one `fit`. `scores` has the validation macro-F1 of each epoch."""

    step: int = 0
    seconds: float = 0.0
    best_epoch: int = 0
    scores: list[float] = field(default_factory=list)
    tracked_probabilities: list[NDArray] = field(default_factory=list)


class Estimator(Protocol):
    """A text classifier. `fit` and `predict_proba` take items that `transform` has returned.

    `transform` learns nothing, so its output is shared between folds, sizes and seeds. `fit` only
    rebinds attributes, so `copy.copy(estimator).fit(...)` leaves `estimator` unfitted.
    """

    history: History

    @classmethod
    def from_settings(cls, settings: Any, encoder: str, language_code: str) -> Self: ...

    def transform(self, texts: Sequence[str]) -> Inputs: ...

    def fit(self, inputs: Inputs, labels: NDArray, params: FitParams) -> Self: ...

    def predict_proba(self, inputs: Inputs) -> NDArray: ...

    def get_provenance(self) -> dict[str, Any]:
        """Return the library versions and the hardware, to be stored with a result."""


def compute_log_odds(logits: NDArray) -> NDArray:
    """Return the log-odds of each other class against class 0. Two classes give a vector."""
    log_odds = logits[:, 1:] - logits[:, :1]
    return log_odds[:, 0] if logits.shape[1] == 2 else log_odds


class FittedModel(Protocol):
    """A fitted estimator, exported as a member of a stack. It takes raw texts."""

    def decision_function(self, texts: Sequence[str]) -> NDArray:
        """Return each text's log-odds or margins, in the shape that `compute_log_odds` gives."""

    def is_truncated(self, text: str) -> bool:
        """Whether `decision_function` would ignore the end of `text`."""

    def save(self, directory: Path) -> dict[str, Any]:
        """Write files to the empty `directory`, and return the `entry` that `load` needs."""

    @classmethod
    def load(cls, directory: Path, entry: dict[str, Any]) -> Self: ...
