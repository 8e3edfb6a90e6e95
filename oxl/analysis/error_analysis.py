"""Comparisons and ensembles of several models on one test set."""

from collections.abc import Iterable

import numpy as np

from oxl.analysis.grid import Cell
from oxl.analysis.uncertainty import Estimate


def keep_common_seeds(cells: Iterable[Cell]) -> list[Cell]:
    """Restrict each cell to the seeds that all `cells` have. With no such seed, return no cell."""
    cells = list(cells)
    seed_sets = [{result.run["seed"] for result in cell.results} for cell in cells]
    if not (common := set.intersection(*seed_sets) if seed_sets else set()):
        return []
    return [
        Cell([result for result in cell.results if result.run["seed"] in common], cell.store)
        for cell in cells
    ]


def score_ensemble(first: Cell, second: Cell) -> Estimate:
    """Return the macro-F1 of the mean probabilities of two cells that have the same seeds.

    If `second` is `first`, each seed is paired with the next seed.
    """
    partners = np.roll(second.probabilities(), int(second is first), axis=0)
    return first.f1_of((first.probabilities() + partners).argmax(axis=-1))


def select_by_validation(first: Cell, second: Cell) -> Cell:
    """Return the cell with the higher mean validation macro-F1."""
    return max(first, second, key=lambda cell: np.mean([r.validation_f1 for r in cell.results]))
