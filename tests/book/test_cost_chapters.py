"""The chapters on costs, HateCheck, speed and verdicts, executed with other parameters."""

import re
from dataclasses import replace

import pandas as pd
import pytest
from conftest import ROOT
from notebook_cells import render_chapter

from oxl.experiments import Run, Store
from oxl.notebook import Parameters

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("committed_store")]


def test_cost_shows_the_stored_systems_and_the_command_for_the_others():
    page = render_chapter("cost", languages=["en", "de"], targets=["de"], few=[32])
    assert "oxl run cost -p languages '[en, de]'" in page
    assert "<td>76.3</td>" in page  # fine-tuned mbert on German
    assert "<svg" in page
    assert not Store().own.exists()


def test_few_labels_follows_its_parameters_and_names_missing_runs():
    page = render_chapter("few_labels", targets=["de"], unseen=[], few=[32], few_seeds=[0])
    assert "over German," in page
    assert "Danish" not in page
    page = render_chapter("few_labels", few=[48])
    assert "oxl run curves -p few '[48]'" in page
    assert not Store().own.exists()


def test_hatecheck_follows_the_system_and_the_targets():
    page = render_chapter("hatecheck", system="svm", targets=["de"])
    assert "<strong>53%</strong>" in page  # the hateful sentences that the German SVM flags
    assert "English" not in page


def test_hatecheck_stops_if_no_target_has_a_suite():
    page = render_chapter("hatecheck", targets=["hr"])
    assert "Not run" in page
    assert "<table" not in page


def test_speed_marks_drift_and_does_not_pool_runs_with_other_settings(tmp_path):
    measured = pd.read_csv(ROOT / "book" / "bench.csv").query("texts == 'comments'")
    measured.loc[measured["contender"] == "grouped", "default_gflops"] /= 2
    measured.to_csv(tmp_path / "bench.csv", index=False)
    run = Run(recipe="finetune", encoder="mbert", target="ar")
    stored = Store().results([run.key])[run.key]
    changed = run.but(settings={"float32": True})
    Store().add(replace(stored, key=changed.key, run=changed.identity, seconds=600_000))

    page = render_chapter("speed", measurements=str(tmp_path / "bench.csv"))
    assert "<td>5.9×</td><td>2.1×?</td>" in page
    (row,) = (row for row in page.split("<tr>") if "float32=True" in row)
    assert ">10,000.0<" in row


def test_verdicts_finds_no_gap_between_recipes_with_equal_predictions(probe_store, add_fake_runs):
    parameters = {"targets": ["en"], "seeds": [1], "hasoc": ["hasoc-en"]}
    study = Parameters(**parameters, recipe="finetune", encoder="mbert", folds=[2])
    add_fake_runs(study.grid(["0", "10%", "100%"]))
    add_fake_runs(study.but(encoder="bert-de").grid(["100%"], ["none"]))
    add_fake_runs(run for runs in study.get_systems("hasoc-en", "a").values() for run in runs)
    page = render_chapter("verdicts", **parameters)
    rows = re.findall(r'"Same sign">(\d+) of \1</td><td data-column="Mean gap">0.0<', page)
    assert list(map(int, rows)) == [1, 4, 4, 6, 1, 1, 1, 2, 6]


def test_verdicts_without_runs_gives_only_commands():
    parameters = {"languages": ["de", "hr"], "seeds": [9], "hasoc": ["hasoc-hi"], "external": []}
    page = render_chapter("verdicts", recipe="finetune", **parameters)
    assert "-p languages '[de, hr]'" in page
    assert not re.search(r"(German|Croatian): <strong>", page)
    assert not Store().own.exists()
