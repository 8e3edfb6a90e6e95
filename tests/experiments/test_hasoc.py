import numpy as np
import pytest
import toy
from notebook_cells import load_definitions

from oxl import OxlError
from oxl.analysis import Cell
from oxl.analysis.scores import scores
from oxl.corpora import splits
from oxl.corpora.preparing import compute_duplicate_keys
from oxl.experiments import Run, Store, executor, obtain
from oxl.experiments.data import select_held_out_rows, select_training_set
from oxl.experiments.hasoc import Hasoc
from oxl.experiments.jobs import group_runs
from oxl.experiments.plans import plan
from oxl.training import loop

TASKS = ["a", "b", "b3"]


def load_normalized_texts(name, split, rows=slice(None)):
    return set(compute_duplicate_keys(splits(name)[split]["text"]).to_numpy()[rows])


@pytest.mark.parametrize("task", TASKS)
def test_no_fold_sees_its_held_out_rows_their_copies_or_the_test_set(task):
    held_out = []
    for run in Hasoc(**toy.SECOND_PAPER).get_neural_runs("toy-task", task, "mbert", ["toy-extra"]):
        trained = set().union(
            *(
                load_normalized_texts(*split, rows)
                for split, rows in select_training_set(run).items()
            )
        )
        held_out.append(select_held_out_rows(run.target, run.fold))
        assert not trained & load_normalized_texts(run.target, "train", held_out[-1])
        assert not trained & load_normalized_texts(run.target, "test")
        assert trained & load_normalized_texts("toy-extra", "train")
        assert np.array_equal(held_out[-1], select_held_out_rows("toy-task-b", run.fold))
    assert sorted(np.concatenate(held_out)) == list(range(240))
    assert load_definitions("hasoc_corpora").count_shared_texts("toy-extra", "toy-task") == 30


def test_folds_keep_the_balance_of_the_four_kinds():
    labels = splits("toy-task-b")["train"]["label"].to_numpy()
    sizes = np.array(
        [np.bincount(labels[select_held_out_rows("toy-task-a", f)]) for f in range(10)]
    )
    assert np.ptp(sizes, axis=0).max() <= 2


@pytest.mark.parametrize("recipe", ["probe", "finetune"])
def test_three_classes_train_on_offensive_rows_and_predict_all(
    recipe, tiny_encoder_path, monkeypatch
):
    stages, fit = [], loop.fit

    def spy(module, train, settings, seed, validation, *rest, **options):
        stages.append((len(train.labels), set(train.labels), validation))
        return fit(module, train, settings, seed, validation, *rest, **options)

    monkeypatch.setattr(loop, "fit", spy)
    study = Hasoc(**toy.SECOND_PAPER, recipe=recipe, folds=[2], settings={"learning_rate": 0.003})
    (run,) = study.get_neural_runs("toy-task", "b3", tiny_encoder_path, ["toy-extra"])
    executor.execute_job(*group_runs([run]), Store())
    (result,) = Store().results().values()
    assert stages == [(sum(map(len, select_training_set(run).values())), {0, 1, 2}, None)]
    assert result.probabilities().shape == (100, 3)
    assert result.probabilities("fold").shape == (24, 3)
    assert result.epoch == 4
    row = scores().iloc[0]
    assert Cell([result], Store()).f1.value == pytest.approx(row["macro_f1"])
    assert (row["study"], row["sources"], row["joint"]) == ("hasoc", "toy-extra-b3", True)


def test_an_svm_fold_is_the_same_alone_as_among_others(tmp_path):
    runs = Hasoc(**toy.SECOND_PAPER).get_svm_runs("toy-task", "b", "All three features")
    together = obtain(runs)
    (alone,) = obtain([runs[3]], Store(tmp_path / "other"))
    assert alone.predictions == together[3].predictions
    assert scores()["macro_f1"].min() > 0.9


def test_without_hasoc_a_run_says_where_to_register_and_to_put_the_files():
    with pytest.raises(OxlError, match=r"hasoc2019\. .*Register.*hasocfire.*german_dataset\.tsv"):
        obtain(plan("hasoc", {"only": "[hasoc-de]", "parts": "[svm]"}))


def test_finetune_runs_the_same_plan():
    probes, finetunes = (plan("hasoc", {"recipe": recipe}) for recipe in ("probe", "finetune"))
    shape = [[(r.encoder, r.sources, r.target, r.fold) for r in p] for p in (probes, finetunes)]
    assert shape[0] == shape[1]
    assert {run.recipe for run in finetunes} == {"finetune", "svm"}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("hasoc", bad) for bad in (["en"], ["hasoc-de-a"], [])),
        *(("external", ["hasoc-en"]), ("folds", [10]), ("only", ["davidson"])),
        *(("monolingual", "bert-de"), ("parts", ["bert"]), ("settings", {"resample": 2})),
    ],
)
def test_a_bad_parameter_is_rejected_by_name(name, value):
    with pytest.raises(OxlError, match=f"parameter '{name}'"):
        plan("hasoc", {name: value})


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"target": "hasoc-de"}, "Name a task"),
        ({"target": "de", "sources": ["en"]}, "'joint' for sources"),
        ({"target": "de", "settings": {"characters": 0}}, "one of 'words'"),
        ({"target": "hasoc-de-a", "validation_only": True}, "no validation split"),
    ],
)
def test_an_invalid_run_is_rejected(fields, message):
    with pytest.raises(OxlError, match=message):
        Run.parse_options({"recipe": "svm"} | fields)
