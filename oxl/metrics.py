"""Scores from 0 to 1, always over all of a task's classes.

Each takes confusion counts whose last two axes are gold and predicted class, and keeps any axes
before them, so one call scores every seed or bootstrap sample. A class with no predictions or
no examples scores 0.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


def confusion(gold: ArrayLike, predicted: ArrayLike, n_classes: int) -> NDArray[np.intp]:
    """Counts of examples by gold class (rows) and predicted class (columns).

    An example with a negative gold label is outside the task, and is not counted.
    """
    cells = np.asarray(gold, dtype=np.intp) * n_classes + np.asarray(predicted, dtype=np.intp)
    return np.bincount(cells[cells >= 0], minlength=n_classes**2).reshape(n_classes, n_classes)


def _correct(counts: NDArray, totals: NDArray) -> Floats:
    correct = np.diagonal(counts, axis1=-2, axis2=-1)
    return np.divide(correct, totals, out=np.zeros(totals.shape), where=totals > 0)


def macro_precision(counts: NDArray) -> Floats:
    """The share of a class's predictions that are right, averaged over the classes."""
    return _correct(counts, counts.sum(axis=-2)).mean(axis=-1)


def macro_recall(counts: NDArray) -> Floats:
    """The share of a class's examples that are found, averaged over the classes."""
    return _correct(counts, counts.sum(axis=-1)).mean(axis=-1)


def class_f1(counts: NDArray) -> Floats:
    """For each class, the harmonic mean of its precision and its recall."""
    return _correct(counts, (counts.sum(axis=-2) + counts.sum(axis=-1)) / 2)


def macro_f1(counts: NDArray) -> Floats:
    """The classes' F1, each with the same weight."""
    return class_f1(counts).mean(axis=-1)


def bootstrap_macro_f1(counts: NDArray) -> list[float]:
    """The 95% interval of `macro_f1` for one confusion matrix, from resampling its examples."""
    total = counts.sum()
    samples = np.random.default_rng(0).multinomial(total, counts.ravel() / total, 2000)
    return np.quantile(macro_f1(samples.reshape(-1, *counts.shape)), [0.025, 0.975]).tolist()


def weighted_f1(counts: NDArray) -> Floats:
    """The classes' F1, each weighted by its number of examples."""
    return np.average(class_f1(counts), axis=-1, weights=counts.sum(axis=-1))


def micro_f1(counts: NDArray) -> Floats:
    """The F1 of all decisions pooled. With one label for each text, that is the accuracy."""
    return np.trace(counts, axis1=-2, axis2=-1) / counts.sum(axis=(-2, -1))


def score(probabilities: NDArray, gold: ArrayLike) -> float:
    """The macro-F1 of always choosing the most probable class."""
    return float(macro_f1(confusion(gold, probabilities.argmax(axis=1), probabilities.shape[1])))
