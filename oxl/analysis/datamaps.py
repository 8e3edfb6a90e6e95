"""Data maps: the probability of each test example's gold label, over training sizes and epochs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oxl.analysis.grid import Cell

REGIONS = ("easy", "ambiguous", "hard")
HARD, EASY = 1 / 3, 2 / 3
"""The confidence at or below which an example is hard, and at or above which it is easy."""


def compute_data_map(cells: Sequence[Cell]) -> pd.DataFrame:
    """Return a row for each test example, from target-only `cells` that have the same seeds."""
    gold = cells[0].gold
    snapshots = [
        cell.probabilities(f"epoch-{epoch + 1}")[:, np.arange(len(gold)), gold]
        for cell in cells
        for epoch in range(cell.results[0].run["settings"]["epochs"])
    ]
    return summarize_snapshots(np.array(snapshots)).assign(label=gold)


def summarize_snapshots(gold_probabilities: NDArray) -> pd.DataFrame:
    """Return the mean over seeds of the maps of an array of snapshots by seeds by examples."""
    confidence = gold_probabilities.mean(axis=0).mean(axis=0)
    regions = np.select([confidence >= EASY, confidence > HARD], REGIONS[:2], REGIONS[2])
    return pd.DataFrame(
        {
            "confidence": confidence,
            "variability": gold_probabilities.std(axis=0).mean(axis=0),
            "region": pd.Categorical(regions, REGIONS),
        }
    )


def find_typical_example(points: pd.DataFrame, region: str) -> int | None:
    """Return the index of the most extreme row of `region` or, if ambiguous, the most variable."""
    members = points[points["region"] == region]
    ranks = {"easy": members["confidence"], "hard": -members["confidence"]}
    rank = ranks.get(region, members["variability"])
    return int(members.index[int(rank.argmax())]) if len(members) else None
