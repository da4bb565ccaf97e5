import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.sparse import block_diag, csr_array, eye_array, triu
from scipy.sparse.linalg import spsolve

import gmrf
from gmrf.graph import smooth_fields
from gmrf.graph.coupling import unit_precision
from gmrf.graph.operators import normalized_adjacency
from gmrf.inference import label_propagation, smooth_features
from gmrf.linalg.blocks import principal_block
from gmrf.linalg.cg import conjugate_gradients
from gmrf.linalg.multilevel import Multilevel, coarsened
from gmrf.linalg.operators import product
from gmrf.linalg.product import uses_cpu_kernels
from gmrf.linalg.solver import Solver
from tests import dense

pytestmark = pytest.mark.skipif(not uses_cpu_kernels(), reason="only the CPU builds a hierarchy")


def rough_map(size):
    """Weights over four orders of magnitude, and beside the map a star, a pair and two islands."""
    W = triu(gmrf.synthetic.nearest_neighbours(size).adjacency)
    W.data = 10 ** np.random.default_rng(0).uniform(-2, 2, W.nnz)
    others = map(csr_array, (dense.star(40), dense.star(2), np.zeros((2, 2))))
    return gmrf.Graph.from_adjacency(block_diag([W + W.T, *others]))


def cycle(graph, alpha):
    adjacency = normalized_adjacency(graph)
    hierarchy = coarsened(adjacency.matrix, adjacency.enter(np.sqrt(graph.degrees)))
    return Multilevel(unit_precision(graph, alpha), hierarchy)


def system(graph, alpha):
    return csr_array(eye_array(graph.num_nodes) - alpha * normalized_adjacency(graph).to_scipy())


@pytest.fixture(scope="module")
def graph():
    return rough_map(6000)


@pytest.fixture
def eager(monkeypatch):
    """Small graphs are not worth a hierarchy, unless told so."""
    monkeypatch.setattr(smooth_fields, "MIN_WORK", 0)


def is_preconditioned(graph, alpha, hidden=None):
    precision = unit_precision(graph, alpha)
    mask = None if hidden is None else normalized_adjacency(graph).enter(hidden[:, None])
    block = None if hidden is None else principal_block(precision.matrices, mask)
    return smooth_fields.field_solver(Solver(), graph, precision, 1, block).preconditioner is not None


@pytest.mark.parametrize("alpha", [0.0, 0.999, 1 - 1e-7])
def test_the_cycle_is_symmetric_and_close_to_the_inverse(alpha):
    graph = rough_map(978)
    with jax.enable_x64():
        inverse = np.asarray(product(cycle(graph, alpha), np.eye(1024)))
    np.testing.assert_allclose(inverse, inverse.T, atol=1e-9 * inverse.max())
    root = np.linalg.cholesky(np.eye(1024) - alpha * dense.normalized(graph.adjacency.toarray()))
    low, high = np.linalg.eigvalsh(root.T @ inverse @ root)[[0, -1]]
    assert 0 < high < 25 * low


def test_steps_hardly_grow_as_alpha_nears_one(graph):
    rhs = normalized_adjacency(graph).enter(np.random.default_rng(0).normal(size=(graph.num_nodes, 1)))
    for alpha in (0.999, 0.99999):
        with jax.enable_x64():
            report = conjugate_gradients(unit_precision(graph, alpha), rhs, 1e-8, 50, jnp.float64, cycle(graph, alpha))[
                1
            ]
        assert float(report.residual) <= 1e-8


def test_smoothing_and_its_gradient_take_few_steps(graph, eager):
    x, A = np.random.default_rng(0).normal(size=graph.num_nodes), system(graph, 0.999)
    damping = np.where(graph.degrees > 0, 0.001, 1)
    np.testing.assert_allclose(smooth_features(graph, x, 0.999, max_steps=70), spsolve(A, damping * x), atol=1e-8)
    gradient = jax.grad(lambda values: smooth_features(graph, values, 0.999, max_steps=70) @ x)(jnp.zeros(len(x)))
    np.testing.assert_allclose(gradient, damping * spsolve(A, x), atol=1e-4)


@pytest.mark.parametrize("layout", ["few labels", "one large hole"])
def test_propagation_over_long_distances_takes_few_steps(layout, eager):
    graph, rng = gmrf.synthetic.grid(80), np.random.default_rng(0)
    hidden = rng.random(6400) > 0.001 if layout == "few labels" else np.arange(6400) < 4000
    y, A = np.where(hidden, np.nan, rng.normal(size=6400)), system(graph, 0.9999)
    expected = spsolve(A[hidden][:, hidden], -(A @ np.nan_to_num(y))[hidden])
    np.testing.assert_allclose(label_propagation(graph, y, 0.9999, max_steps=50)[hidden], expected, atol=1e-7)


@pytest.mark.parametrize("W", [dense.star(900), np.kron(np.eye(450), dense.path(2)), 1e-200 * dense.path(900)])
def test_a_star_a_dust_of_pairs_and_tiny_weights(W, eager):
    graph, x = gmrf.Graph.from_adjacency(W), np.random.default_rng(0).normal(size=len(W))
    expected = np.linalg.solve(np.eye(len(W)) - 0.9999 * dense.normalized(W), 1e-4 * x)
    assert is_preconditioned(graph, 0.9999)
    np.testing.assert_allclose(smooth_features(graph, x, 0.9999, max_steps=100), expected, atol=1e-8)


def test_plain_cg_stays_where_it_is_faster(graph, eager):
    assert is_preconditioned(graph, 0.9999)
    assert not is_preconditioned(graph, 0.9)
    assert not is_preconditioned(graph, -0.9999)
    assert not is_preconditioned(graph, 0.9999, np.arange(graph.num_nodes) % 3 > 0)
    assert not is_preconditioned(gmrf.synthetic.barabasi_albert(3000, 5), 0.9999)


def test_a_small_job_is_not_worth_the_compilation(graph):
    assert not is_preconditioned(graph, 0.999)
