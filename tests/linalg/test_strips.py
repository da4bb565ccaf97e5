import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array, diags_array, eye_array
from scipy.sparse.linalg import cg

import gmrf
from gmrf.graph import operators
from gmrf.linalg import strips
from gmrf.linalg.product import uses_cpu_kernels
from tests import dense

pytestmark = pytest.mark.skipif(not uses_cpu_kernels(), reason="strips are the CPU's form")
NODES, SIZE = 150, 160


def in_strips(seed, density):
    """A weighted graph in ten strips with its rows shuffled, and the same matrix in dense form."""
    rng, W = np.random.default_rng(seed), dense.random_weights(NODES, density, seed)
    scale, order = rng.random(NODES), rng.permutation(NODES).astype(np.int32)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(strips, "HEIGHT_BITS", 4)
        matrix = strips.scaled_strips(csr_array(W), scale, order, np.argsort(order).astype(np.int32), SIZE)
    return matrix, np.pad((scale[:, None] * W * scale)[order][:, order], (0, SIZE - NODES))


@pytest.mark.parametrize("columns", [1, 2, 3, 5, 8, 13, 16, 33, 49, 70])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-13)])
def test_product_matches_dense(columns, dtype, tolerance):
    (matrix, expected), x = in_strips(0, 0.1), np.random.default_rng(0).normal(size=(SIZE, columns)).astype(dtype)
    with jax.enable_x64():
        np.testing.assert_allclose(matrix @ x, expected @ x, atol=tolerance, rtol=0)


def test_product_has_a_gradient():
    (matrix, expected), x = in_strips(1, 0.1), np.linspace(-1, 1, SIZE, dtype=np.float32)
    np.testing.assert_allclose(jax.grad(lambda v: x @ (matrix @ v))(x), expected @ x, atol=1e-5)


@given(seed=st.integers(0, 10**6), density=st.floats(0, 1), share=st.floats(0, 1))
def test_principal_submatrix_matches_dense(seed, density, share):
    matrix, whole = in_strips(seed, density)
    rows = np.flatnonzero(np.random.default_rng(seed).random(NODES) < share).astype(np.int32)
    slots = np.full(SIZE, SIZE - 1, np.int32)
    slots[rows] = np.arange(len(rows))
    with jax.enable_x64():
        copy = matrix.principal(rows, slots, SIZE) @ np.eye(SIZE)
    np.testing.assert_allclose(copy, np.pad(whole[rows][:, rows], (0, SIZE - len(rows))), atol=1e-13)


@pytest.mark.parametrize("columns", [1, 20])
def test_a_scattered_graph_propagates_as_scipy_does(columns, monkeypatch):
    monkeypatch.setattr(operators, "FAR_PAST_CACHE", 0)
    graph, rng = gmrf.synthetic.barabasi_albert(60_000, 5), np.random.default_rng(0)
    adjacency = operators.normalized_adjacency(graph)
    assert isinstance(adjacency.for_width(columns).matrix, strips.StripMatrix) == (columns == 1)

    hidden, y = rng.random(graph.num_nodes) < 0.7, rng.normal(size=(graph.num_nodes, columns))
    root = diags_array(graph.degrees**-0.5)
    rows = csr_array(eye_array(graph.num_nodes) - 0.8 * root @ graph.adjacency @ root)[hidden]
    expected = cg(rows[:, hidden], -rows[:, ~hidden] @ y[~hidden, -1], rtol=1e-12)[0]
    filled = gmrf.inference.label_propagation(graph, np.where(hidden[:, None], np.nan, y), 0.8)
    np.testing.assert_allclose(filled[hidden, -1], expected, atol=1e-8)
