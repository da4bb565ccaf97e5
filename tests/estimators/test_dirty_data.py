"""Input that is wild, masked or of an unusual kind, through every sort of estimator."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline

import gmrf
from gmrf import DataWarning, Graph
from tests import dense

REGRESSORS = {
    "LGC": gmrf.LinearGraphConvolution(),
    "pipeline/RP": gmrf.ResidualPropagation(make_pipeline(LinearRegression())),
    "GCN": gmrf.networks.GCN(),
    "default": gmrf.GraphRegressor(),
}


@pytest.mark.parametrize("form", [np.array, pd.DataFrame, csr_array])
@pytest.mark.parametrize("name", REGRESSORS)
def test_a_wild_cell_is_named_and_does_no_harm(problem, name, form):
    node, X = np.isnan(problem.y).argmax(), problem.X.copy()
    X[node, 0] = -9999
    clean, given = clone(REGRESSORS[name]).fit(problem.graph, form(problem.X), problem.y), form(X)
    with pytest.warns(DataWarning, match=f"-9999 in 0 at node {node}"):
        dirty = clone(clean).fit(problem.graph, given, problem.y)
        predictions = clean.predict(), dirty.predict(), clean.predict(X=given, y=problem.y)
    scores = [r2_score(np.delete(problem.truth, node), np.delete(values, node)) for values in predictions]
    assert np.ptp(scores) < 0.01
    assert f"at node {node}" in str(dirty.summary())
    assert (given == -9999).sum().sum() == 1


@pytest.mark.parametrize("estimator", [gmrf.CorrectAndSmooth(), gmrf.GraphClassifier()])
def test_a_wild_cell_does_classifiers_no_harm(problem, estimator):
    y, X = np.where(np.isnan(problem.y), None, problem.truth > 5), problem.X.copy()
    X[np.isnan(problem.y).argmax(), 0] = 1e7
    with pytest.warns(DataWarning):
        dirty = clone(estimator).fit(problem.graph, X, y).predict()
    assert np.mean(dirty != clone(estimator).fit(problem.graph, problem.X, y).predict()) < 0.02


def test_a_wild_cell_does_not_reach_the_attribute_model_or_its_lookalike(problem):
    X = problem.X.copy()
    X[7, 1] = -9999
    with pytest.warns(DataWarning, match="at node 7"):
        model = gmrf.learning.fit_attributes(problem.graph, X).model
        assert gmrf.synthetic.lookalike(model, X).std(axis=0) == pytest.approx(problem.X.std(axis=0), rel=0.03)
    np.testing.assert_allclose(model.H, gmrf.learning.fit_attributes(problem.graph, problem.X).model.H, atol=0.05)


@pytest.mark.parametrize("estimator", [gmrf.LabelPropagation(), gmrf.ResidualPropagation(), gmrf.GraphRegressor()])
def test_a_wild_label_is_named_and_costs_only_itself(problem, estimator):
    node, y = np.isnan(problem.y).argmin(), problem.y.copy()
    y[node] = np.nan
    expected = clone(estimator).fit(problem.graph, problem.X, y).predict()
    y[node] = expected[node] = 12345
    with pytest.warns(DataWarning, match=f"12345 at node {node}"):
        np.testing.assert_allclose(clone(estimator).fit(problem.graph, problem.X, y).predict(), expected)


def test_a_code_among_the_labels_is_refused(problem):
    y = np.where(np.isin(np.arange(225), [3, 40]), -666666666, 10_000 * problem.y)
    with pytest.raises(ValueError, match=r"-666666666 at node 3; -666666666 at node 40.*NaN.*missing option"):
        gmrf.GraphRegressor().fit(problem.graph, problem.X, y)


def test_a_far_level_that_recurs_is_used_and_named(problem):
    z = np.where(np.arange(225) % 22 == 1, 1000.0, np.random.default_rng(0).integers(1, 6, 225))
    y = np.where(np.isnan(problem.y), np.nan, 2 * z)
    with pytest.warns(DataWarning, match="Used as given the (cells|labels) .* [12]000 ") as caught:
        model = gmrf.LinearGraphConvolution(0).fit(problem.graph, z[:, None], y)
    np.testing.assert_allclose(model.predict(), 2 * z)
    assert len(caught) == 2


def test_a_model_that_was_fitted_on_a_code_knows_its_own_features(problem, monkeypatch):
    X = problem.X.copy()
    X[7, 1] = -9999
    with monkeypatch.context() as patch:  # as 0.1.0 fitted
        patch.setattr("gmrf.estimators.data.without_wild_cells", lambda graph, X: (X, ()))
        model = gmrf.ResidualPropagation().fit(problem.graph, X, problem.y)
    np.testing.assert_array_equal(model.predict(problem.graph, X), model.predict())


def test_masked_means_unknown(problem):
    def masked(values):
        return np.ma.masked_array(np.nan_to_num(values, nan=3), np.isnan(values))

    graph, X, y = problem.graph, np.where(problem.X > 2, np.nan, problem.X), problem.y
    first, second = (gmrf.ResidualPropagation().fit(graph, *given) for given in [(X, y), (masked(X), masked(y))])
    np.testing.assert_array_equal(first.predict(), second.predict())
    np.testing.assert_array_equal(*(gmrf.inference.label_propagation(graph, given, 0.5) for given in (y, masked(y))))
    classes = np.ma.masked_array(np.where(np.isnan(y), 7, y > 5), np.isnan(y))
    assert str(gmrf.CorrectAndSmooth().fit(graph, X, classes).classes_) == "[0 1]"


DAYS = pd.Series(np.random.default_rng(0).integers(0, 2000, 225))
DATES = pd.Timestamp("2015-01-01") + pd.to_timedelta(DAYS, "D")
SPELLINGS = ["%Y-%m-%d", "%Y/%m/%d %H:%M", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y"]
SPELLINGS += ["%m/%d/%y %H:%M", "%m/%d/%Y %I:%M %p", "%Y-%m-%d %I:%M:%S %p", "%d%b%Y", "%d%b%y:%H:%M:%S"]
SPELLINGS += ["%a, %d %b %Y", "%A, %B %d, %Y"]


@pytest.mark.parametrize(
    "column",
    [
        DATES,
        DATES.dt.date,
        DATES.dt.tz_localize("Asia/Tokyo"),
        DATES.dt.to_period("D"),
        DATES - DATES[0],
        *map(DATES.dt.strftime, SPELLINGS),
    ],
)
def test_dates_count_as_days(problem, column):
    X = column.mask(DAYS.index == 0).to_frame("opened")
    model = gmrf.LinearGraphConvolution(0).fit(problem.graph, X, (3 * DAYS + 0 * problem.y).mask(DAYS.index == 0))
    assert model.coef_ == pytest.approx([3])
    assert "dates in opened" in str(model.summary())


@pytest.mark.parametrize("spelling", ["%b %Y", "%B %Y", "%m/%Y", "01.%m.%Y"])
def test_months_are_dates_and_new_data_may_be_year_first(problem, spelling):
    months = DATES.dt.to_period("M").dt.start_time.rename("month")
    expected = gmrf.LinearGraphConvolution(0).fit(problem.graph, months, problem.y).predict()
    model = gmrf.LinearGraphConvolution(0).fit(problem.graph, months.dt.strftime(spelling), problem.y)
    for column in months, months.astype(str):
        np.testing.assert_allclose(model.predict(X=column), expected)


def test_dates_that_are_ambiguous_or_mistyped_are_refused(problem):
    for column, message in [
        (DATES.dt.strftime("01/%m/%Y"), "day or the month"),
        (DATES.astype(str).mask(DAYS.index == 30, "soon"), "node 30 has 'soon'"),
    ]:
        with pytest.raises(ValueError, match=message):
            gmrf.LinearGraphConvolution(0).fit(problem.graph, column.to_frame("opened"), problem.y)


@pytest.mark.parametrize(
    ("date", "cells"), [("9999-12-31", 1), ("9999-12-31", 70), ("0001-01-01", 70), ("1900-01-01", 70)]
)
def test_a_placeholder_date_is_unknown(problem, date, cells):
    dirty, empty = (DATES.astype(str).mask(DAYS.index < cells, fill).to_frame("closed") for fill in (date, None))
    y = 3 * DAYS + problem.y
    expected = gmrf.LinearGraphConvolution(0).fit(problem.graph, empty, y).predict()
    with pytest.warns(DataWarning, match=f"{date} at node 0"):
        model = gmrf.LinearGraphConvolution(0).fit(problem.graph, dirty, y)
        np.testing.assert_allclose(model.predict(X=dirty), expected)


@pytest.mark.parametrize("years", [range(2000, 2013), range(2000, 2012), range(1998, 2013)])
@pytest.mark.parametrize("mark", "-/")
def test_seasons_are_categories(problem, years, mark):
    seasons = [f"{year}{mark}{(year + 1) % 100:02}" for year in years]
    X = pd.DataFrame({"season": np.resize(seasons, 225)})
    assert len(gmrf.LinearGraphConvolution(0).fit(problem.graph, X, problem.y).coef_) == len(seasons)


def test_a_new_category_is_reported(problem):
    X = pd.DataFrame({"soil": ["clay", "sand", "silt"] * 75})
    model = gmrf.LinearGraphConvolution(0).fit(problem.graph, X, problem.y)
    with pytest.warns(DataWarning, match="'soil' .* never saw.*'peat'"):
        model.predict(X=X.replace("silt", "peat"))


@pytest.mark.parametrize("name", ["LGC", "GCN", "default"])
def test_hashed_features_cost_only_their_entries(problem, name):
    compact = csr_array(problem.X * (np.abs(problem.X) > 0.5))
    hashed = csr_array((compact.data, compact.indices * 2**18, compact.indptr), (225, 2**20))
    expected = clone(REGRESSORS[name]).fit(problem.graph, compact, problem.y).predict()
    model = clone(REGRESSORS[name]).fit(problem.graph, hashed, problem.y)
    np.testing.assert_allclose(model.predict(X=hashed), expected, atol=1e-6)
    assert (model.n_features_in_, model.data_.features.shape) == (2**20, (225, 3))
    assert name != "LGC" or np.flatnonzero(model.coef_).tolist() == [0, 2**18, 2**19]


def test_more_features_than_labels_get_the_smallest_coefficients(problem):
    X, seen = csr_array(np.random.default_rng(0).normal(size=(225, 400))), ~np.isnan(problem.y)
    expected = LinearRegression().fit(X[seen].toarray(), problem.y[seen]).coef_
    np.testing.assert_allclose(
        gmrf.LinearGraphConvolution(0).fit(problem.graph, X, problem.y).coef_, expected, atol=1e-8
    )


@pytest.mark.parametrize("leaves", [40, 600])
def test_a_feature_that_is_constant_over_the_labels_is_not_identified(leaves):
    rng, star = np.random.default_rng(0), Graph.from_adjacency(dense.star(leaves))
    X = pd.DataFrame({"x": rng.normal(size=leaves + 1), "is hub": np.arange(leaves + 1) == 0})
    y = (X.x + rng.normal(size=leaves + 1)).mask(X["is hub"])
    for estimator in gmrf.GraphRegressor(), gmrf.LinearGraphConvolution(0.5):
        summary = estimator.fit(star, X, y).summary()
        assert summary["coefficients"].notna().sum(axis=1).to_dict() == {"x": 2, "is hub": 0}
        assert "not identified for 'is hub'" in str(summary)
