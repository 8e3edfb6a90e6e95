"""The chapters on single predictions, data and method, executed with other parameters."""

import re

import numpy as np
import pytest
import toy
from notebook_cells import render_chapter

from oxl.analysis import Grid
from oxl.experiments import Store, Study
from oxl.experiments.run import FRACTIONS

pytestmark = pytest.mark.slow
CHAPTERS = ["errors", "confidence", "attention", "vocabulary"]


@pytest.mark.parametrize("name", CHAPTERS)
def test_without_stored_runs_a_chapter_gives_the_command_and_trains_nothing(name):
    page = render_chapter(name, recipe="finetune", encoder="csebert", compare_with=["bert-en"])
    assert re.search(
        r"oxl (run transfer|build attention) -p recipe finetune -p encoder csebert", page
    )
    assert "<svg" not in page
    assert not Store().results()


@pytest.mark.parametrize("name", CHAPTERS)
def test_fine_tuned_runs_are_shown_when_the_parameters_runs_are_missing(committed_store, name):
    page = render_chapter(name, encoder="csebert", targets=["de"], layer=20)
    assert "-p encoder csebert" in page
    assert "finetune on mbert" in page
    assert "<table" in page


def test_errors_uses_the_seeds_that_both_models_have(add_fake_runs):
    study = Study(recipe="finetune", encoder="xlmr", targets=["de"], seeds=[1, 2])
    add_fake_runs(study.but(seeds=(1, 2, 3)).grid(["100%"], ["none"]))
    add_fake_runs(study.but(encoder="minilm").grid(["100%"], ["none"]))
    first, second = (
        Grid(study.but(encoder=encoder), ["100%"], ["none"]).cell("de", "none", "100%")
        for encoder in ("xlmr", "minilm")
    )
    pairs = [(a != first.gold, b != first.gold) for a in first.predicted for b in second.predicted]
    left, right = np.moveaxis(np.array(pairs)[..., first.gold == 1], 1, 0)
    expected = 100 * (left & right).sum() / (left | right).sum()

    parameters = {"recipe": "finetune", "encoder": "xlmr", "compare_with": ["minilm"]}
    page = render_chapter("errors", **parameters, targets=["de"], seeds=[1, 2, 3])
    assert f"finetune on xlmr + minilm, German</th><td>{expected:.1f}</td>" in page


def test_confidence_maps_all_shares_on_the_seeds_that_every_share_has(add_fake_runs):
    study = Study(recipe="finetune", encoder="xlmr", targets=["de"], seeds=[1])
    add_fake_runs(study.grid(FRACTIONS, ["none"]) + study.but(seeds=(2,)).grid(["100%"], ["none"]))
    page = render_chapter("confidence", recipe="finetune", encoder="xlmr", targets=["de"])
    assert "finetune on xlmr</code>, all shares, German</th>" in page


def test_the_chapters_take_encoders_in_directories_and_a_sentence(
    committed_store, tiny_encoder_path, tmp_path
):
    parameters = {
        "encoder": tiny_encoder_path,
        "compare_with": [toy.write_encoder(tmp_path / "crosloengual", "xlm-roberta")],
        "languages": ["toy-en", "toy-hr"],
        "targets": ["toy-hr"],
        "language": "toy-hr",
        "seeds": [0],
        "settings": {"min_steps": 20},
        "train_missing": True,
        "layer": 2,
        "sentence": "<b>Čaša</b>",
    }
    pages = {name: render_chapter(name, **parameters) for name in [*CHAPTERS, "data", "method"]}
    for name in ("errors", "confidence", "vocabulary"):
        assert "Not run" not in pages[name]
        assert "<svg" in pages[name]
    assert all("crosloengual@" in pages[name] for name in ("errors", "vocabulary"))
    assert pages["attention"].count("oxl-explained") == 10  # 7 + 1 sentences, 2 in an exercise
    assert "<td>20</td>" in pages["method"]
