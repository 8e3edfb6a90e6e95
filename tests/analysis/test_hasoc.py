import numpy as np
import toy
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from notebook_cells import load_definitions

from oxl.analysis.hasoc import voting
from oxl.analysis.hasoc.results import create_plan, load_systems
from oxl.experiments import Store, executor
from oxl.experiments.hasoc import Hasoc, HasocPlan
from oxl.experiments.jobs import group_runs


def encode_votes(votes, n_classes=2):
    """Probabilities for votes given as models by examples."""
    return np.eye(n_classes)[votes]


def test_any_not_wins():
    votes = encode_votes([[1, 1, 0, 0], [1, 1, 1, 0], [1, 0, 0, 0]])
    assert voting.any_not(votes).tolist() == [1, 0, 0, 0]
    assert voting.majority(votes).tolist() == [1, 1, 0, 0]
    assert voting.any_not(np.array([[[0.5, 0.5]]])).tolist() == [0]


def test_votes_count_before_probabilities_and_ties_go_to_the_more_probable():
    narrow = np.array([[[0.4, 0.35, 0.25]], [[0.4, 0.35, 0.25]], [[0, 1, 0]]])
    assert voting.majority(narrow).tolist() == [0]
    # The third class has the highest mean, but no vote.
    tied = np.array([[[0.5, 0.05, 0.45]], [[0, 0.55, 0.45]]])
    assert voting.majority(tied).tolist() == [1]
    assert voting.majority(encode_votes([[2], [1]], 3)).tolist() == [1]


def test_the_three_runs_of_task_a():
    runs = voting.task_a(encode_votes([[1, 1, 1, 0], [1, 1, 0, 0]]), encode_votes([[1, 0, 1, 0]]))
    assert [run.tolist() for run in runs] == [[1, 1, 0, 0], [1, 0, 1, 0], [1, 0, 0, 0]]


def test_the_three_runs_of_task_b():
    binary = encode_votes([[1, 1, 1, 1], [1, 0, 1, 1], [1, 1, 1, 1]])
    three = encode_votes([[0, 2, 1, 2], [0, 2, 1, 2], [1, 2, 2, 2]], 3)
    four = encode_votes([[2, 3, 0, 0], [2, 3, 0, 0], [0, 1, 3, 0]], 4)
    runs = [run.tolist() for run in voting.task_b(binary, three, four)]
    # The third text's six votes are a three-way tie, and the fourth's a two-way one.
    assert runs == [[1, 0, 2, 3], [2, 3, 0, 0], [2, 0, 0, 0]]


@given(arrays(float, (5, 6), elements=st.floats(0, 1)))
def test_a_stricter_rule_never_flags_more(offence):
    probabilities = np.stack([1 - offence, offence], axis=-1)
    flagged = np.array([voting.require_votes(probabilities, votes) for votes in range(1, 6)])
    assert (np.diff(flagged, axis=0) <= 0).all()
    assert np.array_equal(flagged[2], voting.majority(probabilities))


def test_stack_candidates_are_scored_without_test_predictions(tiny_encoder_path):
    options = toy.SECOND_PAPER | {"hasoc": ["toy-task"], "multilingual": tiny_encoder_path}
    plan = HasocPlan(**options, monolingual={}, entry_encoders=[], folds=[0, 1, 2], parts=["entry"])
    for job in group_runs(plan.runs()):
        executor.execute_job(job, Store())
    members = load_systems(plan)
    for system in members["system"]:
        for result in system.results:
            result.predictions[:] = [item for item in result.predictions if item["name"] == "fold"]
    candidates = load_definitions("hasoc_ensembles").score_candidates(members, "b")
    assert len(candidates) == 99
    assert candidates["f1"].iloc[0] == candidates["f1"].max() > 0.9


def test_load_systems_returns_incomplete_corpora_only_if_partial(add_fake_runs):
    study = Hasoc(recipe="finetune", hasoc=["hasoc-hi"], settings={"epochs": 7})
    plan = create_plan(study, ["encoders"])
    add_fake_runs(study.get_neural_runs("hasoc-hi", "b3", "mbert")[2:5])
    assert load_systems(plan).empty
    (row,) = load_systems(plan, partial=True).itertuples()
    assert (row.language, row.task, row.model, row.fold_count) == ("Hindi", "b3", "`mbert`", 3)
    assert row.system.folds == {2, 3, 4}
    assert row.system.select_folds({0, 3}).folds == {3}
