"""Known errors, smoothing, draws, scores and several outcomes."""

import numpy as np
import pandas as pd
import pytest

import gmrf
from gmrf import GraphRegressor
from inference import protocol
from tests import dense

COVARIANCE = dense.residual_covariance(dense.grid(20), 0.99, beta=4)


@pytest.fixture(scope="module")
def case(draw):
    graph, X, truth, y = draw(0.99, side=20)
    return graph, X, truth, y, GraphRegressor().fit(graph, X, y)


@pytest.mark.parametrize("method", ["exact", "matrix-free"])
def test_known_errors_near_the_fay_herriot_predictor(case, method):
    graph, X, truth, *_ = case
    errors, base = np.where(np.arange(400) % 2, 0.1, 1.5), X @ [1, -0.5, 0]
    y = truth + errors * np.random.default_rng(1).normal(size=400)
    exact = base + COVARIANCE @ np.linalg.solve(COVARIANCE + np.diag(errors**2), y - base)
    fitted = GraphRegressor(method=method).fit(graph, X, y, noise_std=errors)
    (mean, std), (lower, upper) = fitted.predict(return_std=True, smoothed=True), fitted.predict_interval(smoothed=True)
    assert np.linalg.norm(mean - truth) < 1.06 * np.linalg.norm(exact - truth)
    assert std[1::2].max() <= 0.1 + 1e-9 < std[::2].min()
    assert 0.84 < np.mean((lower < truth) & (truth < upper)) < 0.96
    np.testing.assert_array_equal(fitted.predict(), y)


def test_labels_with_no_error_are_not_smoothed(case):
    graph, X, truth, *_ = case
    np.testing.assert_allclose(GraphRegressor().fit(graph, X, truth, 0).predict(smoothed=True), truth, atol=1e-6)


def test_smoothing_takes_out_learned_noise(case):
    graph, X, *_ = case
    signal = X[:, 0] + np.sin(np.arange(400) // 20 / 3)
    y = signal + 0.5 * np.random.default_rng(0).normal(size=400)
    mean, std = GraphRegressor().fit(graph, X, y).predict(return_std=True, smoothed=True)
    assert np.std(mean - signal) < np.std(y - signal) / 2
    assert std.mean() == pytest.approx(np.std(mean - signal), rel=0.6)


def test_draws_keep_the_labels_match_the_intervals_and_are_correlated_as_they_should_be(case):
    _, X, _, y, fitted = case
    draws, hidden = fitted.sample(num_samples=4000), np.isnan(y)
    np.testing.assert_array_equal(draws[:, ~hidden], np.tile(y[~hidden], (4000, 1)))
    lower, upper = fitted.predict_interval(level=0.8)
    assert np.abs(((lower < draws) & (draws < upper))[:, hidden].mean(axis=0) - 0.8).max() < 0.04
    exact = np.linalg.inv(np.linalg.inv(COVARIANCE)[np.ix_(hidden, hidden)])
    inflation = draws.sum(axis=1).var() / draws.var(axis=0).sum()
    assert inflation == pytest.approx(exact.sum() / exact.trace(), rel=0.3)
    assert fitted.sample(1, 3, graph=gmrf.synthetic.grid(4), X=X[:16]).shape == (3, 16)


def test_the_score_is_on_nodes_that_had_no_label(case):
    *_, truth, y, fitted = case
    errors, hidden = fitted.predict() - truth, np.isnan(y)
    assert fitted.score(truth) == pytest.approx(1 - np.mean(errors[hidden] ** 2) / truth[hidden].var())
    with pytest.raises(ValueError, match="had no label"):
        fitted.score(y)


def test_intervals_cover_the_western_counties_from_the_others(data_folder):
    graph, X, y = protocol.real_problem(data_folder, "us_counties_2016", "election")
    is_western = np.isin(graph.nodes.astype(int) // 1000, [4, 6, 8, 16, 30, 32, 35, 41, 49, 53, 56])
    lower, upper = (
        GraphRegressor().fit(graph, X, y.where(protocol.split(len(y), 0)[0] & ~is_western)).predict_interval()
    )
    assert 0.83 < y.between(lower, upper)[is_western].mean() < 0.97


def test_the_summary_has_an_intercept_and_a_reference_level(case):
    graph, X, _, y, _ = case
    soil = np.where(X[:, 2] > 0, "sand", "clay")
    summary = (
        GraphRegressor()
        .fit(graph, pd.DataFrame({"a": X[:, 0] + 50, "b": X[:, 1], "soil": soil}), y + 2 * (soil == "sand"))
        .summary()
    )
    table = summary["coefficients"]
    assert table.coefficient["soil=clay"] == 0
    assert abs(table.coefficient["soil=sand"] - 2) < 3 * table["standard error"]["soil=sand"] < 0.5
    assert abs(summary["intercept"] + 50) < 3 * summary["intercept, standard error"] < 10
    assert "against soil=clay" in str(summary)


@pytest.mark.parametrize(
    ("noise_std", "message"), [(-1, "0 or more"), (np.full(400, np.nan), "at node"), (np.ones(3), "400")]
)
def test_bad_errors_are_refused(case, noise_std, message):
    with pytest.raises(ValueError, match=message):
        GraphRegressor().fit(*case[:2], case[3], noise_std)


@pytest.fixture(scope="module")
def several(case):
    graph, X, truth, *_ = case
    rng = np.random.default_rng(2)
    Y = pd.DataFrame({"first": truth, "second": 10 - 2 * (truth - X[:, 0])}) + 0.1 * rng.normal(size=(400, 2))
    known = Y.where(rng.random(Y.shape) < [0.2, 0.8])
    return graph, X, Y, known, GraphRegressor().fit(graph, X, known)


def test_an_outcome_gains_from_another(several):
    graph, X, Y, known, fitted = several
    apart = GraphRegressor().fit(graph, X, known["first"]).score(Y["first"])
    assert 1 - fitted.outcomes_.regressors["first"].score(Y["first"]) < 0.5 * (1 - apart)
    assert fitted.score(Y[["second", "first"]]) == fitted.score(Y) > apart
    assert list(fitted.summary()["outcomes"].labels) == list(known.count())


def test_several_outcomes_keep_their_shape_in_every_result_and_in_a_file(several, tmp_path):
    graph, X, Y, known, fitted = several
    pd.testing.assert_frame_equal(fitted.predict().where(known.notna()), known, check_index_type=False)
    assert fitted.sample(num_samples=2).shape == (2, 400, 2)
    gmrf.save(fitted, tmp_path / "model")
    more = known.fillna({"second": Y["second"]})[["second", "first"]]
    for ours, theirs in zip(
        *(fit.predict_interval(y=more) for fit in (fitted, gmrf.load(tmp_path / "model"))), strict=True
    ):
        pd.testing.assert_frame_equal(ours, theirs)
    assert (fitted.predict(y=more) - Y)["first"].std() < (fitted.predict() - Y)["first"].std()
    np.testing.assert_allclose(fitted.predict(graph, X, known), fitted.predict())
    with pytest.raises(ValueError, match="lacks the outcomes"):
        fitted.predict(y=known[["first"]])


def test_arrays_of_outcomes_and_a_later_fit_of_one(several):
    graph, _, _, known, _ = several
    fitted = GraphRegressor().fit(graph, None, known.to_numpy())
    assert isinstance(filled := fitted.predict(), np.ndarray)
    assert filled.shape == (400, 2)
    assert fitted.fit(graph, None, known["first"].to_numpy()).predict().shape == (400,)


def test_a_price_among_many_sparse_words_does_not_drown_them():
    graph, rng = gmrf.synthetic.grid(20), np.random.default_rng(0)
    words = 1.0 * (rng.random((400, 300)) < np.where(np.arange(300) < 10, 0.3, 0.01))
    truth, X = words[:, :10].sum(axis=1), np.column_stack([words, rng.uniform(1e5, 9e5, 400)])
    assert gmrf.GraphRegressor().fit(graph, X, np.where(np.arange(400) % 3, truth, np.nan)).score(truth) > 0.95
