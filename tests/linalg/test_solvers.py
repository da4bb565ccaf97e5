import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from gmrf.linalg.blocks import Block
from gmrf.linalg.cg import conjugate_gradients, one_round
from gmrf.linalg.curve import ALPHAS, Curve, integrate
from gmrf.linalg.fill import factor_seconds
from gmrf.linalg.lanczos import Lanczos
from gmrf.linalg.operators import Diagonal, Shifted
from gmrf.linalg.sparse import sparse_matrix
from gmrf.linalg.spectrum import SpectrumProbe, random_signs
from tests import dense


def padded(S):
    return sparse_matrix(S, (40, 40))


@given(seed=st.integers(0, 10**6), density=st.floats(0, 1), alpha=st.floats(-0.999, 0.999))
def test_cg_meets_its_tolerance_by_the_true_residual(seed, density, alpha):
    S = dense.normalized(dense.random_weights(40, density, seed))
    rhs = np.random.default_rng(seed).normal(size=(40, 3)) * [1e-12, 0, 1e12]
    with jax.enable_x64():
        solution, report = conjugate_gradients(Shifted((padded(S),), (alpha,)), rhs, 1e-10, 1000)
    solution = np.asarray(solution)
    residual = np.linalg.norm(rhs - solution + alpha * S @ solution, axis=0)
    assert float(report.residual) <= 1e-10
    assert (residual <= 1.1e-10 * np.linalg.norm(rhs, axis=0)).all()


def test_a_preconditioner_saves_steps_and_keeps_the_answer():
    rng, units = np.random.default_rng(0), np.geomspace(1, 300, 40)[:, None]
    A = units * (np.eye(40) - 0.5 * dense.normalized(dense.random_weights(40, 0.2, seed=0))) * units.T
    rhs = rng.normal(size=(40, 3)) * [1, 0, 100]
    with jax.enable_x64():
        runs = [one_round(A, rhs, 1e-10, 1000, preconditioner) for preconditioner in (None, Diagonal(units**-2))]
    (_, plain_steps), (solution, steps) = jax.device_get(runs)
    np.testing.assert_allclose(solution, np.linalg.solve(A, rhs), atol=1e-9)
    assert steps < plain_steps / 4


def test_lanczos_quadrature_survives_early_ends(weights):
    S = dense.normalized(weights)
    start = np.random.default_rng(0).normal(size=(len(S), 3)) * [1, 0, 1]
    with jax.enable_x64():
        nodes, rule = Lanczos(padded(S), np.pad(start, [(0, 40 - len(S)), (0, 0)])).quadrature(48)
    values, vectors = np.linalg.eigh(S)
    expected = np.log1p(-0.9 * values) @ (vectors.T @ start) ** 2
    np.testing.assert_allclose((rule * np.log1p(-0.9 * nodes)).sum(axis=1), expected, atol=1e-9)


def test_control_variates_are_exact_for_quadratics_and_unbiased_otherwise(route):
    S = dense.normalized(dense.random_weights(200, 0.03, seed=1))
    probe = SpectrumProbe(Block((sparse_matrix(S),), np.ones((200, 1), bool)))
    signs = random_signs(np.random.default_rng(0), 200, 64)
    probe.add(signs)
    traces = probe.spectrum(16).traces(lambda x: np.hstack([1 + x + 3 * x**2, np.log1p(-0.8 * x)]))
    values, vectors = np.linalg.eigh(S)
    plain = np.log1p(-0.8 * values) @ (vectors.T @ signs) ** 2
    np.testing.assert_allclose(traces[:, 0], 200 + 3 * np.sum(S**2), rtol=1e-6)
    assert abs(traces[:, 1].mean() - np.log1p(-0.8 * values).sum()) < 3 * traces[:, 1].std() / 8
    assert traces[:, 1].std() < plain.std() / 5


def test_factor_forecast_tells_a_small_world_from_a_grid_and_a_star():
    grid, star, world = dense.grid(50), dense.star(2500), dense.random_weights(2500, 0.002, seed=0)
    # A factor's own cost, without the analysis, which follows the entries alone.
    *sparse, full = (factor_seconds(W, 1) - factor_seconds(W, 0) for W in map(csr_array, (grid, star, world)))
    assert full > 10 * max(sparse)


def test_curves_interpolate_and_integrate_up_to_the_boundary():
    eigenvalues = np.array([[-1], [0.3], [0.999], [1]])
    curve = Curve.from_values(integrate(-(eigenvalues / (1 - eigenvalues * ALPHAS)).sum(axis=0)))
    alphas = np.array([-0.9999, -0.4, 0, 0.77, 0.99999])
    with jax.enable_x64():
        np.testing.assert_allclose(curve(alphas), np.log1p(-eigenvalues * alphas).sum(axis=0), atol=1e-9)
        assert float(curve(1 - 1e-7)) == pytest.approx(np.log1p(-eigenvalues * (1 - 1e-7)).sum(), abs=0.05)
