import numpy as np
import pytest

from oxl.analysis.datamaps import find_typical_example, summarize_snapshots


def test_confidence_variability_and_regions():
    points = summarize_snapshots(np.array([[[0.9, 0.1, 0.2]], [[0.9, 0.9, 0.0]]]))
    assert points["confidence"].tolist() == pytest.approx([0.9, 0.5, 0.1])
    assert points["variability"].tolist() == pytest.approx([0, 0.4, 0.1])
    assert points["region"].tolist() == ["easy", "ambiguous", "hard"]


def test_the_typical_example_is_the_most_extreme_or_the_most_variable():
    snapshots = np.array([[[0.8, 0.9, 0.5, 0.1, 0.3, 0.1]], [[0.8, 0.9, 0.5, 0.9, 0.3, 0.1]]])
    points = summarize_snapshots(snapshots)
    indices = [find_typical_example(points, region) for region in ("easy", "ambiguous", "hard")]
    assert indices == [1, 3, 5]
    assert find_typical_example(points[:4], "hard") is None
