import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from notebook_cells import load_definitions

SHARE = st.integers(0, 33).map(lambda percent: percent / 100)


@given(SHARE, SHARE, SHARE)
def test_areas_are_proportional_to_the_shares(left_only, both, right_only):
    left, right, distance = load_definitions("errors").compute_layout(left_only, both, right_only)
    x, y = np.meshgrid(np.arange(-1, 3, 0.005), np.arange(-1, 1, 0.005))
    in_left, in_right = np.hypot(x, y) < left, np.hypot(x - distance, y) < right
    regions = (in_left & ~in_right, in_left & in_right, ~in_left & in_right)
    areas = [region.sum() * 0.005**2 / math.pi for region in regions]
    assert areas == pytest.approx([left_only, both, right_only], abs=0.003)
