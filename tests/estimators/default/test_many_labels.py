"""The route for many labels, the trees, and the calibration far from any label."""

import numpy as np
import pytest
from scipy import sparse

import gmrf
from gmrf import Graph, GraphRegressor
from gmrf.estimators.data import NodeData
from gmrf.estimators.default import field_route, kriging, model
from gmrf.estimators.default.inputs import Inputs
from gmrf.estimators.default.links import Links
from gmrf.estimators.default.map_field import MapField
from gmrf.linalg.boundary import boundary
from tests import dense

SIDE = 36
ROWS, COLUMNS = np.divmod(np.arange(SIDE**2), SIDE)
GRID, PLACES = Graph.from_adjacency(dense.grid(SIDE)), np.column_stack([ROWS, COLUMNS])


@pytest.fixture(autouse=True)
def few_count_as_many(monkeypatch):
    monkeypatch.setattr(model, "is_affordable", lambda *_: False)
    monkeypatch.setattr(field_route, "MANY_LABELS", 300)


def rmse(predicted, truth, y):
    return np.sqrt(np.mean((predicted - truth)[np.isnan(y)] ** 2))


@pytest.mark.parametrize(("is_factored", "is_smooth"), [(True, False), (True, True), (False, False)])
@boundary
def test_kriging_agrees_with_dense_numpy(weights, monkeypatch, is_factored, is_smooth):
    weights = np.block([[weights, np.zeros((len(weights), 3))], [np.zeros((3, len(weights))), dense.path(3)]])
    size, rng = len(weights), np.random.default_rng(0)
    y, errors = np.where(np.arange(size) % 3, rng.normal(size=size), np.nan), rng.random(size)
    data = NodeData.prepare(Graph.from_adjacency(weights), None, y, "regression").with_errors(errors)
    problem = model.Problem(Inputs.build(data), seen := np.flatnonzero(data.observed), y[seen, None], "auto", 0)
    field = MapField(np.array([0.2, -1, 0.8]), is_smooth)
    monkeypatch.setattr(Inputs, "is_map", is_factored)
    given = kriging.Kriging(problem, field, Links.of(problem.inputs).plain()).given(problem.everything)

    W = weights / weights[weights > 0].mean()
    D = np.diag(np.where(W.any(axis=1), W.sum(axis=1), 1))
    precision = (D - field.alpha * W) @ (np.eye(size) - is_smooth * 0.9999 * np.linalg.solve(D, W))
    K, noise = np.exp(0.4) * np.linalg.inv(precision), field.noise + errors**2 * data.observed
    inverse = np.linalg.inv(K[np.ix_(seen, seen)] + np.diag(noise[seen]))
    np.testing.assert_allclose(given.means(problem.Y), K[:, seen] @ inverse @ problem.Y, atol=1e-4)
    np.testing.assert_allclose(given.weighed(problem.Y), inverse @ problem.Y, atol=1e-3)
    variances = (K - K[:, seen] @ inverse @ K[seen]).diagonal() + noise
    np.testing.assert_allclose(given.variances(), variances, rtol=1e-6 if is_factored else 0.2)


@pytest.mark.parametrize("share", [0.6, 1.0])
def test_labels_with_next_to_no_noise_need_a_factor_of_the_gaps_alone(share):
    graph, rng = gmrf.synthetic.grid(8), np.random.default_rng(0)
    data = NodeData.prepare(graph, None, np.where(rng.random(64) < share, rng.normal(size=64), np.nan), "regression")
    problem = model.Problem(Inputs.build(data), seen := np.flatnonzero(data.observed), data.y[seen, None], "auto", 0)
    shared = kriging.Kriging(problem, MapField(np.array([0.0, -9, 0.8]), True), Links.of(problem.inputs).plain())
    pinned, whole = shared.given(problem.everything), kriging.Given(shared, problem.everything)
    assert isinstance(pinned, kriging.Pinned)
    np.testing.assert_allclose(pinned.means(problem.Y), whole.means(problem.Y), atol=1e-3)
    np.testing.assert_allclose(pinned.weighed(problem.Y), whole.weighed(problem.Y), atol=1e-2)
    np.testing.assert_allclose(pinned.variances(), whole.variances(), rtol=1e-3)


def test_it_learns_ridges_that_run_between_the_ways_of_a_lattice():
    """The true field is smooth along one diagonal, which no edge follows."""
    along, across = (ROWS + COLUMNS) / 25, (ROWS - COLUMNS) / 2.5
    distances = np.hypot(*(np.subtract.outer(axis, axis) for axis in (along, across)))
    covariance, rng = (1 + distances) * np.exp(-distances) + 1e-3 * np.eye(SIDE**2), np.random.default_rng(0)
    truth = np.linalg.cholesky(covariance) @ rng.normal(size=SIDE**2)
    y = np.where((ROWS % 12 < 5) & (COLUMNS % 12 < 5), np.nan, truth)
    found, blind = (GraphRegressor().fit(GRID, X, y) for X in (PLACES, None))
    assert found.route_ == blind.route_ == "sparse factor"
    assert rmse(found.predict(), truth, y) < 1.5 * rmse(dense.kriging(covariance, y)[0], truth, y)
    assert rmse(found.predict(), truth, y) < 0.5 * rmse(blind.predict(), truth, y)


@pytest.mark.parametrize("alpha", [0.97, -0.97])
def test_it_nears_the_oracle_and_reports_the_slopes(draw, alpha):
    graph, X, truth, y = draw(alpha, side=SIDE, share=0.6)
    fitted, base = GraphRegressor().fit(graph, X, y), X @ [1, -0.5, 0]
    oracle = base + dense.kriging(dense.residual_covariance(dense.grid(SIDE), alpha), y - base)[0]
    lower, upper = fitted.predict_interval()
    assert rmse(fitted.predict(), truth, y) < 1.05 * rmse(oracle, truth, y)
    assert 0.85 < np.mean(((lower < truth) & (truth < upper))[np.isnan(y)]) < 0.95
    assert (abs(fitted.coefficients_.coefficient - [1, -0.5, 0]) < 3 * fitted.coefficients_["standard error"]).all()


def test_it_finds_an_interaction(draw):
    graph, X, plain, y = draw(side=SIDE, share=0.6)
    truth = plain + 2 * np.sin(2 * X[:, 0]) * X[:, 1]
    bent, straight = (rmse(GraphRegressor().fit(graph, X, one + 0 * y).predict(), one, y) for one in (truth, plain))
    assert bent < 1.3 * straight


@pytest.fixture(scope="module")
def small_world():
    """Hubs and no features. A node's value bends with its neighbours' degrees, which no Gaussian field can say."""
    rng = np.random.default_rng(0)
    ends = rng.choice(3000, (20_000, 2), p=(chances := np.arange(1, 3001) ** -0.7) / chances.sum())
    W = sparse.csr_array((np.ones(20_000), ends.T), (3000, 3000))
    W = sparse.triu(W + W.T, 1) > 0
    graph = Graph.from_adjacency((W + W.T).astype(float))
    around = graph.adjacency @ np.log1p(graph.degrees) / graph.degrees.clip(1)
    truth = 2.0 * (around > np.median(around)) + 0.3 * rng.normal(size=3000)
    return graph, truth, np.where(rng.random(3000) < 0.5, truth, np.nan)


def test_trees_find_what_the_field_cannot_and_survive_a_file(small_world, tmp_path):
    graph, truth, y = small_world
    fitted = GraphRegressor().fit(graph, None, y)
    assert fitted.summary()["route"] == "sparse iteration, then trees"
    assert rmse(fitted.predict(), truth, y) < 0.45
    assert fitted.scores_["model"] == pytest.approx(fitted.score(truth), abs=0.03)
    gmrf.save(fitted, tmp_path / "model")
    fewer = np.where(np.arange(3000) % 2, y, np.nan)
    np.testing.assert_array_equal(
        gmrf.load(tmp_path / "model").predict_interval(y=fewer), fitted.predict_interval(y=fewer)
    )


def test_trees_stay_out_of_pure_noise(small_world):
    graph, _, y = small_world
    assert not GraphRegressor().fit(graph, None, np.random.default_rng(0).normal(size=3000) + 0 * y).has_trees_


def test_another_graph_with_and_without_labels(draw):
    fitted, (graph, X, truth, y) = GraphRegressor().fit(*draw(side=SIDE)[:2], draw(side=SIDE)[3]), draw(side=14, seed=1)
    (blind, wide), (helped, narrow) = (fitted.predict(graph, X, labels, return_std=True) for labels in (None, y))
    assert rmse(helped, truth, y) < rmse(blind, truth, y) < 1.15 * rmse(X @ [1, -0.5, 0], truth, y)
    assert (narrow < wide).all()
    assert np.std((blind - truth) / wide) == pytest.approx(1, abs=0.3)
