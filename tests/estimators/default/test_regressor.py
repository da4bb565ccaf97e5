import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.linalg import block_diag
from sklearn.base import clone
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from threadpoolctl import threadpool_info, threadpool_limits

import gmrf
from gmrf import Graph, GraphRegressor
from gmrf.estimators.default.warp import Logarithm
from gmrf.linalg.blas_threads import one_blas_thread
from tests import dense

ROUTES = ["exact", "matrix-free"]


def score(predicted, truth, y):
    return r2_score(truth[np.isnan(y)], predicted[np.isnan(y)])


@pytest.fixture(scope="module")
def case(draw):
    graph, X, truth, y = draw()
    return graph, X, truth, y, GraphRegressor().fit(graph, X, y)


@pytest.mark.parametrize("method", ROUTES)
@pytest.mark.parametrize("alpha", [0.97, -0.97])
def test_it_nears_the_oracle_and_its_intervals_cover(draw, alpha, method):
    graph, X, truth, y = draw(alpha, side=36)
    fitted, base = GraphRegressor(method=method).fit(graph, X, y), X @ [1, -0.5, 0]
    oracle = base + dense.kriging(dense.residual_covariance(dense.grid(36), alpha), y - base)[0]
    (mean, std), (lower, upper), hidden = (fitted.predict(return_std=True), fitted.predict_interval(), np.isnan(y))

    assert score(mean, truth, y) > score(oracle, truth, y) - 0.02
    assert 0.85 < np.mean(((lower < truth) & (truth < upper))[hidden]) < 0.95
    assert np.std((mean - truth)[hidden] / std[hidden]) == pytest.approx(1, abs=0.12)
    assert fitted.alpha_ == pytest.approx(alpha, abs=0.1)
    np.testing.assert_array_equal([mean[~hidden], lower[~hidden], upper[~hidden]], [y[~hidden]] * 3)
    assert not std[~hidden].any()


def test_it_finds_a_curve_that_linear_terms_miss(draw):
    graph, X, truth, y = draw(curve=2)
    fits = (estimator.fit(graph, X, y).predict() for estimator in (GraphRegressor(), gmrf.ResidualPropagation()))
    assert np.subtract(*(score(predicted, truth, y) for predicted in fits)) > 0.2


def test_skewed_labels_get_lopsided_intervals(draw):
    graph, X, _, y = draw()
    fitted = GraphRegressor().fit(graph, X, np.exp(y / 2))
    (lower, upper), mean, hidden = fitted.predict_interval(level=0.98), fitted.predict(), np.isnan(y)
    assert np.median((upper - mean)[hidden] / (mean - lower)[hidden]) > 1.1


def test_the_summary_recovers_the_model(case):
    graph, X, truth, y, fitted = case
    summary = GraphRegressor().fit(graph, X * [10, 1, 1], 3 * y).summary()
    table, shares = summary["coefficients"], summary["shares of variance"].share
    assert (abs(table.coefficient - [0.3, -1.5, 0]) < 3 * table["standard error"]).all()
    assert table["standard error"].iloc[1] < 0.3
    assert shares.sum() == pytest.approx(1)
    assert shares["features"] > shares["graph"] > shares["neighbours' features"]
    assert summary["held-out R²"] == pytest.approx(score(fitted.predict(), truth, y), abs=0.1)
    assert summary["held-out R²"] > summary["held-out R², features alone"] > summary["held-out R², graph alone"]
    assert summary["alpha, 95% interval"][0] < summary["alpha"] <= summary["alpha, 95% interval"][1]


def test_edge_types_of_opposite_signs():
    rng, eye, path = np.random.default_rng(0), np.eye(20), dense.path(20)
    parts = {"along": np.kron(eye, path), "across": np.kron(path, eye)}
    S = {kind: dense.normalized(dense.grid(20), part) for kind, part in parts.items()}
    covariance = np.linalg.inv(np.eye(400) - 0.99 * S["along"] + 0.99 * S["across"])
    truth = np.linalg.cholesky(covariance) @ rng.normal(size=400)
    y, pairs = (np.where(rng.random(400) < 0.5, truth, np.nan), [np.argwhere(np.triu(part)) for part in parts.values()])
    fitted = GraphRegressor().fit(Graph.from_edges(np.vstack(pairs), types=np.repeat(list(parts), 380)), None, y)
    assert fitted.alpha_["along"] > 0.5 > -0.5 > fitted.alpha_["across"]
    assert score(fitted.predict(), truth, y) > score(dense.kriging(covariance, y)[0], truth, y) - 0.06


@pytest.mark.parametrize("method", ROUTES)
def test_thousands_of_sparse_features_match_ridge(case, method):
    graph, *_, mask, _ = case
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.random((256, 2000)) < 0.5 / np.arange(1, 2001) ** 0.7, dtype=float)
    truth = X @ (rng.normal(size=2000) / np.arange(1, 2001) ** 0.5)
    y, seen = truth + 0 * mask, ~np.isnan(mask)
    ridge = RidgeCV().fit(X[seen].toarray(), y[seen]).predict(X.toarray())
    assert score(GraphRegressor(method=method).fit(graph, X, y).predict(), truth, y) > score(ridge, truth, y) - 0.01


def test_new_labels_need_no_new_fit_or_compilation(case, compilations):
    _, _, truth, y, fitted = case
    more = np.where(np.random.default_rng(1).random(256) < 0.6, truth, y)
    mean, std = fitted.predict(y=more, return_std=True)
    before, wider = fitted.predict(return_std=True)
    assert score(mean, truth, more) > score(before, truth, more)
    assert std[np.isnan(more)].mean() < wider[np.isnan(more)].mean()
    assert not compilations


def test_another_graph_with_and_without_labels(case, draw):
    graph, X, truth, y = draw(side=14, seed=1)
    (blind, wide), (helped, narrow) = (case[-1].predict(graph, X, labels, return_std=True) for labels in (None, y))
    assert score(blind, truth, y) > score(X @ [1, -0.5, 0], truth, y) - 0.05
    assert score(helped, truth, y) > score(blind, truth, y) + 0.02
    assert (narrow < wide).all()


@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1e12, 0), (1, 1e9)])
def test_labels_in_other_units(case, scale, shift):
    graph, X, _, y, fitted = case
    mean, std = GraphRegressor().fit(graph, X, scale * y + shift).predict(return_std=True)
    np.testing.assert_allclose([(mean - shift) / scale, std / scale], fitted.predict(return_std=True), atol=1e-5)


def test_node_order_and_the_scale_of_weights_do_not_matter(case):
    _, X, _, y, fitted = case
    order = np.random.default_rng(0).permutation(256)
    shuffled = GraphRegressor().fit(Graph.from_adjacency(7 * dense.grid(16)[np.ix_(order, order)]), X[order], y[order])
    np.testing.assert_allclose(shuffled.predict(), fitted.predict()[order], atol=1e-6)


@pytest.mark.parametrize("method", ROUTES)
def test_clones_pickles_and_saved_files_repeat_it_exactly(tmp_path, case, method):
    graph, X, _, y, _ = case
    fitted = GraphRegressor(method=method).fit(graph, X, y)
    gmrf.save(fitted, path := tmp_path / "model.gmrf")
    for copy in (clone(fitted).fit(graph, X, y), pickle.loads(pickle.dumps(fitted)), gmrf.load(path)):
        np.testing.assert_array_equal(copy.predict_interval(), fitted.predict_interval())
    assert all(name.endswith("_") for name in vars(fitted).keys() - fitted.get_params().keys())


@pytest.mark.parametrize("method", ROUTES)
@pytest.mark.parametrize("num_labels", [2, 3, None])
def test_awkward_graphs_and_features(weights, method, num_labels):
    x = np.sin(np.arange(len(weights)))
    X, y = np.c_[x, x, np.ones(len(x)), np.where(x > 0.9, np.nan, x**2)], x + np.arange(len(x)) % 2
    y[num_labels or len(y) :] = np.nan
    fitted = GraphRegressor(method=method).fit(Graph.from_adjacency(weights), X, y)
    (mean, std), (lower, upper) = fitted.predict(return_std=True), fitted.predict_interval()
    assert np.isfinite([mean, std, lower, upper]).all()
    assert ((lower <= mean) & (mean <= upper)).all()
    assert np.abs(mean - np.nanmean(y)).max() < 5
    np.testing.assert_array_equal(mean[:num_labels], y[:num_labels])
    assert "held-out R²" in str(fitted.summary())


def test_no_edges_give_linear_regression(case):
    _, X, _, mask, _ = case
    truth = X @ [1, 2, 3] + 4
    predicted = GraphRegressor().fit(Graph.from_adjacency(np.zeros((256, 256))), X, truth + 0 * mask).predict()
    np.testing.assert_allclose(predicted, truth, atol=0.02)


@pytest.mark.parametrize("method", ROUTES)
def test_nodes_out_of_reach_get_the_base_and_a_wide_interval(method):
    graph = Graph.from_adjacency(block_diag(dense.path(200), dense.path(3), [[0]]))
    y = np.r_[np.where(np.arange(200) % 2, 5 + np.sin(np.arange(200) / 5), np.nan), [np.nan] * 4]
    mean, std = GraphRegressor(method=method).fit(graph, None, y).predict(return_std=True)
    np.testing.assert_allclose(mean[200:], 5, atol=0.3)
    assert std[200:].min() > 3 * std[1:199].max()


def test_equal_labels_and_a_single_one():
    star, hub = Graph.from_adjacency(dense.star(40)), np.r_[np.nan, np.full(40, 100.0)]
    assert (GraphRegressor().fit(star, None, hub).predict() == 100).all()
    fitted = GraphRegressor().fit(star, None, np.r_[3.0, np.full(40, np.nan)])
    mean, std = fitted.predict(return_std=True)
    assert (mean == 3).all()
    assert np.isinf(std[1:]).all()
    assert "all equal" in str(fitted.summary())


def test_pandas_in_and_out(case):
    graph, X, _, y, fitted = case
    table = pd.DataFrame(X, columns=list("abc")).assign(y=y).sample(frac=1, random_state=0)
    lower, _ = GraphRegressor().fit(graph, table[list("abc")], table.y).predict_interval(level=0.5)
    assert lower.index.equals(graph.nodes)
    np.testing.assert_allclose(lower, fitted.predict_interval(level=0.5)[0], atol=1e-8)


def test_bad_settings_are_refused(case):
    graph, X, _, y, fitted = case
    with pytest.raises(ValueError, match="level must lie"):
        fitted.predict_interval(level=90)
    with pytest.raises(ValueError, match="method must be one of"):
        GraphRegressor(method="fast").fit(graph, X, y)
    with pytest.raises(ValueError, match="exact route's limit"):
        GraphRegressor(method="exact").fit(gmrf.synthetic.grid(90), None, np.arange(8100.0))


@pytest.mark.parametrize(("method", "sign"), [("exact", 1), ("matrix-free", -1)])
def test_intervals_cover_a_heavy_tail_among_small_and_large_values_alike(draw, method, sign):
    graph, X, truth, y = draw(side=30)
    truth, hidden = sign * np.exp(2.5 * truth), np.isnan(y)
    fitted = GraphRegressor(method=method).fit(graph, X, truth + 0 * y)
    (lower, upper), is_small = fitted.predict_interval(), np.abs(fitted.predict()) < np.median(np.abs(fitted.predict()))
    for part in (is_small, ~is_small):
        assert 0.83 < np.mean(((lower <= truth) & (truth <= upper))[hidden & part]) < 0.97


@pytest.mark.parametrize("seed", range(3))
def test_intervals_cover_twitch_views_as_given(data_folder, seed):
    table = gmrf.read_nodes(data_folder / "twitch_ptbr" / "nodes.csv", columns=["views", "days", "sqrt_degree"])
    graph, views = gmrf.read_graph(data_folder / "twitch_ptbr" / "edges.csv", table.index), table.pop("views")
    hidden = np.random.default_rng(seed).random(len(table)) > 0.3
    lower, upper = GraphRegressor().fit(graph, table, views.mask(hidden)).predict_interval()
    assert 0.85 < views.between(lower, upper)[hidden].mean() < 0.95
    assert lower.min() >= 0


def test_a_heap_of_zeros_is_not_torn_from_the_other_labels():
    rng = np.random.default_rng(0)
    y = np.maximum(rng.standard_t(3, 900) - 1, 0)
    warp = Logarithm.fit((y - y.mean()) / y.std())
    heap, usual, large = warp((np.r_[0, np.quantile(y[y > 0], [0.5, 0.95])] - y.mean()) / y.std())
    assert usual - heap < large - usual


def test_bounds(case):
    graph, X, truth, y, _ = case
    shares = truth.clip(0, 1) + 0 * y
    free, automatic, given = (GraphRegressor(bounds=b).fit(graph, X, shares) for b in (None, "auto", (0, 1)))
    ends = np.array([free.predict(), *free.predict_interval()])
    assert ends.min() < 0 < 1 < ends.max()
    np.testing.assert_allclose([automatic.predict(), *automatic.predict_interval()], ends.clip(0))
    np.testing.assert_allclose([given.predict(), *given.predict_interval()], ends.clip(0, 1))
    assert automatic.predict(y=shares - 5)[np.isnan(y)].min() < 0
    with pytest.raises(ValueError, match="outside the bounds"):
        GraphRegressor(bounds=(None, 0.5)).fit(graph, X, shares)


def test_fits_that_overlap_leave_blas_as_it_was():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        first, second = one_blas_thread(), one_blas_thread()
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None)
        assert threads() == {1}
        second.__exit__(None, None, None)
        assert threads() == {2}


def test_the_routes_agree_on_the_std_of_nodes_far_outside_the_labels(draw):
    graph, X, _, y = draw(side=24, curve=1)
    far = np.flatnonzero(np.isnan(y))[[40, 150, 260]]
    X[far] = [[10, 0, 0], [8, 8, 8], [0, 0, -25]]
    exact, free = (GraphRegressor(method=method).fit(graph, X, y).predict(return_std=True)[1] for method in ROUTES)
    np.testing.assert_allclose(free[far], exact[far], rtol=0.15)
    assert exact[far].max() > 3 * np.median(exact[np.isnan(y)])
