import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from gmrf.graph.wild_values import DataWarning, blanked, wild_values

rng = np.random.default_rng(0)
NORMAL, INCOMES = rng.normal(size=300), rng.lognormal(10.7, 0.25, 300).round()


@pytest.mark.parametrize(
    ("column", "codes", "others"),
    [
        (NORMAL, [-9999], []),
        (NORMAL, [-99, -999.9, 9999], []),
        (NORMAL, [-3.4e38, 1e300], [500]),
        *[(NORMAL, [fill] * 100, []) for fill in (-3.4028235e38, 9.96921e36, 1e20, 8888)],
        (INCOMES, [-9999], []),  # within five deviations, but no income is negative
        (INCOMES, [-1] * 5, []),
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
        np.r_[-1, INCOMES],
        np.r_[[-1] * 5, np.arange(1, 60)],
        1e30 * INCOMES,
        np.r_[0, 1e30 * INCOMES],
        np.arange(8889),
    ],
)
def test_values_that_may_be_meant_pass(column):
    assert wild_values(np.array(column, float)) == ([], [])


@given(st.integers(0, 1000), st.floats(0.1, 3), st.sampled_from([100, 1000]))
def test_heavy_tails_pass(seed, spread, size):
    sizes = np.random.default_rng(seed).lognormal(3, spread, size)
    assert wild_values(sizes) == wild_values(sizes.round()) == ([], [])


@pytest.mark.parametrize("entries", [4, 100])
@pytest.mark.parametrize(("column", "wild"), [(NORMAL, -9999), (NORMAL, 7000), (INCOMES, -9999)])
def test_a_sparse_column_is_judged_apart_from_larger_ones(column, wild, entries):
    clean = np.column_stack([column * (np.arange(300) < entries), INCOMES, 2 * INCOMES])
    dirty = clean.copy()
    dirty[200, 0] = wild
    with pytest.warns(DataWarning, match=f": {wild} in 0 at node 200.$"):
        np.testing.assert_array_equal(blanked(csr_array(dirty), np.arange(300))[0].toarray(), clean)


def test_a_sparse_column_that_is_far_from_zero_passes():
    X = csr_array(np.column_stack([np.eye(300), 2000 + np.arange(300) % 30]))
    cleaned, notes = blanked(X, np.arange(300))
    assert cleaned is X and not notes


def test_a_far_value_that_is_too_common_to_drop_is_still_named():
    column = np.r_[NORMAL, [-5000] * 100][:, None]
    with pytest.warns(DataWarning, match="Used as given .* -5000 in 0 at node 300"):
        np.testing.assert_array_equal(blanked(column, np.arange(400))[0], column)
