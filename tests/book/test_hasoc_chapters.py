"""The second paper's chapters, executed in this process so that tests can read their frames."""

import warnings

import pytest
import toy
from notebook_cells import execute_cells

from oxl.analysis.hasoc.results import create_plan, load_shared_folds
from oxl.display import missing_runs
from oxl.experiments import Store, obtain
from oxl.experiments.hasoc import Hasoc
from oxl.experiments.plans import plan

pytestmark = pytest.mark.slow


def execute_chapter(name, **parameters):
    with warnings.catch_warnings(action="error"):
        return execute_cells(f"hasoc_{name}", **parameters)


@pytest.fixture
def add_finetuned_folds(add_fake_runs, probe_store):
    """Store the probe's predictions as fine-tunings, and hide the committed fine-tunings."""

    def add_folds(folds, *system):
        add_fake_runs(Hasoc(recipe="finetune", folds=folds).get_neural_runs(*system))

    return add_folds


@pytest.mark.parametrize("name", ["svm", "external", "ensembles", "matrix"])
def test_chapter_stops_without_training_if_the_store_is_empty(name):
    with pytest.raises(missing_runs.SystemExit):
        execute_chapter(name)
    assert Store().list_trained_keys() == set()


def test_missing_runs_notice_has_the_command_and_the_registration_address():
    finetune_plan = create_plan(Hasoc(recipe="finetune"), ["encoders"])
    html = missing_runs.show_missing_hasoc_runs(finetune_plan).html
    assert "oxl run hasoc -p recipe finetune" in html
    assert "https://hasocfire.github.io" in html


def test_external_compares_finetuned_systems_on_their_shared_folds(add_finetuned_folds):
    add_finetuned_folds([0, 1, 2], "hasoc-de", "a", "mbert")
    add_finetuned_folds([1, 2, 3, 4], "hasoc-de", "a", "bert-de")
    add_finetuned_folds([7], "hasoc-de", "a", "bert-de", ["germeval"])
    add_finetuned_folds([5], "hasoc-en", "b3", "bert-en")
    variables = execute_chapter("external", hasoc=["hasoc-en", "hasoc-de"])

    assert list(variables["finetuned"]["fold_count"]) == [1, 3, 4, 1]
    paired = variables["paired"].set_index(["recipe", "question"])
    assert paired["fold_count"]["finetune"].to_dict() == {"encoder": 2, "svm": 4}
    runs = [Hasoc(folds=[1, 2]).get_neural_runs("hasoc-de", "a", e) for e in ("bert-de", "mbert")]
    after, before = load_shared_folds(runs, Store()).values()
    differences = paired["difference"].xs("encoder", level="question")
    assert [item.value for item in differences] == [after.f1.value - before.f1.value] * 2


@pytest.mark.parametrize(
    ("parameters", "pair_count"),
    [({"hasoc": ["hasoc-hi"], "external": [], "folds": [4]}, 1), ({"recipe": "finetune"}, 0)],
)
def test_external_executes_with_few_pairs(add_finetuned_folds, parameters, pair_count):
    add_finetuned_folds([0], "hasoc-de", "b3", "mbert")
    assert len(execute_chapter("external", **parameters)["differences"]) == pair_count


def test_ensembles_lead_with_finetuned_folds_and_keep_the_stored_entry(add_finetuned_folds):
    add_finetuned_folds([0, 1, 2], "hasoc-de", "a", "mbert")
    add_finetuned_folds([0, 1], "hasoc-de", "a", "bert-de")
    add_finetuned_folds([0, 1], "hasoc-de", "b3", "bert-de")
    variables = execute_chapter("ensembles")

    first = variables["binary"].iloc[0]
    assert (first["recipe"], first["model"], first["fold_count"]) == ("finetune", "`mbert`", 3)
    english = variables["entries"].loc["English A"]
    assert (english["LSV-UdS"], english["Winner"]) == (68.69, 78.82)
    assert english["Macro"].value == pytest.approx(0.774, abs=5e-4)
    assert variables["win_counts"] == {"LSV-UdS": 5, "Winner": 3}
    assert not Store().own.joinpath("tables").exists()


def test_chapters_execute_on_other_corpora(tiny_encoder_path):
    options = toy.SECOND_PAPER | {"monolingual": {}, "entry_encoders": [], "matrix_seeds": [0]}
    options |= {"multilingual": tiny_encoder_path, "matrix_encoder": tiny_encoder_path}
    options |= {"folds": [0, 1, 2, 3], "settings": {"min_steps": 20}}
    obtain(plan("hasoc", options))

    assert execute_chapter("corpora", **options)["repeats"]["Also in HASOC"]["toy-extra"] == 30
    assert execute_chapter("svm", **options)["scores"].shape == (10, 2)
    assert len(execute_chapter("external", **options)["additions"]) == 2
    assert len(execute_chapter("matrix", **options)["pairs"]) == 9
    ensembles = execute_chapter("ensembles", **options)
    assert ensembles["ranked"].empty
    assert ensembles["entries"]["Macro"].iloc[0].value > 0.9
