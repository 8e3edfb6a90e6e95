"""Summaries of learning curves. Scores have a last axis over sizes, and any axes before it."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def compute_area(fractions: ArrayLike, scores: ArrayLike) -> NDArray[np.float64]:
    """The area under a curve by the trapezoid rule, divided by the width that it spans."""
    fractions = np.asarray(fractions, dtype=float)
    return np.trapezoid(np.asarray(scores, dtype=float), fractions) / np.ptp(fractions)


def interpolate_label_count(
    sizes: ArrayLike, scores: ArrayLike, level: ArrayLike
) -> NDArray[np.float64]:
    """The size at which a curve first reaches `level`, interpolated on a logarithmic scale.

    It is 0 if the smallest size is already above the level, and infinite if no size reaches it.
    """
    logs = np.log(np.asarray(sizes, dtype=float))
    margin = np.asarray(scores, dtype=float) - np.asarray(level)[..., None]
    after = (margin >= 0).argmax(axis=-1)
    before = np.maximum(after - 1, 0)
    low, high = (np.take_along_axis(margin, i[..., None], -1)[..., 0] for i in (before, after))
    share = np.divide(-low, high - low, out=np.zeros_like(low), where=high > low)
    crossing = np.exp(logs[before] + share * (logs[after] - logs[before]))
    return np.select([high < 0, low > 0], [np.inf, 0.0], crossing)
