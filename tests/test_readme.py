"""The README's four headline figures equal those in the book's store."""

import pytest
from conftest import ROOT
from notebook_cells import execute_cells

from oxl.analysis import Cell
from oxl.analysis.comparisons import Verdict, apply_holm
from oxl.analysis.costs import load_cost_results
from oxl.analysis.results import compute_gains, load_results
from oxl.analysis.uncertainty import Estimate
from oxl.display.formatting import format_difference, format_list, format_score
from oxl.display.ranking import format_collapsed
from oxl.experiments import Store, Study, obtain
from oxl.experiments.costs import REFERENCE, Costs

README = (ROOT / "README.md").read_text(encoding="utf-8")
pytestmark = pytest.mark.usefixtures("committed_store")


def test_the_zero_shot_score():
    study = Study(recipe="finetune", encoder="mbert")
    results = load_results([study], [0], ["LOO"], train=False)
    score, majority = (format_score(Estimate.mean(results[c]).value) for c in ("f1", "majority"))
    assert f"`mbert` scores {score}, and the majority class {majority}." in README
    runs = [Costs().get_default_run(target, "0") for target in study.languages]
    default = Estimate.mean(Cell([result], Store()).f1 for result in obtain(runs))
    assert f"`oxl train --zero-shot` scores {format_score(default.value)}," in README


@pytest.mark.parametrize("size", ["16", "256", "10%", "100%"])
def test_the_gain_from_other_languages(size):
    study = Study(recipe="finetune", encoder="mbert")
    gains = compute_gains(load_results([study], [size], ["none", "LOO"], train=False))
    assert len(gains) == len(study.languages)
    comparisons = apply_holm(gains.set_index("language")["gain"])
    clear = [name for name, item in comparisons.items() if item.verdict is Verdict.HIGHER]
    columns = [
        size,
        *(format_difference(Estimate.mean(gains[name])) for name in ("gain", "roc_auc_gain")),
        format_collapsed(gains["before"]),
        format_list(clear or ["none"]),
    ]
    assert f"| {' | '.join(columns)} |" in README
    assert not any(cell.collapsed for cell in gains["cell"])


def test_the_default_against_fine_tuning():
    results = load_cost_results(Costs()).query("part == 'recipes'")
    means = results.groupby("system")["cell"].agg(lambda cells: Estimate.mean(c.f1 for c in cells))
    assert f"`mbert` by {format_difference(means['default'] - means[REFERENCE])}." in README


@pytest.mark.slow
def test_the_counts_of_verdicts():
    counts = execute_cells("verdicts")["counts"]
    expected = (
        "Of the papers' {} claims,** {} hold in every tested language, {} in some, "
        "{} fail in any, {} show no clear difference, and {} are not tested."
    )
    assert expected.format(counts.sum(), *counts) in README
