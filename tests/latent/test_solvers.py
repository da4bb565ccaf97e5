"""Every term and product, by every solver, against dense NumPy."""

import numpy as np
import numpyro.distributions as dist
import pytest
from scipy.linalg import block_diag, hadamard

from gmrf import Graph, LatentModel
from gmrf.latent import solver
from gmrf.latent.iterative import STD_ERROR
from gmrf.latent.solver import METHODS, Solver
from gmrf.linalg.boundary import boundary
from tests import dense
from tests.latent.laws import SLOPE, laws, table_for, with_slope

W = block_diag(dense.random_weights(6, 0.7, seed=0), [[0]], dense.star(4), dense.path(2))
NAMES = list(laws(None, W, table_for(W)))
CASES = [(name, method) for name in NAMES for method in METHODS[1:] if method == "dense" or "kernel" not in name]


@pytest.fixture(autouse=True)
def exhaustive_probes(monkeypatch):
    """Orthogonal probes, as many as the values, leave the matrix-free route no Monte Carlo error in its evidence."""
    monkeypatch.setattr(
        solver, "random_signs", lambda rng, size, count: hadamard(max(32, 1 << size.bit_length()))[:size]
    )


@boundary
def check(W, name, method):
    table = table_for(W)
    term, covariance = laws(Graph.from_adjacency(W), W, table)[name]
    problem = LatentModel(SLOPE + term(None, dist.Uniform(0, 1)), intercept=False)._problem(table, "y", None)

    def expected(point):
        std, *shape, noise = (float(problem.parameters.values(point)[key]) for key in problem.parameters.names)
        return with_slope(table, std**2 * covariance(shape[0] if shape else None), noise)

    count = len(problem.parameters.names)
    point, (rows, offsets) = np.linspace(0.3, -0.4, count), problem.predictor
    posterior, (log_evidence, mean, joint) = Solver(problem, method)(point), expected(point)
    assert posterior.log_evidence == pytest.approx(log_evidence, abs=1e-5)
    np.testing.assert_allclose(offsets + posterior.means(rows), mean, atol=1e-5)
    np.testing.assert_allclose(posterior.variances(rows[:5]), joint.diagonal()[:5], atol=1e-5)  # by solves
    rtol = 4.5 * STD_ERROR if method == "matrix-free" else 0
    np.testing.assert_allclose(posterior.variances(rows) ** 0.5, joint.diagonal() ** 0.5, rtol=rtol, atol=1e-5)

    gradient = [(expected(point + step)[0] - expected(point - step)[0]) / 2e-4 for step in 1e-4 * np.eye(count)]
    found, information = posterior.slope(problem.directions(point))
    np.testing.assert_allclose(found, gradient, atol=1e-4)
    if method != "dense":
        np.testing.assert_allclose(
            information, Solver(problem, "dense")(point).slope(problem.directions(point))[1], atol=1e-4
        )

    draws = offsets[:, None] + posterior.draws(rows, np.random.default_rng(0), 4000) - mean[:, None]
    errors = np.sqrt((np.outer(joint.diagonal(), joint.diagonal()) + joint**2) / 4000)
    assert (np.abs(draws @ draws.T / 4000 - joint) < 5 * errors).all()


@pytest.mark.parametrize(("name", "method"), CASES)
def test_with_an_island_a_star_and_several_components(name, method):
    check(W, name, method)


@pytest.mark.parametrize(("name", "method"), [("field 2", "dense"), ("bym2*walk", "sparse"), ("bym2", "matrix-free")])
def test_awkward_graphs(weights, name, method):
    check(weights, name, method)
