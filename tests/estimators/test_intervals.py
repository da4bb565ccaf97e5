"""The uncertainty of `ResidualPropagation`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor

import gmrf
from gmrf import Graph, LinearGraphConvolution, ResidualPropagation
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


def test_draws_have_the_intervals_and_krigings_correlation(problem):
    W, graph, X, y, _ = problem
    model, hidden = ResidualPropagation(LinearRegression(), 0.95).fit(graph, X, y), np.isnan(y)
    draws, (lower, upper) = model.sample(1, 4000), model.predict_interval(level=0.7)
    assert (draws[:, ~hidden] == y[~hidden]).all()
    np.testing.assert_allclose(((lower < draws) & (draws < upper))[:, hidden].mean(axis=0), 0.7, atol=0.03)
    covariance = dense.kriging(dense.residual_covariance(W, 0.95), y)[1][hidden][:, hidden]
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
