import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import auc as reference_auc

from oxl.analysis.curves import compute_area, interpolate_label_count


@given(st.lists(st.floats(0, 1), min_size=11, max_size=11))
def test_auc_matches_scikit_learn(scores):
    fractions = np.linspace(0, 1, 11)
    assert compute_area(fractions, scores) == pytest.approx(reference_auc(fractions, scores))
    assert compute_area(fractions[1:], scores[1:]) * 0.9 == pytest.approx(
        reference_auc(fractions[1:], scores[1:])
    )


def test_labels_to_reach_by_hand():
    levels = [0.4, 0.5, 0.6, 0.7, 0.725, 0.9]
    reached = interpolate_label_count([10, 1000, 2000, 8000], [0.5, 0.7, 0.65, 0.8], levels)
    assert reached == pytest.approx([0, 10, 100, 1000, 4000, np.inf])


@given(st.lists(st.floats(0, 1), min_size=4, max_size=4), st.floats(0, 1), st.floats(0, 1))
def test_a_higher_level_never_takes_fewer_labels(scores, one, other):
    low, high = interpolate_label_count([16, 64, 256, 1024], scores, sorted([one, other]))
    assert low <= high * (1 + 1e-9)
