import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gmrf.graph.wild_values import wild_values

rng = np.random.default_rng(0)
NORMAL, INCOMES = rng.normal(size=300), rng.lognormal(10.7, 0.25, 300).round()


@pytest.mark.parametrize(
    ("column", "codes", "others"),
    [
        (NORMAL, [-9999], []),
        (NORMAL, [-99, -999.9, 9999], []),
        (NORMAL, [], [-3.4e38, 500, 1e300]),
        (INCOMES, [-9999], []),  # within five deviations, but no income is negative
        (INCOMES, [-666666666] * 200, []),
        (INCOMES, [], [100 * INCOMES[0]]),
        (rng.lognormal(8, 2.5, 300), [-999], []),
        (rng.integers(1, 6, 300), [99] * 20, []),
        (rng.integers(0, 2, 300), [-9999], []),
    ],
)
def test_codes_and_slips_are_found(column, codes, others):
    found = wild_values(np.r_[column, np.nan, codes, others])
    assert list(map(set, found)) == [set(codes), set(others)]


@pytest.mark.parametrize(
    "column",
    [
        np.arange(1000),
        np.arange(-99, 100),
        np.r_[NORMAL, 20],
        np.r_[NORMAL, NORMAL + 1e4],
        np.arange(300) == 0,
        [1, 999],
    ],
)
def test_values_that_may_be_meant_pass(column):
    assert wild_values(np.array(column, float)) == ([], [])


@given(st.integers(0, 1000), st.floats(0.1, 3), st.sampled_from([100, 1000]))
def test_heavy_tails_pass(seed, spread, size):
    sizes = np.random.default_rng(seed).lognormal(3, spread, size)
    assert wild_values(sizes) == wild_values(sizes.round()) == ([], [])
