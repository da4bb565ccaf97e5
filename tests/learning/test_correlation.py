from functools import cache, partial

import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize

from gmrf import Graph
from gmrf.graph.operators import normalized_adjacency
from gmrf.latent.curve.slopes import Slopes
from gmrf.learning import fit_correlation
from gmrf.learning.profile import MAX_MONTE_CARLO_ERROR
from tests import dense

GRAPHS = {"grid": dense.grid(24), "random": dense.random_weights(576, 0.008, seed=0)}


@cache
def eigenpairs(name):
    return np.linalg.eigh(dense.normalized(GRAPHS[name]))


def planted(name, alpha, share, seed=0):
    (values, vectors), rng = eigenpairs(name), np.random.default_rng(seed)
    draw = vectors @ (rng.normal(size=len(values)) / np.sqrt(4 * (1 - alpha * values)))
    return np.where(rng.random(len(values)) < share, draw, np.nan)


@pytest.mark.parametrize("share", [0.08, 0.3, 1])
@pytest.mark.parametrize("alpha", [-0.9, 0, 0.5, 0.99])
@pytest.mark.parametrize("name", GRAPHS)
def test_stochastic_fit_is_close_to_the_exact_maximum(name, alpha, share):
    graph, residuals = Graph.from_adjacency(GRAPHS[name]), planted(name, alpha, share)
    exact, fit = (fit_correlation(graph, residuals, method) for method in ("exact", "stochastic"))
    reached = dense.log_density(dense.residual_covariance(GRAPHS[name], fit.alpha, fit.beta), residuals)
    assert exact.log_likelihood - 0.5 < reached < exact.log_likelihood + 1e-6
    assert abs(fit.log_likelihood - reached) < 4 * fit.log_likelihood_monte_carlo_error + 0.25
    assert fit.alpha_monte_carlo_error < 0.3 * fit.alpha_se


@pytest.mark.parametrize("alpha", [-0.9, 0.99])
def test_few_labels_are_probed_at_random_once_they_are_too_many_to_probe_in_turn(alpha):
    W, rng = dense.path(1800), np.random.default_rng(0)
    graph = Graph.from_adjacency(W)
    draw = np.linalg.solve(np.linalg.cholesky(np.eye(1800) - alpha * dense.normalized(W)).T, rng.normal(size=1800))
    residuals = np.where(rng.random(1800) < 0.1, draw, np.nan)
    exact, fit = (fit_correlation(graph, residuals, method) for method in ("exact", "stochastic"))
    assert fit.num_probes > 0
    assert exact.log_likelihood - exact.profile(fit.alpha) < 0.1
    fall_at_ends = exact.log_likelihood - exact.profile(fit.alpha_interval)
    np.testing.assert_allclose(fall_at_ends, 1.92, atol=2 * MAX_MONTE_CARLO_ERROR)


@pytest.mark.parametrize("W", [dense.grid(8), dense.path(1300)], ids=["by eigenvalues", "by factors"])
def test_exact_fit_against_the_dense_density(W):
    rng = np.random.default_rng(1)
    residuals = np.linalg.cholesky(dense.residual_covariance(W, 0.7, 3)) @ rng.normal(size=len(W))
    residuals[rng.random(len(W)) < 0.3] = np.nan
    seen = ~np.isnan(residuals)

    def profile(alpha):
        covariance = dense.residual_covariance(W, alpha)
        variance = residuals[seen] @ np.linalg.solve(covariance[seen][:, seen], residuals[seen]) / seen.sum()
        return dense.log_density(variance * covariance, residuals), 1 / variance

    fit = fit_correlation(Graph.from_adjacency(W), residuals, "exact")
    below, above = (profile(fit.alpha + step)[0] for step in (-1e-3, 1e-3))
    assert (fit.log_likelihood, fit.beta) == pytest.approx(profile(fit.alpha), abs=1e-8)
    assert max(below, above) < fit.log_likelihood
    assert fit.alpha_se == pytest.approx(1e-3 / np.sqrt(2 * fit.log_likelihood - below - above), rel=1e-3)
    assert fit.likelihood_ratio == pytest.approx(2 * (fit.log_likelihood - profile(0)[0]), abs=1e-7)
    assert fit.log_likelihood - profile(fit.alpha_interval[0])[0] == pytest.approx(1.9207, abs=5e-3)
    assert fit.profile(-0.3) == pytest.approx(profile(-0.3)[0], abs=1e-7)


@pytest.mark.parametrize("method", ["exact", "stochastic"])
def test_awkward_graphs(weights, method):
    residuals = np.random.default_rng(0).normal(size=len(weights))
    residuals[1] = np.nan
    fit = fit_correlation(Graph.from_adjacency(weights), residuals, method)
    reached = dense.log_density(dense.residual_covariance(weights, fit.alpha, fit.beta), residuals)
    assert abs(fit.log_likelihood - reached) < 4 * fit.log_likelihood_monte_carlo_error + 1e-4


def test_it_says_when_alpha_is_not_identified():
    fit = fit_correlation(Graph.from_adjacency(np.zeros((5, 5))), [1, -2, 3, np.nan, 0.5])
    assert (fit.alpha, fit.alpha_se, fit.alpha_interval, fit.p_value) == (0, np.inf, (-1, 1), 1)
    assert not fit.identified
    assert "do not identify alpha" in str(fit)


def test_labels_on_one_side_of_a_bipartite_graph_leave_two_peaks():
    residuals = planted("grid", 0.95, 1)
    residuals[np.add(*np.divmod(np.arange(576), 24)) % 2 == 1] = np.nan
    fit = fit_correlation(Graph.from_adjacency(GRAPHS["grid"]), residuals)
    assert abs(fit.alpha) > 0.85
    assert "peaks of similar height" in fit.notes[-1]


@pytest.mark.parametrize("method", ["exact", "stochastic"])
def test_columns_share_alpha_and_keep_their_own_scale_and_labels(method):
    W = GRAPHS["grid"]
    columns = np.column_stack([planted("grid", 0.8, share, seed) for seed, share in enumerate([1, 0.5, 1])])
    columns *= [1, 1e12, 1e-12]
    graph = Graph.from_adjacency(W)
    fit = fit_correlation(graph, columns, method)
    covariance = dense.residual_covariance(W, fit.alpha)
    reached = sum(dense.log_density(covariance / beta, r) for beta, r in zip(fit.beta, columns.T, strict=True))
    assert abs(fit.alpha - 0.8) < 3 * fit.alpha_se < 3 * fit_correlation(graph, columns[:, 0], method).alpha_se
    assert abs(fit.log_likelihood - reached) < 4 * fit.log_likelihood_monte_carlo_error + 1e-6
    np.testing.assert_allclose(fit.beta, [4, 4e-24, 4e24], rtol=0.25)


@pytest.mark.parametrize("method", ["exact", "stochastic"])
def test_one_alpha_for_each_edge_type(method):
    across, down = np.kron(np.eye(16), dense.path(16)), np.kron(dense.path(16), np.eye(16))
    pairs = [np.argwhere(np.triu(part)) for part in (across, down)]
    graph = Graph.from_edges(np.vstack(pairs), types=["across"] * 240 + ["down"] * 240)

    def covariance(first, second, beta):
        return np.linalg.inv(np.eye(256) - dense.normalized(across + down, first * across + second * down)) / beta

    residuals = np.linalg.cholesky(covariance(0.8, -0.6, 2)) @ np.random.default_rng(2).normal(size=256)
    residuals[::5] = np.nan
    bounds = [(-0.9999, 0.9999)] * 2 + [(0.1, 10)]

    def loss(p):
        return -dense.log_density(covariance(*p), residuals)

    best = minimize(loss, [0.8, -0.6, 2], bounds=bounds)

    fit = fit_correlation(graph, residuals, method)
    reached = dense.log_density(covariance(fit.alpha["across"], fit.alpha["down"], fit.beta), residuals)
    assert reached > -best.fun - (1e-3 if method == "exact" else 0.2)
    for kind, truth in {"across": 0.8, "down": -0.6}.items():
        assert fit.alpha_interval[kind][0] < truth < fit.alpha_interval[kind][1]
    slope = partial(approx_fprime, f=loss, epsilon=1e-4)
    errors = np.sqrt(np.linalg.inv(approx_fprime(best.x, slope, 1e-4)).diagonal())
    np.testing.assert_allclose(list(fit.alpha_se.values()), errors[:2], rtol=0.1)


def typed_grid(side, seed):
    """Three types at random, some pairs with two of them; and the dense Sₜ."""
    pairs, rng = np.argwhere(np.triu(dense.grid(side))), np.random.default_rng(seed)
    types = rng.integers(3, size=len(pairs))
    graph = Graph.from_edges(np.r_[pairs, pairs[:40]], types=np.r_[types, (types[:40] + 1) % 3], nodes=range(side**2))
    parts = [graph.adjacency_by_type[kind].toarray() for kind in graph.edge_types]
    return graph, np.array([dense.normalized(sum(parts), part) for part in parts])


@pytest.mark.parametrize("share", [0.1, 0.5, 1])
def test_slopes_and_curvature_in_each_type_are_those_of_the_dense_likelihood(share):
    (graph, S), rng, alphas = typed_grid(12, seed=0), np.random.default_rng(0), np.array([0.95, -0.4, 0.7])
    seen = rng.random(144) < share
    known = rng.normal(size=(144, 2)) * seen[:, None]

    def profile(alphas):
        block = np.linalg.inv(np.eye(144) - np.tensordot(alphas, S, 1))[np.ix_(seen, seen)]
        forms = (known[seen] * np.linalg.solve(block, known[seen])).sum(axis=0)
        return -np.linalg.slogdet(block)[1] - seen.sum() * np.log(forms).sum() / 2

    slope = partial(approx_fprime, f=profile, epsilon=1e-5)
    hessian, slopes = approx_fprime(alphas, slope, 1e-4), Slopes(normalized_adjacency(graph), seen, known, 0, 32)
    estimates = slopes.slopes(alphas, probes=256)
    errors = estimates.std(axis=0) / 16
    assert (np.abs(estimates.mean(axis=0) - slope(alphas)) < 4 * errors).all()
    assert (errors < 0.1 * np.abs(hessian.diagonal()) ** 0.5).all()
    np.testing.assert_allclose(slopes.curvature(), hessian, atol=0.15 * np.abs(hessian).max())


@pytest.mark.parametrize(
    ("alphas", "share", "seed"), [([0.9999] * 3, 0.3, 0), ([-0.99, 0.99, 0], 0.6, 1), ([0.9] * 3, 0.03, 2)]
)
def test_newtons_search_reaches_the_exact_peak_on_the_boundary_and_with_few_labels(alphas, share, seed):
    (graph, S), rng = typed_grid(14, seed), np.random.default_rng(seed)

    def covariance(alphas):
        return np.linalg.inv(np.eye(196) - np.tensordot(list(alphas), S, 1))

    residuals = np.where(rng.random(196) < share, np.linalg.cholesky(covariance(alphas)) @ rng.normal(size=196), np.nan)
    exact, fit = (fit_correlation(graph, residuals, method) for method in ("exact", "stochastic"))
    assert dense.log_density(covariance(fit.alpha.values()) / fit.beta, residuals) > exact.log_likelihood - 0.2


@pytest.mark.parametrize("method", ["exact", "stochastic"])
def test_an_alpha_on_the_boundary_leaves_the_other_types_their_intervals(method):
    graph, S = typed_grid(14, seed=0)
    root = np.linalg.cholesky(np.linalg.inv(np.eye(196) - np.tensordot([1.15, 0, -0.5], S, 1)))
    fit = fit_correlation(graph, root @ np.random.default_rng(0).normal(size=(196, 8)), method)
    assert max(fit.alpha.values()) > 0.999
    assert max(fit.alpha_se.values()) < 0.2


def test_the_same_seed_gives_the_same_fit():
    graph, residuals = Graph.from_adjacency(GRAPHS["grid"]), planted("grid", 0.9, 0.3)
    first, again, other = (fit_correlation(graph, residuals, "stochastic", seed=seed).alpha for seed in (0, 0, 1))
    assert first == again != other


@pytest.mark.parametrize(
    ("residuals", "method", "message"),
    [([1, np.nan, np.nan], "auto", "needs 2"), ([0, 0, np.nan], "auto", "all zero"), ([1, 2, 3], "x", "one of")],
)
def test_bad_input_names_its_cause(residuals, method, message):
    with pytest.raises(ValueError, match=message):
        fit_correlation(Graph.from_adjacency(dense.path(3)), residuals, method)
