import pytest
from sklearn.metrics import f1_score

from oxl.analysis import Grid
from oxl.analysis.error_analysis import keep_common_seeds, score_ensemble
from oxl.experiments import Study

pytestmark = pytest.mark.usefixtures("committed_store")


def load_cell(seeds):
    return Grid(Study(seeds=seeds, targets=["hr"]), ["100%"], ["none"]).cell("hr", "none", "100%")


def test_an_ensemble_of_one_cell_pairs_different_seeds():
    cell = load_cell([0, 1])
    predicted = cell.probabilities().mean(axis=0).argmax(axis=1)
    expected = f1_score(cell.gold, predicted, average="macro")
    assert score_ensemble(cell, cell).value == pytest.approx(expected)


def test_cells_are_restricted_to_their_common_seeds():
    cells = keep_common_seeds([load_cell([0, 1, 2]), load_cell([1, 2, 3])])
    assert [[result.run["seed"] for result in cell.results] for cell in cells] == [[1, 2], [1, 2]]
    assert keep_common_seeds([load_cell([0]), load_cell([1])]) == []
    assert keep_common_seeds([]) == []
