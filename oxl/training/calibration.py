"""Calibrating the members' out-of-fold scores into one probability and a decision threshold."""

import math
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy import optimize, special

from oxl import metrics
from oxl.corpora.sampling import shuffle_stratified
from oxl.errors import FrozenConfig, OxlError

FOLD_COUNT = 5
L2_PENALTY = 1.0
"""The precision of the prior on each standardised weight. It matters only for small data."""
TAIL_PRIOR_RATIO, TAIL_PRIOR_COUNT = 0.7, 20
"""The prior on `tail_scale`, in deviations of harmless log-odds, and its weight in texts."""
FLOOR_DEVIATIONS, FLOOR_SHARE = 0.25, 0.4
"""How far `floor_logit` is above the harmless mean, and the share of harmless texts above it."""
MAX_WINDOW_COUNT = 100
"""The window count, of about 1,000 words, at which the penalty stops growing."""


def split_folds(
    groups: NDArray, labels: NDArray, seed: int, fold_count: int = FOLD_COUNT
) -> list[NDArray]:
    """Return the rows of each stratified fold. The rows of a group stay in one fold."""
    _, first_rows, group_ids = np.unique(groups, return_index=True, return_inverse=True)
    parts = np.array_split(shuffle_stratified(labels[first_rows], seed), fold_count)
    return [np.flatnonzero(np.isin(group_ids, part)) for part in parts if len(part)]


class Calibration(FrozenConfig):
    """A logistic regression on the members' scores. Class 0 is harmless, and the others are not."""

    weights: tuple[float, ...]
    bias: float | tuple[float, ...]
    """With over two classes, one value for each class but the first."""
    threshold: Annotated[float, Field(gt=0, lt=1)] = 0.5
    tail_scale: Annotated[float, Field(gt=0)] = 0.85
    """The mean by which the log-odds of a false positive exceed those of the threshold."""
    headroom: Annotated[float, Field(ge=0)] = 0.0
    """How far the highest log-odds of a harmless text lie below those of the threshold."""
    floor_logit: float | None = None
    """Only windows with higher log-odds add to the penalty. Formats 1 and 2 count every window."""

    def compute_class_logits(self, scores: NDArray) -> NDArray[np.float64]:
        """Return the log-odds of each other class against class 0.

        The axes of `scores` are the text, that class if there are over two, and the member.
        """
        return np.reshape(scores @ self.weights + self.bias, (len(scores), np.size(self.bias)))

    def compute_logits(self, scores: NDArray) -> NDArray[np.float64]:
        """Return each text's log-odds of offence."""
        return np.asarray(np.logaddexp.reduce(self.compute_class_logits(scores), axis=1))

    def predict_proba(self, scores: NDArray) -> NDArray[np.float64]:
        return np.asarray(special.expit(self.compute_logits(scores)))

    def compute_penalty(self, window_logits: NDArray) -> float:
        """Return the multiple-comparison correction for the highest of a text's `window_logits`.

        With an exponential tail, the maximum of n harmless windows exceeds one window by
        `tail_scale` * ln(n). n is estimated from the windows above `floor_logit`, so neutral
        padding adds nothing to it.
        """
        count: float = len(window_logits)
        if self.floor_logit is not None:
            count = min(count, (window_logits > self.floor_logit).sum() / FLOOR_SHARE)
        penalty = self.tail_scale * math.log(np.clip(count, 1, MAX_WINDOW_COUNT))
        return max(0.0, penalty - self.headroom / 2)

    def fit_tail(self, scores: NDArray, labels: NDArray | None = None) -> Self:
        """Return a copy whose penalty is fitted to held-out `scores`, which need no `labels`."""
        logits = self.compute_logits(scores)
        mean = np.average(logits, weights=(harmless_weights := special.expit(-logits)))
        deviation = np.sqrt(np.average((logits - mean) ** 2, weights=harmless_weights))
        prior = [TAIL_PRIOR_RATIO * max(deviation, 1e-6)] * TAIL_PRIOR_COUNT
        harmless = logits[:0] if labels is None else logits[labels == 0]
        excess = harmless - special.logit(self.threshold)
        fields = {
            "tail_scale": np.append(excess[excess > 0], prior).mean(),
            "headroom": max(0.0, -excess.max()) if len(excess) else 0.0,
            "floor_logit": mean + FLOOR_DEVIATIONS * deviation,
        }
        return self.model_validate(self.model_dump() | fields)


def fit_calibration(scores: NDArray, labels: NDArray) -> Calibration:
    """Platt scaling of several members, with non-negative weights that all classes share."""
    member_count = scores.shape[-1]
    centred = scores.reshape(len(scores), -1, member_count)
    centred = centred - (mean := centred.mean(axis=0))
    deviation, other_count = centred.std(axis=(0, 1)).clip(min=1e-6), centred.shape[1]
    intercepts = np.tile(np.eye(other_count), (len(scores), 1, 1))
    features = np.concatenate([centred / deviation, intercepts], axis=-1)
    smoothing = 1 / (np.bincount(labels)[labels, None] + 2)
    is_label = labels[:, None] == np.arange(1, other_count + 1)
    targets = np.where(is_label, 1 - smoothing, smoothing / other_count)
    penalties = np.repeat([L2_PENALTY, 0], [member_count, other_count])

    def compute_loss(weights: NDArray) -> tuple[float, NDArray]:
        logits = features @ weights
        normalizers = np.logaddexp.reduce(logits, axis=1, keepdims=True, initial=0)
        value = normalizers.sum() - (targets * logits).sum() + penalties @ weights**2 / 2
        errors = np.exp(logits - normalizers) - targets
        return value, np.tensordot(errors, features) + penalties * weights

    bounds = [(0, None)] * member_count + [(None, None)] * other_count
    solution = optimize.minimize(compute_loss, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    weights = solution[:member_count] / deviation
    bias = (solution[member_count:] - mean @ weights).squeeze().tolist()
    threshold = select_threshold(special.expit(np.logaddexp.reduce(features @ solution, axis=1)))
    calibration = Calibration(weights=tuple(weights), bias=bias, threshold=threshold)
    return calibration.fit_tail(scores, labels)


def compute_class_probabilities(class_logits: NDArray) -> NDArray[np.float64]:
    return np.asarray(special.softmax(np.pad(class_logits, [(0, 0), (1, 0)]), axis=1))


def select_classes(probabilities: NDArray, threshold: float) -> NDArray[np.int64]:
    """Return 0 below the `threshold` on offence, and otherwise the most probable other class."""
    others = probabilities[:, 1:]
    return np.where(others.sum(axis=1) >= threshold, others.argmax(axis=1) + 1, 0)


def select_threshold(probabilities: NDArray) -> float:
    """Return the threshold with the highest expected macro-F1 for calibrated `probabilities`.

    Weighting each text by its probability instead of its label reduces the variance.
    """
    candidates = np.arange(1, 100) / 100
    flagged = probabilities >= candidates[:, None]
    soft_labels = np.column_stack([1 - probabilities, probabilities])
    positives = np.array([soft_labels[row].sum(axis=0) for row in flagged])
    expected = metrics.macro_f1(np.stack([soft_labels.sum(axis=0) - positives, positives], axis=-1))
    best = candidates[expected >= expected.max() - 1e-9]
    return float(best[np.abs(best - 0.5).argmin()])


def select_constrained_threshold(
    probabilities: NDArray, labels: NDArray, min_precision: float | None, min_recall: float | None
) -> float:
    """Return the lowest threshold with `min_precision`, or else the highest with `min_recall`.

    Each rate is the lower limit of a Wilson interval of one standard error, because the threshold
    at which a held-out rate just reaches its minimum gives less on half of all new samples.
    """
    order = np.argsort(-probabilities)
    descending, true_positives = probabilities[order], np.cumsum(labels[order])
    midpoints = (descending + np.append(descending[1:], 0)) / 2
    is_feasible = (midpoints < descending) & (midpoints > 0)  # not inside a tie
    totals = {"precision": np.arange(1, len(order) + 1), "recall": max(1, labels.sum())}
    for (name, total), minimum in zip(totals.items(), (min_precision, min_recall), strict=True):
        margin = np.sqrt(true_positives * (1 - true_positives / total) + 0.25)
        rates = (true_positives + 0.5 - margin) / (total + 1)
        if (best := rates[is_feasible].max(initial=0)) < (minimum or 0):
            raise OxlError(
                f"--min-{name} {minimum} is not reachable: the {len(order):,} held-out rows "
                f"support at most {math.floor(1000 * best) / 1000}. Lower it, or label more rows."
            )
        is_feasible &= rates >= (minimum or 0)
    return float(midpoints[is_feasible][-1 if min_precision else 0])


def cross_calibrate(
    scores: NDArray, labels: NDArray, folds: list[NDArray]
) -> tuple[NDArray, NDArray]:
    """Return each row's probability and prediction, calibrated on the other folds."""
    probabilities, predictions = np.empty(len(labels)), np.empty(len(labels), dtype=np.int8)
    for rows in folds:
        train_rows = np.delete(np.arange(len(labels)), rows) if len(folds) > 1 else rows
        calibration = fit_calibration(scores[train_rows], labels[train_rows])
        probabilities[rows] = calibration.predict_proba(scores[rows])
        by_class = compute_class_probabilities(calibration.compute_class_logits(scores[rows]))
        predictions[rows] = select_classes(by_class, calibration.threshold)
    return probabilities, predictions
