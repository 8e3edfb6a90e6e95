"""The verdicts chapter on synthetic estimates, on fake fine-tunings and on the committed runs."""

import html
import re
import shlex
from types import SimpleNamespace

import numpy as np
import pytest
from notebook_cells import execute_cells, load_definitions
from sklearn.metrics import roc_auc_score

from oxl.analysis import Grid
from oxl.analysis.uncertainty import Estimate
from oxl.display.formatting import format_signed
from oxl.experiments import Study, plans
from oxl.experiments.hasoc import Hasoc

LOO_CLAIM = "With 10% of the target labels, LOO helps."
FINETUNED = Study(recipe="finetune", encoder="mbert")
chapter = load_definitions("verdicts")


def create_estimate(value, deviation=0.02):
    return Estimate(value, np.random.default_rng(0).normal(value, deviation, 5000))


def judge_estimates(*estimates_by_claim, expected=(0, np.inf)):
    """Judge one claim for each mapping from targets to estimates."""
    claims = [
        chapter.Claim("", "", "", lambda runs, e=estimates: e[runs.target], expected, [*estimates])
        for estimates in estimates_by_claim
    ]
    return chapter.judge_claims(
        claims, lambda target: SimpleNamespace(target=target, role=target), Study().languages
    )


def select_claim(variables, text, paper="first_paper"):
    """Return the claim's rows by language, and its HTML."""
    frame = variables[paper]
    rows = frame[[claim.text == text for claim in frame["claim"]]]
    page = variables["show_claims"]([rows["claim"].iloc[0]], frame, {}, "").html
    return rows.set_index("language"), html.unescape(page)


def list_planned_keys(page):
    """The keys of the runs that the commands on `page` train."""
    commands = (shlex.split(line)[2:] for line in re.findall(r">(oxl run .*?)</pre>", page))
    return {
        run.key
        for name, *options in commands
        for run in plans.plan(name, dict(zip(options[1::3], options[2::3], strict=True)))
        if run.recipe == "finetune"
    }


@pytest.mark.parametrize(
    ("expected", "value", "deviation", "verdict"),
    [
        ((0, np.inf), 0.05, 0.01, "holds"),
        ((-np.inf, 0), 0.05, 0.01, "does not hold"),
        ((-np.inf, 0), -0.05, 0.01, "holds"),
        ((0, np.inf), 0.05, 0.05, "no clear difference"),
        ((-0.02, 0.02), -0.005, 0.002, "holds"),
        ((-0.02, 0.02), -0.05, 0.002, "does not hold"),
        ((-0.02, 0.02), 0, 0.02, "no clear difference"),
        ((-0.01, np.inf), -0.003, 0.001, "holds"),
        ((-np.inf, 0.01), 0.02, 0.001, "does not hold"),
    ],
)
def test_a_verdict_follows_the_estimate(expected, value, deviation, verdict):
    rows = judge_estimates({"en": create_estimate(value, deviation)}, expected=expected)
    assert list(rows["verdict"]) == [verdict]


@pytest.mark.parametrize(
    ("croatian_value", "verdict", "category"),
    [
        (0.15, "holds", chapter.IN_ALL),
        (0.01, "no clear difference", chapter.IN_SOME),
        (-0.06, "does not hold", chapter.REFUTED),
    ],
)
def test_each_language_has_a_verdict_beside_the_pooled_one(croatian_value, verdict, category):
    estimates = {"ar": create_estimate(0.2), "hr": create_estimate(croatian_value)}
    verdicts = judge_estimates(estimates | {"de": chapter.MISSING}).set_index("language")["verdict"]
    expected = {"Arabic": "holds", "Croatian": verdict, "German": "not tested", "Pooled": "holds"}
    assert verdicts.to_dict() == expected
    assert chapter.categorize_claim(verdicts.drop("Pooled")) == category


def test_holm_corrects_each_language_and_the_pooled_claims_separately():
    estimate = create_estimate(0.043)
    families = [dict.fromkeys(names, estimate) for names in (("en", "de"), ("en", "ar"), ("en",))]
    rows = judge_estimates(*families, {"de": chapter.MISSING}).dropna().groupby("language")
    factors = (rows["holm_p"].min() / estimate.p).to_dict()
    assert factors == pytest.approx({"English": 3, "German": 1, "Arabic": 1, "Pooled": 2})
    assert set(rows.get_group("English")["verdict"]) == {"no clear difference"}
    assert set(rows.get_group("German")["verdict"]) == {"holds"}


@pytest.mark.slow
def test_probe_runs_give_no_verdict_and_the_commands_train_what_a_claim_reads(probe_store):
    variables = execute_cells("verdicts", seeds=[0], targets=["de", "hr"], hasoc=["hasoc-en"])
    assert variables["counts"]["not tested"] == variables["counts"].sum() == 29
    study = FINETUNED.but(seeds=(0,), targets=("de", "hr"))
    for claim in variables["transfer_claims"]:
        rows, page = select_claim(variables, claim.text)
        expected = {
            run.key
            for row_runs in rows["runs"]
            for runs in row_runs
            for encoder, regime, size in runs.cells
            for run in study.but(encoder=encoder).cell(runs.target, regime, size)
        }
        assert list_planned_keys(page) == expected
        assert re.search(r"about \d+ (seconds|minutes|hours|days)|lack this claim's language", page)
    _, page = select_claim(variables, "Kaggle's corpus helps English task A.", "second_paper")
    kaggle_runs = Hasoc(recipe="finetune").get_neural_runs("hasoc-en", "a", "bert-en", ["jigsaw"])
    assert list_planned_keys(page) >= {run.key for run in kaggle_runs}


@pytest.mark.slow
def test_partly_stored_claims_use_every_seed_and_the_shared_folds(probe_store, add_fake_runs):
    english, german, arabic = (FINETUNED.but(targets=(name,)) for name in ("en", "de", "ar"))
    add_fake_runs(english.but(source_seed=0).grid(["10%"], ["none", "LOO"]))
    add_fake_runs(german.grid(["10%"], ["none"]) + german.but(seeds=(3,)).grid(["10%"], ["LOO"]))
    add_fake_runs(Hasoc(recipe="finetune", folds=[3]).get_neural_runs("hasoc-en", "a", "bert-en"))
    variables = execute_cells(
        "verdicts", targets=["en", "de", "ar"], hasoc=["hasoc-en", "hasoc-hi"]
    )

    rows, page = select_claim(variables, LOO_CLAIM)
    grid = Grid(Study(encoder="mbert", targets=["en", "de"]), ["10%"], ["none", "LOO"])
    after, before = (grid.cell("de", regime, "10%").scores() for regime in ("LOO", "none"))
    assert rows["estimate"]["English"].value == grid.gain("en", "LOO", "10%").value
    assert rows["estimate"]["German"].value == pytest.approx(after[3] - before.mean())
    for text in ("Arabic: <strong>not tested", "Pooled: <strong>", "one intermediate model"):
        assert text in page
    assert "1 to 5 seeds (with one seed, an interval covers the test sample only" in page
    missing = arabic.but(source_seed=0).grid(["10%"], ["none", "LOO"])
    assert list_planned_keys(page) >= {run.key for run in missing}

    rows, page = select_claim(variables, "In task A, BERT beats the SVM.", "second_paper")
    probe = Hasoc(folds=[3])
    systems = [
        probe.get_neural_runs("hasoc-en", "a", "bert-en"),
        probe.get_svm_runs("hasoc-en", "a", "… less stop words"),
    ]
    neural, svm = chapter.load_shared_folds(systems, chapter.Store()).values()
    assert rows["estimate"]["English"].value == pytest.approx(neural.f1.value - svm.f1.value)
    assert rows["verdict"]["Hindi"] == "not tested"
    assert "1 fold;" in page


@pytest.mark.slow
def test_a_gain_comes_with_roc_auc_and_collapsed_runs(committed_store):
    """One stored target-only run of Arabic predicts a single class."""
    variables = execute_cells("verdicts", targets=["ar"], hasoc=["hasoc-hi"])
    (gain,) = variables["gains"].itertuples()
    after, before = (
        np.mean([roc_auc_score(cell.gold, run[:, 1]) for run in cell.probabilities()])
        for cell in (gain.cell, gain.before)
    )
    collapsed_count = sum(len(set(run)) == 1 for run in gain.before.predicted)
    _, page = select_claim(variables, LOO_CLAIM)
    assert f"ROC AUC: {format_signed(after - before)} (" in page
    assert collapsed_count > 0
    assert f"Collapsed runs: {collapsed_count} of 5 target only" in page
    assert "Pooled:" not in page
