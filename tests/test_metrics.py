import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score, precision_recall_fscore_support

from oxl import metrics


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), min_size=1), st.integers(3, 4))
def test_the_scores_match_scikit_learn(pairs, n_classes):
    gold, predicted = zip(*pairs, strict=True)
    counts = metrics.confusion(gold, predicted, n_classes)
    expected = precision_recall_fscore_support(
        gold, predicted, labels=range(n_classes), average="macro", zero_division=0
    )
    actual = [f(counts) for f in (metrics.macro_precision, metrics.macro_recall, metrics.macro_f1)]
    assert actual == pytest.approx(expected[:3])
    for average, metric in {"micro": metrics.micro_f1, "weighted": metrics.weighted_f1}.items():
        assert metric(counts) == pytest.approx(f1_score(gold, predicted, average=average))


def test_examples_outside_the_task_are_not_counted():
    assert metrics.confusion([-1, -1, 1], [0, 1, 1], 2).tolist() == [[0, 0], [0, 1]]


def test_a_class_that_does_not_occur_still_counts():
    assert metrics.macro_f1(metrics.confusion([0, 0], [0, 0], n_classes=2)) == 0.5
