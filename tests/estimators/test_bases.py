"""What a base is given, what is asked of it, and how scikit-learn sees our estimators."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax
from sklearn.base import is_classifier, is_regressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import gmrf
from gmrf import CorrectAndSmooth, ResidualPropagation


@pytest.mark.parametrize(("low", "high"), [("ham", "spam"), (1, 2)])
@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_base_sees_the_users_own_classes(problem, low, high, is_frozen):
    seen, classes = ~np.isnan(problem.y), np.where(problem.truth > 5, high, low)
    own = LogisticRegression(class_weight={high: 5}).fit(problem.X[seen], classes[seen])
    model = CorrectAndSmooth(FrozenEstimator(own) if is_frozen else own, 0.5, 0.0, 0.0)
    model.fit(problem.graph, problem.X, np.where(seen, classes, None)).power_ = None
    np.testing.assert_allclose(model.predict_proba()[~seen], own.predict_proba(problem.X[~seen]), atol=1e-5)


def test_a_frozen_base_is_matched_by_class(problem):
    seen, classes = ~np.isnan(problem.y), np.array(["a", "b", "c"])[np.digitize(problem.truth, [4, 6])]
    # One has no probabilities, and the other never saw the first class.
    for kind, rows in (RidgeClassifier, seen), (LogisticRegression, classes != "a"):
        own = kind().fit(problem.X[rows], classes[rows])
        model = CorrectAndSmooth(FrozenEstimator(own), 0.5, 0.0, 0.0).fit(
            problem.graph, problem.X, np.where(seen, classes, None)
        )
        np.testing.assert_array_equal(model.predict()[~seen], own.predict(problem.X[~seen]))


def test_classes_that_a_base_refuses_reach_it_as_codes(problem):
    y = pd.Series(pd.cut(problem.y, 2))
    assert set(CorrectAndSmooth(LogisticRegression()).fit(problem.graph, problem.X, y).predict()) == set(y.dropna())


def test_a_base_that_handles_gaps_and_categories_gets_the_users_columns(problem):
    X, seen = pd.DataFrame(problem.X, columns=list("abc")), ~np.isnan(problem.y)
    X = X.assign(b=X.b.mask(X.b > 1), kind=pd.Categorical(np.arange(225) % 3))
    own = HistGradientBoostingRegressor(max_iter=5, min_samples_leaf=3, monotonic_cst={"a": 1})
    model = ResidualPropagation(own, 0.0, residuals="training").fit(problem.graph, X, problem.y)
    np.testing.assert_allclose(model.predict()[~seen], own.fit(X[seen], problem.y[seen]).predict(X[~seen]))


@pytest.mark.parametrize("kind", ["gap", "codes"])
def test_any_other_base_gets_them_encoded(problem, kind):
    X = pd.DataFrame(problem.X, columns=list("abc"))
    X.loc[np.isnan(problem.y).argmax(), "a"] = np.nan if kind == "gap" else 0
    X = X if kind == "gap" else X.assign(kind=pd.Categorical(np.arange(225) % 3))
    model = ResidualPropagation(Ridge(), 0.5).fit(problem.graph, X, problem.y)
    assert np.isfinite(model.predict()).all()
    assert model.base_.estimator_.n_features_in_ == {"gap": 3, "codes": 6}[kind]


@pytest.mark.parametrize("base", [LinearRegression(positive=True), LinearRegression(fit_intercept=False)])
def test_a_joint_fit_drops_no_setting(problem, base):
    with pytest.raises(ValueError, match="cannot keep"):
        ResidualPropagation(base, joint=True).fit(problem.graph, problem.X, problem.y)


def test_fixed_predictions_must_be_out_of_fold(problem):
    exact = np.where(np.isnan(problem.y), 5, problem.y)
    for estimator in [
        ResidualPropagation(exact),
        ResidualPropagation(exact.astype(np.float32), "cv"),
        ResidualPropagation(problem.X[:, 0], residuals="out-of-fold"),
    ]:
        with pytest.raises(ValueError, match="give out-of-fold predictions"):
            estimator.fit(problem.graph, None, problem.y)


def test_no_correlation_is_learned_from_rounding(problem):
    y = problem.X @ [1, 2, 3] + 0 * problem.y
    assert ResidualPropagation(LinearRegression()).fit(problem.graph, problem.X, y).alpha_ == 0


def test_logits_are_not_probabilities(problem):
    y = np.where(np.isnan(problem.y), None, problem.X.argmax(axis=1))
    with pytest.raises(ValueError, match="logits, apply a softmax"):
        CorrectAndSmooth(problem.X).fit(problem.graph, None, y)
    with pytest.raises(ValueError, match="log-probabilities, apply exp"):
        gmrf.inference.correct_and_smooth(problem.graph, log_softmax(problem.X, axis=1), y, 0.5, 0.5)


def test_scikit_learn_can_tell_regressors_from_classifiers(problem):
    network = gmrf.networks.MLP(max_steps=5).fit(problem.graph, problem.X, problem.y)
    regressors = (
        gmrf.GraphRegressor(),
        gmrf.LabelPropagation(),
        ResidualPropagation(),
        gmrf.WholeGraphRegressor(),
        network,
    )
    classifiers = gmrf.GraphClassifier(), CorrectAndSmooth(), gmrf.BinaryClassifier(), gmrf.WholeGraphClassifier()
    for estimator in regressors + classifiers:
        manners = not is_regressor(estimator), is_classifier(estimator), hasattr(estimator, "predict_proba")
        assert set(manners) == {any(estimator is other for other in classifiers)}


def test_a_function_of_a_mask_is_treated_as_a_scikit_learn_base_is(problem):
    (_, graph, X, y, truth), own, masks = problem, KNeighborsRegressor(30, weights="distance"), []

    def train(mask):
        masks.append(mask)
        return own.fit(X[mask], truth[mask]).predict(X)

    found, expected = (ResidualPropagation(base, 0.95).fit(graph, X, y) for base in (train, own))
    assert found.summary()["residuals"] == "out-of-fold"
    np.testing.assert_array_equal(found.predict_interval(), expected.predict_interval())
    np.testing.assert_array_equal(np.sum(masks, axis=0), 5 * ~np.isnan(y))  # all the labels, then four folds of five


def test_correct_and_smooth_tunes_a_function_on_labels_that_it_did_not_see(problem):
    (_, graph, X, y, truth), own = problem, KNeighborsClassifier(5, weights="distance")
    classes = np.where(truth > 5, "high", "low")
    found, expected = (
        CorrectAndSmooth(base, 0.9, scale=1.0).fit(graph, X, np.where(np.isnan(y), None, classes))
        for base in (lambda mask: own.fit(X[mask], classes[mask]).predict_proba(X), own)
    )
    assert found.stages_["base"] < 0.9
    np.testing.assert_array_equal(found.predict_proba(), expected.predict_proba())


def test_a_faulty_function_is_told_why(problem):
    _, graph, X, y, _ = problem
    with pytest.warns(UserWarning, match="same output for every mask"):
        ResidualPropagation(lambda mask: X[:, 0], 0.5).fit(graph, None, y)
    for function, message in (lambda mask: None, "returned None"), (lambda mask: y[mask], "one row for each"):
        with pytest.raises(ValueError, match=message):
            ResidualPropagation(function).fit(graph, None, y)
