import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.linalg import block_diag

from gmrf import AttributeModel, Graph, ResidualModel
from gmrf.graph.operators import normalized_adjacency
from gmrf.inference import condition, conditional_mean
from gmrf.inference.hidden import HiddenCells
from gmrf.sampling import sample
from gmrf.synthetic import nearest_neighbours
from tests import dense

H, h, MEAN = dense.random_attributes(3, seed=0)
W = block_diag(dense.random_weights(24, 0.2, seed=1), [[0]], dense.path(3))
MODEL = AttributeModel(Graph.from_adjacency(W), H, h, MEAN)


def with_gaps(size, share=0.6, seed=0):
    rng = np.random.default_rng(seed)
    return np.where(rng.random((size, 3)) < share, np.nan, rng.normal(size=(size, 3)))


def dense_posterior(W, values):
    covariance = np.linalg.inv(dense.attribute_precision(W, H, h))
    mean, covariance = dense.kriging(covariance, (values - MEAN).ravel())
    return MEAN + mean.reshape(-1, 3), covariance


@pytest.fixture
def by_iteration(monkeypatch):
    monkeypatch.setattr(HiddenCells, "favours_factor", lambda *_: False)


@given(st.sampled_from(list(dense.AWKWARD_GRAPHS.values())), st.floats(0, 1), st.integers(0, 1000))
def test_mean_and_std_match_dense_on_random_masks(W, share, seed):
    values = with_gaps(len(W), share, seed)
    posterior = condition(AttributeModel(Graph.from_adjacency(W), H, h, MEAN), values)
    mean, covariance = dense_posterior(W, values)
    np.testing.assert_allclose(posterior.mean, mean, atol=1e-9)
    np.testing.assert_allclose(posterior.std().ravel() ** 2, covariance.diagonal(), atol=1e-9)


def test_the_iterative_mean_matches_dense(by_iteration, route):
    values = with_gaps(len(W))
    model = AttributeModel(Graph.from_adjacency(W), H, h, MEAN)
    np.testing.assert_allclose(condition(model, values).mean, dense_posterior(W, values)[0], atol=1e-8)


def test_estimated_std_has_the_error_that_it_states():
    values = with_gaps(len(W))
    hidden, posterior = np.isnan(values), condition(MODEL, values)
    exact = np.sqrt(dense_posterior(W, values)[1].diagonal()[hidden.ravel()])
    runs = [posterior.std("stochastic", return_error=True, rtol=0.02, seed=seed) for seed in range(6)]
    std, error = np.array(runs).swapaxes(0, 1)[..., hidden]
    assert (error <= 0.02 * std).all()
    assert 0.75 < np.sqrt(np.sum((std - exact) ** 2) / np.sum(error**2)) < 1.25


@pytest.mark.parametrize("method", ["cholesky", "lanczos"])
def test_joint_draws_match_dense(method):
    values = with_gaps(len(W))
    hidden, (mean, covariance) = np.isnan(values), dense_posterior(W, values)
    draws = condition(MODEL, values).sample(0, 2001, method)
    assert (draws[:, ~hidden] == values[~hidden]).all()
    root = np.linalg.cholesky(covariance[hidden.ravel()][:, hidden.ravel()])
    white = np.linalg.solve(root, (draws - mean)[:, hidden].T)
    assert np.abs(white @ white.T / 2001 - np.eye(len(white))).max() < 4.5 * np.sqrt(2 / 2001)
    assert abs(np.mean(white**2) - 1) < 3.5 * np.sqrt(2 / white.size)


def test_a_large_reordered_graph_agrees_with_its_factor():
    model = AttributeModel(nearest_neighbours(25_000), H, h, MEAN)
    values = sample(model)
    values[:12_000, 1:] = np.nan
    hidden = condition(model, values).hidden
    rhs = np.random.default_rng(0).normal(size=(24_000, 1))
    with jax.enable_x64():
        np.testing.assert_allclose(hidden.iterative.spread(rhs), hidden.factored.spread(rhs), atol=1e-8)


def test_known_variances():
    path = condition(ResidualModel(Graph.from_adjacency(dense.path(3)), 0.5), [-2, np.nan, np.nan])
    np.testing.assert_allclose(path.mean, [-2, -0.8081, -0.2857], atol=1e-4)
    np.testing.assert_allclose(path.std() ** 2, [0, 1.1429, 1.1429], atol=1e-4)
    star = condition(ResidualModel(Graph.from_adjacency(dense.star(3)), 0.5), np.full(4, np.nan))
    np.testing.assert_allclose(star.std() ** 2, [1.3333, 1.1111, 1.1111, 1.1111], atol=1e-4)


def test_a_component_with_no_label_keeps_its_prior():
    values = with_gaps(len(W))
    values[24:] = np.nan
    posterior = condition(MODEL, values)
    np.testing.assert_allclose(posterior.mean[24:], np.tile(MEAN, (4, 1)))
    np.testing.assert_allclose(posterior.std()[24] ** 2, np.linalg.inv(H).diagonal())


def test_units_do_not_matter(by_iteration):
    units, values = np.array([1e-12, 1, 1e12]), with_gaps(len(W))
    model = AttributeModel(MODEL.graph, H / np.outer(units, units), h / units**2, MEAN * units)
    np.testing.assert_allclose(condition(model, values * units).mean / units, dense_posterior(W, values)[0], atol=1e-8)


def test_tables_are_matched_by_id_and_by_column():
    graph = Graph.from_adjacency(W, [f"n{i}" for i in range(len(W))])
    model = AttributeModel(graph, H, h, MEAN, ("a", "b", "c"))
    table = pd.DataFrame(with_gaps(len(W)), graph.nodes, model.columns).assign(b=np.nan)
    mean = condition(model, table[["c", "a"]].iloc[::-1]).mean
    pd.testing.assert_frame_equal(
        mean, pd.DataFrame(dense_posterior(W, table.to_numpy())[0], graph.nodes, table.columns)
    )
    np.testing.assert_allclose(conditional_mean(model, table[["b", "a"]], table.c), mean.c)
    with pytest.raises(ValueError, match="no columns"):
        condition(model, table.assign(d=1))
    with pytest.raises(ValueError, match="3 attributes"):
        condition(model, np.ones((len(W), 2)))


@pytest.mark.parametrize("sees_X", [False, True])
@pytest.mark.parametrize("sees_y", [False, True])
def test_each_case_is_general_conditioning(weights, sees_X, sees_y):
    values = with_gaps(len(weights), share=0)
    values[1::2, 2] = np.nan
    values[:, ~np.array([sees_X, sees_X, sees_y])] = np.nan
    model = AttributeModel(Graph.from_adjacency(weights), H, h, MEAN)
    mean = conditional_mean(model, values[:, :2] if sees_X else None, values[:, 2] if sees_y else None)
    np.testing.assert_allclose(mean, dense_posterior(weights, values)[0][:, 2], atol=1e-8)
    np.testing.assert_allclose(mean, condition(model, values).mean[:, 2], atol=1e-8)


def test_case_1_is_linear_regression():
    model, X = AttributeModel(Graph.from_adjacency(np.zeros((6, 6))), H, h), with_gaps(6, share=0)[:, :2]
    covariance = np.linalg.inv(H)
    np.testing.assert_allclose(conditional_mean(model, X), X @ np.linalg.solve(covariance[:2, :2], covariance[:2, 2]))


def test_the_classic_iterations_converge_to_cases_2_to_4():
    def iterate(update):
        values = np.zeros(len(W))
        for _ in range(1000):
            values = update(values)
        return values

    S = dense.normalized(W) + np.diag(W.sum(axis=1) == 0)  # an isolated node is its own neighbour
    X, y = with_gaps(len(W), share=0)[:, :2], with_gaps(len(W), seed=1)[:, 2]
    model = AttributeModel(MODEL.graph, H, h)
    alone, alpha = AttributeModel(MODEL.graph, H[2, 2], h[2]), model.alpha

    def propagate(labels):
        return iterate(lambda f: np.where(np.isnan(labels), alpha * S @ f, labels))

    smoothed = iterate(lambda f: (1 - alpha) * X @ model.b + alpha * S @ f)
    np.testing.assert_allclose(conditional_mean(alone, y=y), propagate(y), atol=1e-8)
    np.testing.assert_allclose(condition(alone, y).mean, propagate(y), atol=1e-8)
    np.testing.assert_allclose(conditional_mean(model, X), smoothed, atol=1e-8)
    np.testing.assert_allclose(conditional_mean(model, X, y), smoothed + propagate(y - smoothed), atol=1e-8)


def test_exact_stds_on_a_map_that_is_reordered_for_the_cache():
    rng, (H, h, _) = np.random.default_rng(0), dense.random_attributes(2, seed=0)
    points = rng.random((20_000, 2))
    graph, hidden = Graph.from_coordinates(points, 6), (points[:, :1] < 0.03) & (rng.random((20_000, 2)) < 0.7)
    N = sparse.eye_array(20_000) - normalized_adjacency(graph).to_scipy()
    precision = sparse.csr_array(sparse.kron(sparse.eye_array(20_000), H) + sparse.kron(N, np.diag(h)))
    expected = np.linalg.inv(precision[hidden.ravel()][:, hidden.ravel()].toarray()).diagonal() ** 0.5
    std = condition(AttributeModel(graph, H, h), np.where(hidden, np.nan, 0)).std("exact")
    np.testing.assert_allclose(std[hidden], expected, rtol=1e-9)
