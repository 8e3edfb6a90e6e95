import numpy as np
import pytest
import toy

from oxl import OxlError, paths
from oxl.analysis import Cell
from oxl.corpora import splits
from oxl.experiments import Run, Store, Study, executor
from oxl.experiments.data import select_training_rows
from oxl.experiments.jobs import group_runs
from oxl.training import loop

FAST_SETTINGS = {
    "probe": {"min_steps": 40, "learning_rate": 0.02, "epochs": 2},
    "finetune": {"learning_rate": 0.002, "epochs": 2, "batch_size": 8},
}


@pytest.fixture(params=list(FAST_SETTINGS))
def run(request, tiny_encoder_path):
    recipe = request.param
    return Run(
        recipe=recipe, encoder=tiny_encoder_path, target="toy-en", settings=FAST_SETTINGS[recipe]
    )


def execute_runs(runs, store=None):
    store = store or Store()
    for job in group_runs(runs):
        executor.execute_job(job, store)
    results = store.results()
    return [results[run.key] for run in runs]


def list_prediction_names(result):
    return [prediction["name"] for prediction in result.predictions]


def test_a_run_learns_and_keeps_what_later_chapters_need(run):
    full, partial, few, transfer = execute_runs(
        [run, run.but(size="70%"), run.but(size=16), run.but(sources=["toy-de"], size="10%")]
    )
    assert Cell([full], Store()).scores()[0] > 0.9
    assert list_prediction_names(full) == ["test", "validation", "hatecheck", "epoch-1", "epoch-2"]
    assert list_prediction_names(partial) == ["test", "epoch-1", "epoch-2"]
    assert list_prediction_names(few) == list_prediction_names(transfer) == ["test"]
    assert np.array_equal(full.probabilities(), full.probabilities(f"epoch-{full.epoch}"))
    assert len(full.probabilities("hatecheck")) == len(Store().gold(full.split("hatecheck"))) == 30
    assert (full.n_train, partial.n_train, few.n_train, few.epoch) == (432, 302, 16, 2)
    assert {"torch", "transformers", "device", "revision"} <= set(full.provenance)
    assert [
        path for path in (paths.get_cache_directory() / "jobs").rglob("*") if path.suffix != ".lock"
    ] == []


def test_a_run_gives_the_same_result_alone_as_in_a_sweep(run, tmp_path):
    fields = {"recipe": run.recipe, "encoder": run.encoder, "settings": FAST_SETTINGS[run.recipe]}
    study = Study(**fields, languages=toy.LANGUAGES[:2], seeds=[0, 1])
    runs = study.grid(["0", "16", "100%"])
    sweep = dict(zip((sweep_run.key for sweep_run in runs), execute_runs(runs), strict=True))
    assert len({result.predictions[0]["values"] for result in sweep.values()}) == len(sweep)
    for index, alone in enumerate([runs[1], runs[3], runs[11], runs[-1]]):
        (result,) = execute_runs([alone], Store(tmp_path / str(index)))
        assert result.predictions == sweep[alone.key].predictions


def test_the_intermediate_stage_sees_no_target_text(run, monkeypatch):
    stages, fit = [], loop.fit

    def spy(module, train, settings, seed, validation, *rest, **options):
        stages.append((len(train.labels), validation and len(validation.labels)))
        return fit(module, train, settings, seed, validation, *rest, **options)

    monkeypatch.setattr(loop, "fit", spy)
    transfer_run = run.but(sources=["toy-de", "toy-hr"])
    execute_runs([transfer_run.but(size=256), transfer_run.but(size=257)])
    assert stages == [(2 * 432, 2 * 54), (256, None), (257, 54)]


def test_subsets_are_nested_and_follow_the_seed(run):
    small, large, other = (
        set(select_training_rows(run.but(size=size, seed=seed)))
        for size, seed in [(16, 0), ("10%", 0), (16, 1)]
    )
    assert small < large
    assert small != other
    with pytest.raises(OxlError, match="more than the 432 training examples"):
        select_training_rows(run.but(size=433))


def test_a_fold_is_held_out_and_predicted(run):
    (result,) = execute_runs([run.but(fold=3)])
    held_out = set(Store().gold(result.split("fold"))["id"])
    trained = set(splits("toy-en")["train"]["id"][select_training_rows(run.but(fold=3))])
    assert len(held_out) == len(result.probabilities("fold")) == 432 - len(trained) == 43
    assert not held_out & trained


def test_a_tuning_run_keeps_no_test_score(run):
    (result,) = execute_runs([run.but(validation_only=True)])
    assert result.predictions == []
    assert result.validation_f1 > 0.9


def test_three_classes(run, write_catalogue):
    entry = toy.entry("kinds").replace("OFF = 1", "OFF = 1, LOUD = 2")
    rows = [(text, "LOUD" if text.endswith("!") else label) for text, label in toy.rows("toy-en")]
    toy.write_table(write_catalogue(entry) / "kinds" / "all.tsv", [("text", "label"), *rows])
    (result,) = execute_runs([run.but(target="kinds")])
    assert result.probabilities().shape == (54, 3)
    assert Cell([result], Store()).scores()[0] > 0.5


def test_the_majority_baseline_is_flagged_as_collapsed():
    cell = Cell(execute_runs([Run(recipe="majority", target="toy-hr")]), Store())
    assert cell.collapsed == 1
    assert cell.scores()[0] == pytest.approx(0.4)
