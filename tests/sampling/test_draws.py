import numpy as np
import pytest
from scipy import stats
from scipy.linalg import block_diag
from scipy.sparse import csc_array, diags_array, eye_array
from scipy.sparse.linalg import splu

from gmrf import AttributeModel, Graph, ResidualModel
from gmrf.graph.operators import normalized_adjacency
from gmrf.sampling import sample
from gmrf.sampling.draws import chosen_sampler
from gmrf.synthetic import barabasi_albert, grid, nearest_neighbours
from tests import dense

methods = pytest.mark.parametrize("method", ["cholesky", "lanczos"])
W = block_diag(dense.random_weights(60, 0.08, seed=1), [[0]], dense.star(5), dense.path(3))
GRAPH = Graph.from_adjacency(W)
H, h, MEAN = dense.random_attributes(3, seed=0)


def least_p_value(draws, precision):
    """Over tests that the whitened draws have the law, the variance and the covariance of standard normals."""
    white = draws.reshape(len(draws), -1) @ np.linalg.cholesky(precision)
    pairs = (white.T @ white)[np.triu_indices(len(precision), 1)] / np.sqrt(len(white))
    scores = [(np.sum(z**2) - z.size) / np.sqrt(2 * z.size) for z in (white, pairs)]
    return min(stats.kstest(white.ravel(), "norm").pvalue, *(2 * stats.norm.sf(np.abs(scores))))


@methods
@pytest.mark.parametrize("error", [1, 0.95, 1.05])
def test_whitened_draws_are_standard_normal_unless_h_is_wrong(method, error):
    draws = sample(AttributeModel(GRAPH, H, error * h, MEAN), 0, 1000, method)
    p = least_p_value(draws - MEAN, dense.attribute_precision(W, H, h))
    assert p > 0.003 if error == 1 else p < 1e-8


@methods
@pytest.mark.parametrize("alpha", [-0.95, 0.0, 0.999])
def test_residual_draws_have_their_precision(method, alpha):
    draws = sample(ResidualModel(GRAPH, alpha, 3), 1, 1000, method)
    assert draws.shape == (1000, len(W))
    assert least_p_value(draws, 3 * (np.eye(len(W)) - alpha * dense.normalized(W))) > 0.003


@methods
def test_edge_types_of_opposite_signs(method, route):
    pairs = GRAPH.edges()
    graph = Graph.from_edges(pairs, W[tuple(pairs.T)], np.arange(len(pairs)) % 2, range(len(W)))
    first, second = (dense.normalized(W, part.toarray()) for part in graph.adjacency_by_type.values())
    draws = sample(ResidualModel(graph, {0: 0.9, 1: -0.6}), 2, 1000, method)
    assert least_p_value(draws, np.eye(len(W)) - 0.9 * first + 0.6 * second) > 0.003


@methods
def test_awkward_graphs(weights, method):
    draws = sample(AttributeModel(Graph.from_adjacency(weights), H, h), 3, 320, method)
    assert least_p_value(draws, dense.attribute_precision(weights, H, h)) > 0.001


@pytest.mark.parametrize("tolerance", [0.5, 0.01])
def test_the_stated_error_holds(tolerance):
    model = AttributeModel(grid(15), H, 300 * h)
    rough, fine = (sample(model, method="lanczos", tolerance=t).ravel() for t in (tolerance, 1e-7))
    error = np.sqrt((rough - fine) @ dense.attribute_precision(dense.grid(15), H, 300 * h) @ (rough - fine))
    assert 0 < error < tolerance


def test_draws_follow_the_rows_when_the_device_has_another_order():
    graph = nearest_neighbours(25_000)
    assert normalized_adjacency(graph).order is not None
    scale = diags_array(graph.degrees**-0.5)
    draw = sample(ResidualModel(graph, 0.95), method="lanczos")
    energy = draw @ (eye_array(25_000) - 0.95 * scale @ graph.adjacency @ scale) @ draw
    assert abs(energy - 25_000) < 4 * np.sqrt(2 * 25_000)


@methods
def test_a_seed_fixes_the_draw(method):
    first, again, other = (sample(AttributeModel(GRAPH, H, h), seed, method=method) for seed in (5, 5, 6))
    assert first.shape == (len(W), 3)
    assert np.array_equal(first, again) and not np.allclose(first, other)


def test_auto_factors_only_where_that_is_cheap():
    alphas = np.full((1, 3), 0.999)
    assert chosen_sampler(grid(40), alphas, 200) == "cholesky"
    assert chosen_sampler(barabasi_albert(20_000), alphas, 1) == "lanczos"
    with pytest.raises(ValueError, match="minutes"):
        sample(ResidualModel(barabasi_albert(100_000), 0.5), method="cholesky")


@pytest.mark.parametrize("options", [{"method": "qr"}, {"num_samples": 0}, {"tolerance": 0}])
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        sample(ResidualModel(GRAPH, 0.5), **options)


def test_a_seed_gives_the_draw_of_superlu_s_own_factor():
    """So benchmarks that were made from a seed by any release are made again."""
    W = dense.random_weights(60, 0.08, seed=0)
    precision = np.eye(60) - 0.9 * dense.normalized(W)
    order = np.argsort(splu(csc_array(precision), "MMD_AT_PLUS_A", options={"SymmetricMode": True}).perm_c)
    root, noise = np.linalg.cholesky(precision[np.ix_(order, order)]), np.random.default_rng(3).standard_normal(60)
    draw = sample(ResidualModel(Graph.from_adjacency(W), 0.9), seed=3)
    np.testing.assert_allclose(draw[order], np.linalg.solve(root.T, noise), atol=1e-10)
