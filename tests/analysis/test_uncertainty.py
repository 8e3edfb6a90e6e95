import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats
from sklearn.metrics import f1_score, roc_auc_score

from oxl import metrics
from oxl.analysis.comparisons import Verdict, apply_holm
from oxl.analysis.uncertainty import (
    SAMPLES,
    Estimate,
    adjust_p_values,
    bootstrap_f1,
    bootstrap_roc_auc,
    draw_example_weights,
    draw_seed_weights,
    mann_whitney,
)

SCORES = st.lists(st.integers(0, 6), min_size=2, max_size=5)


def simulated(error_rates, n=400):
    random = np.random.default_rng(1)
    gold, difficulty = random.random(n) < 0.3, random.random(n)
    return gold.astype(int), np.array([gold ^ (difficulty < rate) for rate in error_rates], int)


def test_each_bootstrap_sample_matches_scikit_learn():
    gold, runs = simulated([0.1, 0.2, 0.3])
    estimate = bootstrap_f1(gold, runs, 2, samples=10, seed=7)
    assert estimate.value == pytest.approx(
        np.mean([f1_score(gold, r, average="macro") for r in runs])
    )
    run_scores = [f1_score(gold, run, average="macro") for run in runs]
    seed_terms = draw_seed_weights(3, 10) @ run_scores
    draws = zip(draw_example_weights(len(gold), 10, (7, 0)), seed_terms, strict=True)
    for sample, (examples, seed_term) in zip(estimate.samples, draws, strict=True):
        scores = [f1_score(gold, run, average="macro", sample_weight=examples) for run in runs]
        assert sample == pytest.approx(np.mean(scores) + seed_term)


@pytest.mark.parametrize("seed_count", [2, 3, 5, 10])
def test_the_seed_term_alone_gives_the_paired_t_interval(seed_count):
    first, second = np.random.default_rng(0).normal(size=(2, seed_count))
    actual = Estimate(0, draw_seed_weights(seed_count, 200_000) @ (first - second)).interval
    expected = np.array(stats.ttest_rel(first, second).confidence_interval())
    assert actual == pytest.approx(tuple(expected - expected.mean()), rel=0.04)


def simulate_detection_rate(seed_count, seed_deviation, shared_share, extra_errors, trial_count):
    """The share of trials in which the interval of a difference between two models excludes 0.

    Each trial has a new test set. `shared_share` of its texts have one difficulty for all runs,
    and the others have one for each model.
    """
    random, detection_count = np.random.default_rng(seed_count), 0
    for _ in range(trial_count):
        gold, difficulty = random.random(300) < 0.3, random.random((2, 1, 300))
        difficulty[1, :, : int(300 * shared_share)] = difficulty[0, :, : int(300 * shared_share)]
        error_rates = random.normal(0.25, seed_deviation, (2, seed_count, 1))
        error_rates[1] += extra_errors
        first, second = (
            bootstrap_f1(gold, runs, 2, 1000) for runs in gold ^ (difficulty < error_rates)
        )
        low, high = (first - second).interval
        detection_count += not low <= 0 <= high
    return detection_count / trial_count


@pytest.mark.parametrize("seed_count", [3, 5, 10])
@pytest.mark.parametrize(("seed_deviation", "shared_share"), [(0.08, 1), (0.03, 0.8), (0.005, 0)])
def test_equal_models_differ_in_at_most_7_percent_of_trials(
    seed_count, seed_deviation, shared_share
):
    assert simulate_detection_rate(seed_count, seed_deviation, shared_share, 0, 1000) <= 0.07


@pytest.mark.parametrize(("seed_count", "min_power"), [(3, 0.6), (5, 0.95), (10, 0.99)])
def test_a_real_difference_is_detected(seed_count, min_power):
    assert simulate_detection_rate(seed_count, 0.02, 1, 0.1, 200) >= min_power


def test_one_run_has_no_seed_term():
    assert not draw_seed_weights(1, 100).any()


@given(arrays(float, (2, 12), elements=st.sampled_from([0, 0.2, 0.5, 1])))
def test_roc_auc_matches_scikit_learn_with_ties(scores):
    gold = np.arange(12) % 3 == 0
    expected = np.mean([roc_auc_score(gold, run) for run in scores])
    assert bootstrap_roc_auc(gold, scores).value == pytest.approx(expected)


def test_the_roc_auc_samples_match_an_exact_bootstrap():
    gold, _ = simulated([])
    scores = np.random.default_rng(2).normal(gold)
    expected = [
        roc_auc_score(gold, scores, sample_weight=weights)
        for weights in draw_example_weights(len(gold), SAMPLES, (3, 0))[:50]
    ]
    assert bootstrap_roc_auc(gold, scores, 3).samples[:50] == pytest.approx(expected, abs=0.008)


def test_the_paired_interval_matches_scipy():
    gold, (better, worse) = simulated([0.15, 0.2])

    def difference(gold, *runs):
        return np.subtract(*(metrics.macro_f1(metrics.confusion(gold, run, 2)) for run in runs))

    expected = stats.bootstrap(
        (gold, better, worse), difference, paired=True, method="percentile", n_resamples=4000, rng=0
    )
    ours = bootstrap_f1(gold, better, 2) - bootstrap_f1(gold, worse, 2)
    assert ours.interval == pytest.approx(tuple(expected.confidence_interval), abs=0.003)
    assert ours.p < 0.01


def test_the_interval_covers_seeds():
    def width(error_rates):
        return np.ptp(bootstrap_f1(*simulated(error_rates), 2).interval)

    assert width([0.02, 0.2, 0.4]) > 2 * width([0.2, 0.2, 0.2])


def test_a_model_does_not_differ_from_itself():
    estimate = bootstrap_f1(*simulated([0.1, 0.2]), 2)
    assert (estimate - estimate).p == 1


@given(SCORES, SCORES)
def test_mann_whitney_is_exact_with_and_without_ties(first, second):
    ranks = stats.rankdata(first + second)
    sums = np.array([sum(chosen) for chosen in itertools.combinations(ranks, len(first))])
    seen = ranks[: len(first)].sum()
    expected = min(1, 2 * min(np.mean(sums <= seen), np.mean(sums >= seen)))
    assert mann_whitney(first, second) == pytest.approx(expected)


def test_three_seeds_cannot_be_significant():
    assert mann_whitney([1, 2, 3], [4, 5, 6]) == pytest.approx(0.1)
    assert mann_whitney([1], [1]) == 1


def test_holm_by_hand():
    assert adjust_p_values([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])


def test_a_verdict_depends_on_the_size_of_its_table():
    marginal = Estimate(1, np.repeat([1.0, -1.0], [985, 15]))
    loss = Estimate(-1, -np.ones(1000))
    assert apply_holm(pd.Series({"a": marginal}))["a"].verdict is Verdict.HIGHER
    table = apply_holm(pd.Series({"a": marginal, "b": marginal, "c": loss}))
    assert [each.verdict for each in table] == [Verdict.UNCLEAR] * 2 + [Verdict.LOWER]
