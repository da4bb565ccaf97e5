import jax
import numpy as np
import pytest
from scipy import stats

from gmrf.latent.noise import BLOCK, standard_normal


@pytest.mark.parametrize("generator", ["threefry2x32", "rbg"])
def test_variates_are_normal_and_uncorrelated_at_every_lag(generator):
    values = np.asarray(standard_normal(jax.random.key(0, impl=generator), np.arange(400), 5), float).ravel()
    assert stats.kstest(values, "norm").pvalue > 0.001
    for series in (values, values**2):
        power = np.abs(np.fft.rfft(stats.zscore(series))) ** 2
        correlations = np.fft.irfft(power)[1:] / len(series)
        assert np.abs(correlations).max() < 6 / np.sqrt(len(series))


def test_a_block_depends_only_on_its_number():
    whole, part = (standard_normal(jax.random.key(1), blocks, 3) for blocks in (np.arange(8), np.arange(5, 7)))
    np.testing.assert_array_equal(part, whole[5 * BLOCK : 7 * BLOCK])


def test_single_rows_are_those_of_their_blocks():
    rows, whole = np.array([0, 127, 128, 255, 300, 2047]), standard_normal(jax.random.key(1), np.arange(8), 3)
    np.testing.assert_array_equal(standard_normal(jax.random.key(1), rows // BLOCK, 3, rows % BLOCK), whole[rows])
