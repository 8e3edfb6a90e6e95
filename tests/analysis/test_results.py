import pytest
from sklearn.metrics import f1_score

from oxl.analysis import Grid
from oxl.analysis.results import compute_gains, list_predictions, load_results
from oxl.experiments import Store, Study


def test_the_frame_has_the_scores_of_the_grid(committed_store):
    study = Study(targets=["de", "hr"], seeds=[0, 1])
    grid, results = Grid(study, [16, "10%"]), load_results([study], [16, "10%"])
    assert len(results) == 2 * 5 * 2
    for row in compute_gains(results).itertuples():
        expected = grid.gain(row.target, row.regime, row.size)
        assert (row.gain.value, row.gain.interval) == (expected.value, expected.interval)


def test_the_predictions_give_each_seed_its_score(committed_store):
    (cell,) = load_results([Study(targets=["de"])], ["100%"], ["none"])["cell"]
    actual = [
        f1_score(rows["label"], rows["prediction"], average="macro")
        for _, rows in list_predictions(cell).groupby("seed")
    ]
    assert actual == pytest.approx(cell.scores())


def test_without_training_a_cell_has_the_stored_seeds(committed_store):
    study = Study(targets=["de"], seeds=[0, 9, 1])
    assert load_results([study], ["10%"], ["none"], train=False)["seed_count"].tolist() == [2]
    assert load_results([study.but(seeds=(9,))], ["10%"], train=False).empty
    assert not Store().list_trained_keys()


def test_fine_tuned_runs_come_first(committed_store):
    results = load_results([Study(targets=["de"])], ["100%"], ["none"], finetuned=["mbert"])
    assert results["model"].tolist() == ["finetune on mbert", "probe on mbert", "probe on minilm"]


def test_a_shared_intermediate_model_is_used_only_if_it_has_more_seeds(add_fake_runs):
    study = Study(recipe="finetune", encoder="xlmr", targets=["en"], seeds=[0, 1, 2])

    def load_row():
        results = load_results([study], ["10%"], ["LOO"], train=False)
        return results[["seed_count", "shares_intermediate"]].to_numpy().tolist()

    add_fake_runs(study.but(seeds=(0, 1)).grid(["10%"], ["LOO"]))
    add_fake_runs(study.but(seeds=(1,), source_seed=0).grid(["10%"], ["LOO"]))
    assert load_row() == [[2, False]]
    add_fake_runs(study.but(seeds=(2,), source_seed=0).grid(["10%"], ["LOO"]))
    assert load_row() == [[3, True]]
