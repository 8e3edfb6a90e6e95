"""Intervals and significance tests, as pure functions."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from oxl import metrics

SAMPLES = 5000
LEVEL = 0.05


@dataclass(frozen=True, eq=False)
class Estimate:
    """A value, and what it comes to in each bootstrap sample.

    Estimates from one test set and one bootstrap seed share their draws of the examples, and
    estimates with the same number of runs share their draws of the seed term. So a difference is
    paired by example and by training seed.
    """

    value: float
    samples: NDArray[np.float64] = field(repr=False)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.samples - other.samples)

    @staticmethod
    def mean(estimates: Iterable["Estimate"]) -> "Estimate":
        values, samples = zip(*((item.value, item.samples) for item in estimates), strict=True)
        return Estimate(float(np.mean(values)), np.mean(samples, axis=0))

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% percentile interval."""
        low, high = np.quantile(self.samples, [LEVEL / 2, 1 - LEVEL / 2], method="nearest")
        return float(low), float(high)

    @property
    def p(self) -> float:
        """The two-sided p-value for a true value of 0."""
        rarer = min(np.sum(self.samples <= 1e-12), np.sum(self.samples >= -1e-12))
        return min(1.0, 2 * (int(rarer) + 1) / (len(self.samples) + 1))


def unpack_intervals(frame: pd.DataFrame, column: str) -> pd.DataFrame:
    """Add `value`, `low` and `high` in points, for a chart, from a column of `Estimate`s."""
    points = 100 * np.reshape([(item.value, *item.interval) for item in frame[column]], (-1, 3))
    return frame.assign(value=points[:, 0], low=points[:, 1], high=points[:, 2])


@lru_cache(maxsize=16)
def draw_example_weights(n_items: int, samples: int, seed: tuple[int, int]) -> NDArray[np.float32]:
    """How often each item is drawn in each sample."""
    random = np.random.default_rng(seed)
    times = np.empty((samples, n_items), dtype=np.float32)
    for block in np.array_split(times, -(-samples // 100)):
        drawn = random.integers(n_items, size=block.shape, dtype=np.int32)
        drawn += n_items * np.arange(len(block), dtype=np.int32)[:, None]
        block[:] = np.bincount(drawn.ravel(), minlength=block.size).reshape(block.shape)
    return times


@lru_cache(maxsize=16)
def draw_seed_weights(run_count: int, samples: int) -> NDArray[np.float64]:
    """Return a matrix of `samples` by `run_count`. With one run, it is all zeros.

    For any `scores`, `weights @ scores` is their standard error times a Student's t variable with
    `run_count - 1` degrees of freedom. Resampling a few runs would understate their variance.
    """
    random = np.random.default_rng(run_count)
    normal = random.standard_normal((samples, run_count))
    chi_square = random.chisquare(max(1, run_count - 1), (samples, 1))
    return (normal - normal.mean(axis=1, keepdims=True)) / np.sqrt(run_count * chi_square)


def average_runs(scores: NDArray, resampled_scores: NDArray) -> Estimate:
    """`scores` has each run's score, and `resampled_scores` a row of them for each sample."""
    seed_term = draw_seed_weights(len(scores), len(resampled_scores)) @ scores
    return Estimate(float(scores.mean()), resampled_scores.mean(axis=1) + seed_term)


def bootstrap_f1(
    gold: ArrayLike, predicted: ArrayLike, n_classes: int, samples: int = SAMPLES, seed: int = 0
) -> Estimate:
    """Mean macro-F1 over the rows of `predicted`, one for each run.

    Each sample draws the test examples with replacement, and adds a Student's t term for the
    variance between the runs. With one run, the interval covers the test sample only. Examples
    with a negative gold label are outside the task.
    """
    inside = np.asarray(gold) >= 0
    runs = np.atleast_2d(predicted)[:, inside]
    cells = np.asarray(gold)[inside, None] * n_classes + runs.T
    one_hot = np.eye(n_classes**2, dtype=np.float32)[cells].reshape(len(cells), -1)
    shape = (len(runs), n_classes, n_classes)
    # Samples are the contiguous axis, which vectorizes the sums over the classes.
    counts = (one_hot.T @ draw_example_weights(len(cells), samples, (seed, 0)).T).reshape(
        *shape, samples
    )
    return average_runs(
        metrics.macro_f1(one_hot.sum(axis=0, dtype=float).reshape(shape)),
        metrics.macro_f1(np.moveaxis(counts.astype(float), -1, 0)),
    )


def bootstrap_roc_auc(gold: ArrayLike, scores: ArrayLike, seed: int = 0) -> Estimate:
    """Mean ROC AUC of class 0 against the other classes, over the rows of `scores`.

    The samples are drawn as in `bootstrap_f1`, and scored by DeLong's linear approximation.
    """
    inside = np.asarray(gold) >= 0
    is_positive, runs = np.asarray(gold)[inside] > 0, np.atleast_2d(scores)[:, inside]
    placements = np.empty(runs.shape)
    for placement, run in zip(placements, runs, strict=True):
        for rows, sign in ((is_positive, 1), (~is_positive, -1)):
            opposite, values = np.sort(sign * run[~rows]), sign * run[rows]
            ranks = opposite.searchsorted(values, "left") + opposite.searchsorted(values, "right")
            placement[rows] = ranks / (2 * len(opposite))
    areas = placements[:, is_positive].mean(axis=1)
    class_sizes = np.where(is_positive, is_positive.sum(), (~is_positive).sum())
    influence = ((placements - areas[:, None]) / class_sizes).astype(np.float32)
    changes = draw_example_weights(len(is_positive), SAMPLES, (seed, 0)) @ influence.T
    return average_runs(areas, areas + changes)


def bootstrap_mean(values: ArrayLike, seed: int = 0) -> Estimate:
    """The mean of one number for each example."""
    values = np.asarray(values, dtype=np.float32)
    totals = draw_example_weights(len(values), SAMPLES, (seed, 0)) @ values
    return Estimate(float(values.mean()), totals.astype(float) / len(values))


def mann_whitney(first: ArrayLike, second: ArrayLike) -> float:
    """The exact two-sided p-value of the Mann-Whitney U test."""
    from scipy import stats

    pooled = np.append(first, second)
    if len(np.unique(pooled)) == len(pooled):
        return float(stats.mannwhitneyu(first, second, method="exact").pvalue)
    if min(np.size(first), np.size(second)) < 2:
        return 1.0
    # The tabulated distribution assumes no ties. Up to nine runs a side, this one is exact too.
    permutations = stats.PermutationMethod(n_resamples=50_000, rng=0)
    return float(stats.mannwhitneyu(first, second, method=permutations).pvalue)


def adjust_p_values(p_values: ArrayLike) -> NDArray[np.float64]:
    """P-values adjusted so that a whole table has a 5% chance of any false alarm."""
    p_values = np.asarray(p_values, dtype=float)
    order = np.argsort(p_values)
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)
