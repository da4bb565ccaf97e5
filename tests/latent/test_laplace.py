"""The families and the approximations at one θ, against SciPy and dense NumPy."""

import numpy as np
import numpyro.distributions as dist
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import block_diag

from gmrf import Graph, LatentModel
from gmrf.latent import laplace, matching
from gmrf.latent.families import FAMILIES
from gmrf.latent.solver import Solver
from gmrf.latent.wavelets import zero_sum_basis
from gmrf.linalg.boundary import boundary
from tests import dense
from tests.latent.laws import COUNT_FAMILIES, SLOPE, laws, peer, table_for

W = block_diag(dense.random_weights(6, 0.7, seed=0), [[0]], dense.star(4), dense.path(2))
TABLE = table_for(W).assign(x=lambda table: table.x / 3 - 1, y=lambda table: table.y.clip(0).round(), n=9)
LAWS, SEEN = laws(Graph.from_adjacency(W), W, TABLE), TABLE.y.notna().to_numpy()


def differences(function, point, step=1e-3):
    return np.array([function(point + move) - function(point - move) for move in step * np.eye(len(point))]) / 2 / step


def derivatives(log_density, eta, step=2e-3):
    values = [log_density(eta + k * step) for k in (-2, -1, 0, 1, 2)]
    return np.dot([1, -8, 0, 8, -1], values) / 12 / step, np.dot([1, -16, 30, -16, 1], values) / 12 / step**2


@given(st.sampled_from(COUNT_FAMILIES), st.integers(0, 30), st.integers(1, 30), st.floats(-5, 3), st.floats(0.05, 2))
def test_a_family_is_the_law_that_scipy_has(name, y, failures, eta, noise_std):
    family, given = FAMILIES[name], (y + failures, eta, noise_std**-2)
    law = peer(name, y + failures, eta, noise_std)
    assert family.log_density(y, *given) == pytest.approx(law.logpmf(y))
    assert family.cdf(y, *given) == pytest.approx(law.cdf(y))
    assert family.moments(*given) == pytest.approx(law.stats())
    expected = derivatives(lambda eta: peer(name, y + failures, eta, noise_std).logpmf(y), eta)
    assert family.derivatives(y, *given)[:2] == pytest.approx(expected, rel=1e-5, abs=1e-5)


@given(st.lists(st.booleans(), min_size=1, max_size=70))
def test_the_wavelets_are_an_orthonormal_basis_of_zero_sums(mask):
    basis = zero_sum_basis(is_summed := np.array([True, *mask])).toarray()
    np.testing.assert_allclose(basis.T @ basis, np.eye(len(mask)), atol=1e-12)
    np.testing.assert_allclose(is_summed @ basis, 0, atol=1e-12)


def dense_laplace(family, covariance, noise_std):
    """Its log evidence under `SLOPE`, by Newton's method among the labels."""
    x, y = TABLE.x[SEEN].to_numpy(), TABLE.y[SEEN].to_numpy()
    K, eta = covariance[np.ix_(SEEN, SEEN)] + 4 * np.outer(x, x), np.full(len(y), -1.0)
    for _ in range(12):
        slopes, weights = derivatives(lambda eta: peer(family, 9, eta, noise_std).logpmf(y), eta)
        pulls = np.linalg.solve(K + np.diag(1 / weights), eta + slopes / weights - 0.3 * x)
        eta = 0.3 * x + K @ pulls
    log_det = np.linalg.slogdet(np.eye(len(y)) + K * weights)[1]
    return peer(family, 9, eta, noise_std).logpmf(y).sum() - (pulls @ K @ pulls + log_det) / 2


@pytest.mark.parametrize(
    ("family", "name", "method"),
    [
        ("poisson", "bym2", "sparse"),
        ("poisson", "kernel*icar", "dense"),
        ("binomial", "leroux*ar1", "sparse"),
        ("binomial", "field 2", "sparse"),
        ("negative_binomial", "bym2*walk", "sparse"),
        ("negative_binomial", "leroux", "dense"),
    ],
)
@boundary
def test_the_evidence_and_its_gradient(family, name, method, monkeypatch):
    for module, tolerance in (laplace, 1e-7), (matching, 1e-6):  # so that differences show the slope
        monkeypatch.setattr(module, "SETTLED", tolerance)
    term, covariance = LAWS[name]
    model = LatentModel(SLOPE + term(None, dist.Uniform(0, 1)), family, intercept=False)
    problem = model._problem(TABLE, "y", None, "n")
    route, point = laplace.Laplace(Solver(problem, method)), np.linspace(0.3, -0.4, len(problem.parameters.names))

    def expected(point):
        std, shape, *noise = (float(problem.parameters.values(point)[key]) for key in problem.parameters.names)
        return dense_laplace(family, std**2 * covariance(shape), np.hypot(noise[0], 1e-3) if noise else None)

    mode, directions = route(point), problem.directions(point)
    assert mode.log_evidence == pytest.approx(expected(point), abs=1e-5)
    np.testing.assert_allclose(mode.slope(directions)[0], differences(expected, point), atol=1e-4)
    slope = differences(lambda point: matching.matched(route(point)).log_evidence, point)
    np.testing.assert_allclose(matching.matched(mode).gradient(directions), slope, atol=1e-4)
