"""Tables of differences, each with a verdict that allows for the size of its table."""

from dataclasses import dataclass
from enum import StrEnum

import pandas as pd

from oxl.analysis.uncertainty import LEVEL, Estimate, adjust_p_values


class Verdict(StrEnum):
    HIGHER = "higher"
    LOWER = "lower"
    UNCLEAR = "no clear difference"


@dataclass(frozen=True)
class Comparison:
    difference: Estimate
    holm_p: float

    @property
    def verdict(self) -> Verdict:
        if self.holm_p >= LEVEL:
            return Verdict.UNCLEAR
        return Verdict.HIGHER if self.difference.value > 0 else Verdict.LOWER


def apply_holm(differences: pd.Series) -> pd.Series:
    """Turn a series of `Estimate`s into `Comparison`s, with one correction over all of them."""
    differences = differences.dropna()
    p_values = adjust_p_values([difference.p for difference in differences]).tolist()
    comparisons = list(map(Comparison, differences, p_values))
    return pd.Series(comparisons, differences.index, object, differences.name)
