"""The uncertainty of `ResidualPropagation`."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.ensemble import RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor

import gmrf
from gmrf import Graph, LinearGraphConvolution, ResidualPropagation
from gmrf.estimators.base_errors import thawed_predictions
from gmrf.estimators.tuning import make_folds
from tests import dense
from tests.estimators.saved.examples import FOLDER, fitted


@pytest.mark.parametrize("residuals", ["auto", "training"])
def test_the_std_is_krigings_on_the_scale_of_the_held_out_errors(problem, residuals):
    W, graph, X, y, _ = problem
    model = ResidualPropagation(LinearRegression(), 0.9, residuals=residuals).fit(graph, X, y)
    prior, squares = dense.residual_covariance(W, 0.9), []
    for fold in make_folds(model.data_, 0).T:
        rest = ~np.isnan(y) & ~fold
        left = y - LinearRegression().fit(X[rest], y[rest]).predict(X)
        mean, covariance = dense.kriging(prior, np.where(rest, left, np.nan))
        squares.extend((left - mean)[fold] ** 2 / covariance.diagonal()[fold])
    mean, std = model.predict(return_std=True)
    np.testing.assert_array_equal(mean, model.predict())
    np.testing.assert_allclose(std**2, np.mean(squares) * dense.kriging(prior, y)[1].diagonal(), atol=1e-7)


@pytest.fixture(scope="module")
def survey():
    graph, rng = gmrf.synthetic.grid(32, 32), np.random.default_rng(0)
    X = rng.normal(size=(1024, 2))
    truth = X @ [2, -1] + gmrf.sampling.sample(gmrf.ResidualModel(graph, 0.9)) + rng.standard_t(4, 1024) / 2
    return graph, X, np.where(rng.random(1024) < 0.5, truth, np.nan), truth


@pytest.mark.parametrize("kind", ["array", "joint", "overfitted", "overfitted, with its training residuals"])
def test_intervals_cover_over_any_base(survey, kind):
    (graph, X, y, truth), neighbours = survey, KNeighborsRegressor(3, weights=lambda distances: 1 / (distances + 0.003))
    model = {
        "array": ResidualPropagation(X @ [2, -1]),
        "joint": ResidualPropagation(LinearRegression(), joint=True),
        "overfitted": ResidualPropagation(neighbours),
    }.get(kind, ResidualPropagation(neighbours, residuals="training"))
    lower, upper = model.fit(graph, X, y).predict_interval(level=0.8)
    assert np.mean(((lower < truth) & (truth < upper))[np.isnan(y)]) == pytest.approx(0.8, abs=0.06)  # 2.4 std errors


def error_covariance(W, X, hidden, alpha, joint=False):
    """Of least squares and then kriging, at the hidden nodes: both are linear in the labels."""
    prior, design, labels = dense.residual_covariance(W, alpha), np.c_[np.ones(len(X)), X], np.eye(len(X))[~hidden]
    Q = np.linalg.inv(labels @ prior @ labels.T)
    weighted = (Q if joint else np.eye(len(Q))) @ design[~hidden]
    left = np.eye(len(X)) - design @ np.linalg.solve(weighted.T @ design[~hidden], weighted.T @ labels)
    errors = (left - prior @ labels.T @ Q @ labels @ left)[hidden]
    return errors @ prior @ errors.T


@pytest.mark.parametrize("joint", [False, True])
def test_a_total_has_the_error_that_the_base_shares_among_its_nodes(problem, joint):
    (W, graph, X, _, truth), hidden = problem, np.arange(225) >= 30
    model = ResidualPropagation(LinearRegression(), 0.7, joint, bounds=None).fit(
        graph, X, np.where(hidden, np.nan, truth)
    )
    covariance = error_covariance(W, X, hidden, 0.7, joint)
    std = np.sqrt(covariance.diagonal())
    found = np.corrcoef(model.sample(0, 4000)[:, hidden].T).sum()
    assert np.sqrt(found) == pytest.approx(np.sqrt((covariance / np.outer(std, std)).sum()), rel=0.04)


def test_bounds_hold_intervals_and_draws_and_only_given_ones_hold_predictions(problem):
    _, graph, X, y, _ = problem
    y = (y - np.nanmedian(y)).clip(0)
    free, auto, given = (ResidualPropagation(bounds=b).fit(graph, X, y) for b in (None, "auto", (0, np.nanmax(y))))
    assert free.predict().min() < 0
    np.testing.assert_array_equal(auto.predict(), free.predict())
    np.testing.assert_array_equal(auto.predict_interval(), np.clip(free.predict_interval(), 0, None))
    np.testing.assert_array_equal(auto.sample(0, 5), free.sample(0, 5).clip(0))
    np.testing.assert_array_equal(given.predict(), free.predict().clip(0, np.nanmax(y)))
    assert given.sample(0, 50).max() == np.nanmax(y)
    np.testing.assert_array_equal(auto.predict_interval(y=y - 1), free.predict_interval(y=y - 1))
    with pytest.raises(ValueError, match="outside the bounds"):
        ResidualPropagation(bounds=(1, None)).fit(graph, X, y)


def test_a_frozen_base_is_refitted_only_if_it_saw_the_labels(survey):
    (graph, X, y, truth), known = survey, ~np.isnan(survey[2])
    frozen = FrozenEstimator(RandomForestRegressor(20, random_state=0).fit(X[known][::-1], y[known][::-1]))
    lower, upper = ResidualPropagation(frozen).fit(graph, X, y).predict_interval(level=0.8)
    assert np.mean(((lower < truth) & (truth < upper))[~known]) == pytest.approx(0.8, abs=0.06)
    frozen = FrozenEstimator(RandomForestRegressor(20, random_state=0).fit(X[~known], truth[~known]))
    model = ResidualPropagation(frozen).fit(graph, X, y)
    assert thawed_predictions(model.base_, model.data_, make_folds(model.data_, 0)) is None


@pytest.mark.parametrize("kind", ["array", "function", "network", "sparse"])
def test_any_base_has_draws_about_its_prediction(problem, kind):
    _, graph, X, y, _ = problem
    base = {
        "array": X[:, 0],
        "function": lambda mask: X[:, 0] + y[mask].mean(),
        "network": gmrf.networks.SGC(depth=1, max_steps=5),
    }.get(kind, LinearRegression())
    model = ResidualPropagation(base, 0.5, kind == "network", bounds=None)
    model.fit(graph, csr_array(X) if kind == "sparse" else X, y)
    mean, std = model.predict(return_std=True)
    assert (np.abs(model.sample(0, 400).mean(axis=0) - mean) <= 0.25 * std + 1e-9).all()


def test_draws_have_the_intervals_and_the_correlation_of_the_errors(problem):
    W, graph, X, y, _ = problem
    model, hidden = ResidualPropagation(LinearRegression(), 0.95, bounds=None).fit(graph, X, y), np.isnan(y)
    draws, (lower, upper) = model.sample(1, 4000), model.predict_interval(level=0.7)
    assert (draws[:, ~hidden] == y[~hidden]).all()
    np.testing.assert_allclose(((lower < draws) & (draws < upper))[:, hidden].mean(axis=0), 0.7, atol=0.03)
    covariance = error_covariance(W, X, hidden, 0.95)
    std = np.sqrt(covariance.diagonal())
    np.testing.assert_allclose(np.corrcoef(draws[:, hidden].T), covariance / np.outer(std, std), atol=0.08)
    np.testing.assert_array_equal(model.sample(1, 3), model.sample(1, 3))


def test_a_node_with_no_path_to_a_label_is_as_uncertain_as_the_base(problem):
    _, graph, X, y, truth = problem
    model = ResidualPropagation(LinearRegression()).fit(graph, X, y)
    mean, std = model.predict(Graph.from_adjacency(np.zeros((225, 225))), X, return_std=True)
    assert std == pytest.approx(np.sqrt(np.mean((truth - mean) ** 2)), rel=0.15)


def test_a_new_fit_has_new_intervals_in_the_labels_units_and_index(problem):
    _, graph, X, y, _ = problem
    model = ResidualPropagation(LinearGraphConvolution(0.8), 0.9)
    plain = model.fit(graph, X, y).predict_interval()[1]
    moved = model.fit(graph, X, pd.Series(1e-12 * y)[::-1]).predict_interval()[1]
    pd.testing.assert_series_equal(1e12 * moved, pd.Series(plain))


@pytest.mark.parametrize("labels", [1, 2, None], ids=["one label", "two", "all"])
def test_awkward_graphs(weights, labels):
    y = np.where(np.arange(len(weights)) < (labels or np.inf), np.sin(np.arange(len(weights))), np.nan)
    model = ResidualPropagation().fit(Graph.from_adjacency(weights), None, y)
    (lower, upper), std = model.predict_interval(), model.predict(return_std=True)[1]
    np.testing.assert_array_equal([lower < upper, std > 0], [np.isnan(y)] * 2)
    if labels == 1:
        assert np.isinf(std[1:]).all()
        with pytest.raises(ValueError, match="single label"):
            model.sample()
    else:
        assert np.isfinite(model.sample(0, 3)).all()


def test_equal_labels_show_no_spread_and_bad_settings_are_refused(problem):
    model = ResidualPropagation().fit(problem.graph, problem.X, 0 * problem.y + 7)
    np.testing.assert_allclose([*model.predict_interval(), *model.sample(0, 2)], 7)
    with pytest.raises(ValueError, match="level must lie"):
        model.predict_interval(level=90)
    with pytest.raises(ValueError, match="num_samples"):
        model.sample(0, 0)


def test_saved_models_of_every_version_give_the_intervals_of_a_new_fit(tmp_path):
    expected = (model := fitted("LGC/RP")).predict_interval()
    gmrf.save({"LGC/RP": [model]}, tmp_path / "new.gmrf")
    for path in [*FOLDER.glob("*.gmrf"), tmp_path / "new.gmrf"]:
        np.testing.assert_allclose(gmrf.load(path)["LGC/RP"][0].predict_interval(), expected, atol=1e-4)


@pytest.mark.parametrize("alpha", [0.0, 0.9])
def test_the_standard_errors_of_an_ordinary_base_allow_for_the_correlation(problem, alpha):
    (W, graph, X, y, _), known = problem, ~np.isnan(problem.y)
    summary = ResidualPropagation(LinearGraphConvolution(0), alpha).fit(graph, X, y).summary()
    design, prior = np.c_[np.ones(225), X][known], dense.residual_covariance(W, alpha)[known][:, known]
    left = y[known] - design @ (fitting := np.linalg.pinv(design)) @ y[known]
    variances = left @ np.linalg.solve(prior, left) / (known.sum() - 4) * (fitting @ prior @ fitting.T).diagonal()
    np.testing.assert_allclose(summary["coefficients"]["standard error"], np.sqrt(variances[1:]), rtol=1e-5)
    assert "independent" not in str(summary)
