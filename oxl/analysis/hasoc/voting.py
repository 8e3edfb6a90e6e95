"""The voting rules of Ruiter et al., as pure functions.

Each takes probabilities as an array of models by examples by classes, and gives a class for each
example. Class 0 is NOT in task A, and NONE among four classes.
"""

import numpy as np
from numpy.typing import NDArray


def require_votes(probabilities: NDArray, vote_count: int) -> NDArray[np.intp]:
    """Task A: offensive where at least `vote_count` models predict it."""
    return np.asarray(probabilities.argmax(axis=-1).sum(axis=0) >= vote_count, dtype=np.intp)


def any_not(probabilities: NDArray) -> NDArray[np.intp]:
    """Task A: a single NOT outvotes all the others."""
    return require_votes(probabilities, len(probabilities))


def majority(probabilities: NDArray) -> NDArray[np.intp]:
    """The class with the most votes. A tie goes to the more probable class, then to the first."""
    votes = np.eye(probabilities.shape[-1])[probabilities.argmax(axis=-1)].sum(axis=0)
    leading = votes == votes.max(axis=-1, keepdims=True)
    return np.asarray(np.where(leading, probabilities.mean(axis=0), -1).argmax(axis=-1))


def _apply_gate(offensive: NDArray, three_classes: NDArray) -> NDArray[np.float64]:
    """Convert three-class probabilities to four classes, with NONE where `offensive` is 0."""
    passed = np.asarray(offensive, dtype=float)[:, None]
    none = np.broadcast_to(1 - passed, (*three_classes.shape[:2], 1))
    return np.concatenate([none, three_classes * passed], axis=-1)


def task_a(folds: NDArray, svm: NDArray) -> list[NDArray]:
    """The three submitted runs: the folds, the SVM, and both together."""
    return [any_not(models) for models in (folds, svm, np.concatenate([folds, svm]))]


def task_b(binary: NDArray, three_classes: NDArray, four_classes: NDArray) -> list[NDArray]:
    """The three submitted runs: task A and then a vote, the four-class vote, and both together."""
    two_steps = _apply_gate(any_not(binary), three_classes)
    together = np.concatenate([two_steps, four_classes])
    return [majority(models) for models in (two_steps, four_classes, together)]
