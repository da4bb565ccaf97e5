import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

from gmrf import Graph, LabelPropagation, LinearGraphConvolution, ResidualPropagation
from gmrf.estimators.tuning import make_folds
from gmrf.inference import lgc_response, sgc_response
from tests import dense

ESTIMATORS = {
    "LP": LabelPropagation(),
    "LP by likelihood": LabelPropagation("likelihood"),
    "LGC": LinearGraphConvolution(),
    "LGC by likelihood": LinearGraphConvolution("likelihood"),
    "RP": ResidualPropagation(),
    "RP by cv": ResidualPropagation(Ridge(), "cv"),
    "joint": ResidualPropagation(LinearGraphConvolution(0.8), joint=True),
}


@pytest.fixture(params=ESTIMATORS)
def estimator(request):
    return clone(ESTIMATORS[request.param])


def design(W, X, alpha):
    smoothed = np.linalg.solve(np.eye(len(W)) + alpha / (1 - alpha) * dense.laplacian(W), X - X.mean(axis=0))
    return np.column_stack([np.ones(len(W)), smoothed])


def test_lgc_with_residual_propagation_is_the_dense_formula(problem):
    W, graph, X, y, _ = problem
    seen, A = ~np.isnan(y), design(W, X, 0.7)
    coefficients, squares, *_ = np.linalg.lstsq(A[seen], y[seen])
    errors = np.sqrt(squares / (seen.sum() - 4) * np.linalg.inv(A[seen].T @ A[seen]).diagonal())
    expected = A @ coefficients + dense.kriging(dense.residual_covariance(W, 0.9), y - A @ coefficients)[0]

    model = ResidualPropagation(LinearGraphConvolution(0.7), 0.9).fit(graph, pd.DataFrame(X, columns=[*"abc"]), y)
    np.testing.assert_allclose(model.predict(), expected, atol=1e-8)
    np.testing.assert_allclose(model.base_.summary()["coefficients"].loc[[*"abc"]].T, [coefficients[1:], errors[1:]])
    assert list(model.feature_names_in_) == [*"abc"]


def test_alpha_zero_is_linear_regression(problem):
    _, graph, X, y, _ = problem
    model, peer = LinearGraphConvolution(0).fit(graph, 3 * X + 7, y), LinearRegression()
    peer.fit(3 * X[~np.isnan(y)] + 7, y[~np.isnan(y)])
    np.testing.assert_allclose([model.intercept_, *model.coef_], [peer.intercept_, *peer.coef_])


def test_joint_fit_of_a_linear_base_is_generalised_least_squares(problem):
    W, graph, X, y, _ = problem
    model, seen = ResidualPropagation(LinearRegression(), joint=True).fit(graph, X, y), ~np.isnan(y)
    A, Q = design(W, X, 0)[seen], np.linalg.inv(dense.residual_covariance(W, model.alpha_)[seen][:, seen])
    coefficients = np.linalg.solve(A.T @ Q @ A, A.T @ Q @ y[seen])
    residuals = y[seen] - A @ coefficients
    np.testing.assert_allclose(model.base_.coef_, coefficients[1:], atol=1e-8)
    assert model.beta_ == pytest.approx(seen.sum() / (residuals @ Q @ residuals))
    assert model.alpha_ > 0.8


def test_one_pass_gives_the_errors_of_solving_for_each_alpha(problem):
    W, graph, X, y, _ = problem
    lp, lgc = LabelPropagation().fit(graph, None, y), LinearGraphConvolution().fit(graph, X, y)
    folds, centred = make_folds(lp.data_, seed=0).T, y - np.nanmean(y)
    for alpha in (0.3, 0.9, 0.999):
        A, covariance, lp_errors, lgc_errors = (design(W, X, alpha), dense.residual_covariance(W, alpha), [], [])
        for fold in folds:
            rest = ~np.isnan(y) & ~fold
            lp_errors.extend((dense.kriging(covariance, np.where(rest, centred, np.nan))[0] - centred)[fold])
            lgc_errors.extend(A[fold] @ np.linalg.lstsq(A[rest], y[rest])[0] - y[fold])
        assert lp.cv_errors_[alpha] == pytest.approx(np.mean(np.square(lp_errors)), rel=1e-3)
        assert lgc.cv_errors_[alpha] == pytest.approx(np.mean(np.square(lgc_errors)), rel=1e-3)


@pytest.mark.parametrize("alpha", ["cv", "likelihood"])
def test_lgc_finds_the_planted_alpha(problem, alpha):
    assert 0.8 <= LinearGraphConvolution(alpha).fit(problem.graph, problem.X, problem.y).alpha_ <= 0.95


@pytest.mark.parametrize("alpha", ["cv", "likelihood"])
def test_negative_correlation_is_found(problem, alpha):
    checkerboard = (-1.0) ** np.arange(225)
    assert LabelPropagation(alpha).fit(problem.graph, None, checkerboard * (problem.y - 5)).alpha_ < -0.8


def test_an_overfitting_base_spreads_out_of_fold_residuals(problem):
    _, graph, X, y, truth = problem
    auto, training = (
        ResidualPropagation(KNeighborsRegressor(30, weights="distance"), 0.95, residuals=kind).fit(graph, X, y)
        for kind in ("auto", "training")
    )
    hidden = np.isnan(y)
    assert auto.summary()["residuals"] == "out-of-fold"
    assert r2_score(truth[hidden], auto.predict()[hidden]) > r2_score(truth[hidden], training.predict()[hidden]) + 0.2


def test_predictions_made_elsewhere_and_pipelines(problem):
    _, graph, X, y, _ = problem
    gaps = pd.DataFrame(X).mask(np.eye(225, 3, dtype=bool))
    pipeline = make_pipeline(SimpleImputer(strategy="median"), Ridge())
    elsewhere = clone(pipeline).fit(gaps[~np.isnan(y)], y[~np.isnan(y)]).predict(gaps)
    given = ResidualPropagation(elsewhere).fit(graph, None, y)
    np.testing.assert_allclose(ResidualPropagation(pipeline).fit(graph, gaps, y).predict(), given.predict(), atol=1e-6)
    with pytest.raises(ValueError, match="do not carry over"):
        given.predict(Graph.from_adjacency(dense.path(225)))


def test_another_graph_and_new_labels_need_no_new_fit(problem):
    _, graph, X, y, truth = problem
    model = ResidualPropagation(LinearGraphConvolution(0), 0.9).fit(graph, X, y)
    W, labels = dense.path(40), np.where(np.arange(40) % 4, np.nan, truth[:40])
    base = model.base_.intercept_ + X[:40] @ model.base_.coef_
    expected = base + dense.kriging(dense.residual_covariance(W, 0.9), labels - base)[0]
    np.testing.assert_allclose(model.predict(Graph.from_adjacency(W), X[:40]), base)
    np.testing.assert_allclose(model.predict(Graph.from_adjacency(W), X[:40], labels), expected, atol=1e-8)
    np.testing.assert_array_equal(model.predict(y=truth), truth)
    np.testing.assert_array_equal(model.predict(graph, X), model.predict())


def test_manners(estimator, problem):
    with pytest.raises(NotFittedError):
        estimator.predict()
    before, X = repr(estimator), problem.X.copy()
    predicted = estimator.fit(problem.graph, X, problem.y).predict()
    X[:] = 0
    assert repr(estimator) == before
    assert "alpha" in str(estimator.summary())
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(estimator)).predict(), predicted)
    np.testing.assert_array_equal(clone(estimator).fit(problem.graph, problem.X, problem.y).predict(), predicted)


@pytest.mark.parametrize(("factor", "offset"), [(1e-12, 0), (1e12, 0), (1, 1e9)])
def test_predictions_follow_the_units_of_the_labels(estimator, problem, factor, offset):
    plain = estimator.fit(problem.graph, problem.X, problem.y).predict()
    moved = estimator.fit(problem.graph, problem.X, factor * problem.y + offset).predict()
    np.testing.assert_allclose((moved - offset) / factor, plain, atol=1e-4)


def test_node_order_and_uniform_weights_do_not_matter(estimator, problem):
    order = np.random.default_rng(0).permutation(225)
    shuffled = Graph.from_edges(problem.graph.edges(), np.full(420, 7.0), nodes=order)
    plain = estimator.fit(problem.graph, problem.X, problem.y).predict()
    moved = estimator.fit(shuffled, pd.DataFrame(problem.X), pd.Series(problem.y)).predict()
    np.testing.assert_allclose(moved.sort_index(), plain, atol=1e-5)


def test_the_hub_of_a_star_gets_the_label_of_its_leaves(estimator):
    X, y = np.random.default_rng(0).normal(size=(41, 2)), np.r_[np.nan, np.full(40, 100.0)]
    assert estimator.fit(Graph.from_adjacency(dense.star(40)), X, y).predict()[0] == pytest.approx(100)


@pytest.mark.parametrize("labels", [1, 3, None], ids=["one label", "three", "all"])
def test_awkward_graphs_and_features_give_a_finite_fit(estimator, weights, labels):
    rng, size = np.random.default_rng(0), len(weights)
    X, y = (rng.normal(size=(size, 6)), np.where(np.arange(size) < (labels or size), rng.normal(size=size), np.nan))
    predicted = estimator.fit(Graph.from_adjacency(weights), np.c_[X, X[:, 0], np.ones(size)], y).predict()
    assert np.isfinite(predicted).all()
    if labels == 1:
        np.testing.assert_allclose(predicted, y[0])


def test_sparse_features(problem):
    model = LinearGraphConvolution(0)
    expected = model.fit(problem.graph, problem.X, problem.y).predict()
    np.testing.assert_allclose(model.fit(problem.graph, csr_array(problem.X), problem.y).predict(), expected)


def test_filter_responses_on_a_cycle():
    W = dense.path(12) + np.eye(12, k=11) + np.eye(12, k=-11)
    values, vectors = np.linalg.eigh(dense.laplacian(W))
    lgc, sgc = (np.linalg.inv(np.eye(12) + 4 * dense.laplacian(W)), np.linalg.matrix_power((W + np.eye(12)) / 3, 3))
    np.testing.assert_allclose(lgc @ vectors, vectors * lgc_response(values, 0.8), atol=1e-12)
    np.testing.assert_allclose(sgc @ vectors, vectors * sgc_response(values, 3, degree=2), atol=1e-12)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (LabelPropagation("best"), "unless"),
        (LinearGraphConvolution(1), "between -1 and 1"),
        (ResidualPropagation(Ridge(), joint=True), "cannot be trained jointly"),
        (ResidualPropagation(np.zeros(3)), "one row for each"),
    ],
)
def test_bad_settings_name_their_cause(estimator, message, problem):
    with pytest.raises(ValueError, match=message):
        estimator.fit(problem.graph, problem.X, problem.y)
