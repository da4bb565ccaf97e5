import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import diags_array, eye_array
from scipy.sparse.linalg import spsolve

from gmrf import Graph
from gmrf.inference import label_propagation, residual_propagation, smooth_features
from gmrf.linalg.solver import ConvergenceError
from tests import dense

P3 = Graph.from_edges([(0, 1), (1, 2)])
W = dense.AWKWARD_GRAPHS["weighted"]


def values_and_labels(size):
    values = np.random.default_rng(0).normal(size=(size, 2))
    return values, np.where(np.arange(size)[:, None] % 3 == 0, values[::-1], np.nan)


def kriged(W, labels, alpha):
    return np.column_stack([dense.kriging(dense.residual_covariance(W, alpha), y)[0] for y in labels.T])


@pytest.mark.parametrize("alpha", [-0.95, 0.0, 0.5, 0.999])
def test_formulas_match_dense_numpy(weights, alpha, route):
    graph, (base, y) = Graph.from_adjacency(weights), values_and_labels(len(weights))
    M = np.eye(len(weights)) + alpha / (1 - alpha) * dense.laplacian(weights)
    for actual, expected in [
        (label_propagation(graph, y, alpha), kriged(weights, y, alpha)),
        (residual_propagation(graph, base, y, alpha), base + kriged(weights, y - base, alpha)),
        (smooth_features(graph, base, alpha), np.linalg.solve(M, base)),
    ]:
        np.testing.assert_allclose(actual, expected, atol=1e-8, rtol=0)


@pytest.mark.parametrize(
    ("alpha", "expected"), [(0.5, [-2, -0.8081, -0.2857]), (-0.5, [1, -0.4041, 0.1429]), (0.9, [1, 1.0696, 0.6807])]
)
def test_path_of_three(alpha, expected):
    np.testing.assert_allclose(label_propagation(P3, [expected[0], np.nan, np.nan], alpha), expected, atol=5e-5)


def test_columns_may_have_their_own_labels_or_none_or_all():
    y = np.random.default_rng(1).normal(size=(30, 4))
    y[::2, 0] = y[5:, 1] = y[:, 2] = np.nan
    np.testing.assert_allclose(label_propagation(Graph.from_adjacency(W), y, 0.8), kriged(W, y, 0.8), atol=1e-8)


def test_edge_types_have_their_own_alpha():
    graph = Graph.from_edges([(0, 1), (1, 2), (2, 3), (0, 2)], types=["a", "b", "a", "b"])
    a, b = (part.toarray() for part in graph.adjacency_by_type.values())
    covariance = np.linalg.inv(np.eye(4) - dense.normalized(a + b, 0.9 * a - 0.6 * b))
    y = np.array([1.0, np.nan, np.nan, np.nan])
    np.testing.assert_allclose(label_propagation(graph, y, {"b": -0.6, "a": 0.9}), dense.kriging(covariance, y)[0])


def test_a_large_shuffled_graph_is_reordered_and_cut_without_changing_the_answer():
    rng, size = np.random.default_rng(0), 40_000
    ids = rng.permutation(size)
    graph = Graph.from_edges(np.c_[ids[:-1], ids[1:]], weights=rng.uniform(1, 2, size - 1))
    scale = diags_array(graph.degrees**-0.5)
    precision = (eye_array(size) - 0.9 * scale @ graph.adjacency @ scale).tocsr()
    x, hidden = rng.normal(size=size), rng.random(size) < 0.7
    y, expected = np.where(hidden, np.nan, x), x.copy()
    expected[hidden] = spsolve(precision[hidden][:, hidden], -precision[hidden][:, ~hidden] @ x[~hidden])

    np.testing.assert_allclose(label_propagation(graph, y, 0.9), expected, atol=1e-8)
    np.testing.assert_allclose(jax.jit(label_propagation)(graph, y, 0.9), expected, atol=1e-4)
    np.testing.assert_allclose(smooth_features(graph, x, 0.9), spsolve(precision, 0.1 * x), atol=1e-8)


def test_wide_features_are_smoothed_in_turns():
    X = np.random.default_rng(0).normal(size=(30, 150))
    expected = np.linalg.solve(np.eye(30) + dense.laplacian(W), X)
    np.testing.assert_allclose(smooth_features(Graph.from_adjacency(W), X, 0.5), expected, atol=1e-8)


@pytest.mark.parametrize("x64", [False, True])
def test_gradients_match_finite_differences_of_dense_numpy(x64, route):
    graph, (X, y) = Graph.from_adjacency(W), values_and_labels(30)

    def loss(alpha, X):
        return (residual_propagation(graph, smooth_features(graph, X, alpha), y, alpha) ** 2).sum()

    def dense_loss(alpha, X):
        base = np.linalg.solve(np.eye(30) + alpha / (1 - alpha) * dense.laplacian(W), X)
        return ((base + kriged(W, y - base, alpha)) ** 2).sum()

    alphas, step = np.array([-0.6, 0.0, 0.8]), 1e-5
    with jax.enable_x64(x64):
        by_alpha, by_x = jax.jit(jax.vmap(jax.grad(loss, (0, 1)), (0, None)))(alphas, X)
    for alpha, slope, gradient in zip(alphas, np.asarray(by_alpha), np.asarray(by_x), strict=True):
        tolerance = {"rel": 1e-7, "abs": 1e-7} if x64 else {"rel": 1e-4, "abs": 1e-4}
        along_alpha = dense_loss(alpha + step, X) - dense_loss(alpha - step, X)
        along_x = dense_loss(alpha, X * (1 + step)) - dense_loss(alpha, X * (1 - step))
        assert slope == pytest.approx(along_alpha / (2 * step), **tolerance)
        assert np.vdot(gradient, X) == pytest.approx(along_x / (2 * step), **tolerance)


def test_gradient_in_the_labels():
    gradient = jax.grad(lambda y: label_propagation(P3, y, 0.5)[2])(jnp.array([-2, jnp.nan, jnp.nan]))
    np.testing.assert_allclose(gradient, [1 / 7, 0, 0], atol=1e-6)


def test_a_missed_tolerance_raises_with_advice():
    graph, x = Graph.from_adjacency(dense.path(200)), np.linspace(1, 2, 200)
    with pytest.raises(ConvergenceError, match=r"after 5 steps.*raise rtol or max_steps"):
        smooth_features(graph, x, 0.9999, max_steps=5)
    with pytest.raises(Exception, match="use float64"):
        jax.jit(lambda x: smooth_features(graph, x, 0.9999, rtol=1e-6))(x).block_until_ready()


def test_precision_and_inputs_are_left_as_they_were():
    y = np.array([1 + 1e-12, np.nan, np.nan])
    jax.jit(lambda x: x + y)(1.0)  # closing over y must not make later calls on it float32
    inside = []
    jax.jit(lambda x: inside.append(label_propagation(Graph.from_edges([(0, 1), (1, 2)]), y, 0.5)) or x)(1.0)
    for result in (label_propagation(P3, y, 0.5), inside[0]):
        assert isinstance(result, np.ndarray)
        assert result[2] == pytest.approx(y[0] / 7, rel=1e-10)
    assert not jax.config.jax_enable_x64
    np.testing.assert_array_equal(y, [1 + 1e-12, np.nan, np.nan])


def test_new_labels_alphas_and_small_graphs_compile_nothing(compilations):
    jax.jit(lambda x: x + 17)(1.0)
    assert compilations
    label_propagation(P3, [1, np.nan, np.nan], 0.5)
    compilations.clear()
    for size in range(10, 200, 20):
        label_propagation(Graph.from_adjacency(dense.path(size)), values_and_labels(size)[1][:, 0], size / 200)
    assert not compilations


def test_pandas_is_joined_by_id():
    graph = Graph.from_edges([("a", "b"), ("b", "c")])
    result = label_propagation(graph, pd.Series({"c": np.nan, "a": -2.0}, name="y"), 0.5)
    assert result.name == "y"
    assert result.to_dict() == pytest.approx({"a": -2, "b": -0.8081, "c": -0.2857}, abs=5e-5)


@pytest.mark.parametrize(
    ("y", "alpha", "message"),
    [
        ([1, 2, 3], 1.0, "between -1 and 1"),
        ([1, 2, 3], np.nan, "between -1 and 1"),
        ([1, np.inf, 3], 0.5, "infinite at row 1"),
        ([1, 2], 0.5, "one row for each"),
        (["a", "b", "c"], 0.5, "must hold numbers"),
    ],
)
def test_bad_input_names_its_cause(y, alpha, message):
    with pytest.raises(ValueError, match=message):
        label_propagation(P3, y, alpha)
