from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import random_array

import gmrf
from gmrf.linalg.padding import bucket
from gmrf.linalg.product import column_dots
from gmrf.linalg.sparse import CsrMatrix, sparse_matrix
from tests import dense

rng = np.random.default_rng(0)
A = random_array((37, 23), density=0.3, rng=0).toarray() * (np.arange(37) % 5 > 0)[:, None]

pytestmark = pytest.mark.usefixtures("route")


@pytest.mark.parametrize("columns", [1, 2, 3, 7, 16, 21, 33, 49, 70])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-13)])
def test_product_and_dots_match_dense(columns, dtype, tolerance):
    x = rng.normal(size=(23, columns)).astype(dtype)
    with jax.enable_x64():
        product, dots = jax.jit(lambda M, x: (M @ x, column_dots(x, x / 23)))(sparse_matrix(A), x)
    assert product.dtype == dtype
    np.testing.assert_allclose(product, A @ x, atol=tolerance, rtol=0)
    np.testing.assert_allclose(dots, (x * x).mean(axis=0), atol=tolerance, rtol=0)


def test_product_composes_with_jit_grad_and_vmap():
    matrix, batch = sparse_matrix(A), rng.normal(size=(23, 4, 3)).astype(np.float32)

    def energy(x):
        return ((matrix @ x) ** 2).sum() / 2

    gradients = jax.jit(jax.vmap(jax.grad(energy), in_axes=1))(batch)
    np.testing.assert_allclose(gradients, np.einsum("ij,jbk->bik", A.T @ A, batch), atol=1e-4)
    np.testing.assert_allclose(jax.hessian(energy)(jnp.ones(23)), A.T @ A, atol=1e-5)


def test_vmap_over_matrices():
    stack = jax.tree.map(lambda *leaves: jnp.stack(leaves), sparse_matrix(A), sparse_matrix(A[::-1]))
    products = jax.vmap(lambda matrix: matrix @ jnp.ones(23))(stack)
    np.testing.assert_allclose(products, [A.sum(axis=1), A[::-1].sum(axis=1)], rtol=1e-5)


def test_nan_reaches_only_neighbours():
    x = np.r_[np.nan, np.ones(22)].astype(np.float32)
    np.testing.assert_array_equal(np.isnan(sparse_matrix(A) @ x), A[:, 0] != 0)


def test_wrong_shape_is_refused():
    with pytest.raises(ValueError, match="cannot multiply"):
        sparse_matrix(A) @ np.ones(22)


def test_large_products_from_several_threads():
    large = random_array((20_000, 20_000), density=5e-4, rng=1, format="csr")
    matrix, xs = sparse_matrix(large), rng.normal(size=(12, 20_000, 16)).astype(np.float32)
    multiply = jax.jit(lambda matrix, x: (matrix @ x, column_dots(x, x)))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: jax.device_get(multiply(matrix, x)), xs))
    for x, (product, dots) in zip(xs, results, strict=True):
        np.testing.assert_allclose(product, large @ x, atol=1e-5)
        np.testing.assert_allclose(dots, np.square(x, dtype=float).sum(axis=0), rtol=1e-5)


@given(size=st.integers(4097, 10**9))
def test_buckets_waste_little(size):
    assert size <= bucket(size) <= size * 17 / 16
    assert bucket(bucket(size)) == bucket(size)


def test_a_gradient_is_right_or_refused():
    matrix = sparse_matrix(A[:23], differentiable=False)
    if isinstance(matrix, CsrMatrix):
        with pytest.raises(NotImplementedError, match="no gradient"):
            jax.grad(lambda x: (matrix @ x).sum())(jnp.ones(23))
    else:
        np.testing.assert_allclose(jax.grad(lambda x: (matrix @ x).sum())(jnp.ones(23)), A[:23].sum(axis=0), rtol=1e-5)


def test_solves_and_their_gradients_run_inside_a_users_shard_map():
    graph, x = gmrf.Graph.from_adjacency(W := dense.grid(4)), rng.normal(size=(16, 2)).astype(np.float32)
    mesh, columns = jax.sharding.Mesh(jax.devices()[:1], ["i"]), jax.P(None, "i")
    smooth = jax.shard_map(
        lambda x: gmrf.inference.smooth_features(graph, x, 0.5), mesh=mesh, in_specs=columns, out_specs=columns
    )
    inverse = 0.5 * dense.residual_covariance(W, 0.5)
    np.testing.assert_allclose(
        jax.jit(jax.grad(lambda x: (smooth(x) ** 2).sum() / 2))(x), inverse @ inverse @ x, atol=1e-5
    )
