"""The explorer, the teacher's page and the status page."""

import pytest
from notebook_cells import execute_cells

from oxl.analysis import Grid
from oxl.experiments import Store, Study

pytestmark = pytest.mark.slow


def test_the_explorer_has_the_stored_scores_and_describes_their_seeds(add_fake_runs):
    study = Study(recipe="finetune", encoder="xlmr", targets=["hr"], seeds=[0, 1, 2])
    add_fake_runs(study.but(seeds=(0,)).grid(["16"], ["en"]))
    add_fake_runs(study.but(source_seed=0).grid(["16"], ["de"]))
    add_fake_runs(study.grid(["16"], ["ar", "none"]))
    notebook = execute_cells("explorer", encoder="xlmr", compare_with=[], targets=["hr"])

    notes = notebook["notes"].query("recipe == 'finetune'").set_index("source")["note"]
    notes = notes.str.replace("\n", " ")
    assert list(notes.index[notes.str.contains("test sample only")]) == ["English"]
    assert list(notes.index[notes.str.contains("one intermediate model")]) == ["German"]
    assert list(notes.index[notes.str.contains("not run")]) == ["All others (LOO)"]
    points = notebook["points"].set_index(["recipe", "source", "n_train"])
    expected = Grid(study, [16], ["ar"]).cell("hr", "ar", 16).f1
    assert points.loc[("finetune", "Arabic", 16), ["value", "low", "high"]].tolist() == (
        pytest.approx([100 * score for score in (expected.value, *expected.interval)])
    )


def test_the_teachers_page_follows_the_languages(committed_store):
    notebook = execute_cells("teaching", source="de", target="hr")
    grid = Grid(Study(targets=["hr"], seeds=[0, 1, 2]), notebook["sizes"], ["none", "de"])
    zero_shot = grid.cell("hr", "de", 0).f1.value
    cells = [grid.cell("hr", "none", size) for size in grid.sizes("hr")]
    assert notebook["zero_shot"] == zero_shot
    assert notebook["sufficient"].tolist() == [c.n_train for c in cells if c.f1.value >= zero_shot]


def test_the_status_page_counts_every_stored_run(committed_store):
    assert execute_cells("status")["summary"]["Runs"].sum() == len(Store().results())
