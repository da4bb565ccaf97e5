import numpy as np
import pytest
from scipy.special import softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

from gmrf import BinaryClassifier, CorrectAndSmooth, Graph, LinearGraphConvolution
from gmrf.estimators.sharpening import POWERS, sharpened
from gmrf.graph.structure import triangle_counts


def communities(inside, across, shares=(0.34, 0.33, 0.33), size=240):
    rng = np.random.default_rng(0)
    codes = rng.choice(len(shares), size, p=shares)
    upper = np.triu(rng.random((size, size)) < np.where(codes[:, None] == codes, inside, across), 1)
    X = 1.5 * np.eye(len(shares))[codes] + rng.normal(size=(size, len(shares)))
    truth, hidden = np.array(["a", "b", "c"], object)[codes], rng.random(size) < 0.5
    return Graph.from_adjacency(upper + upper.T), X, np.where(hidden, None, truth), truth, hidden


@pytest.mark.parametrize(("inside", "across", "gain"), [(0.08, 0.005, 0.15), (0.0, 0.05, -0.01)])
def test_it_helps_where_neighbours_agree_and_does_no_harm_elsewhere(inside, across, gain):
    graph, X, y, truth, hidden = communities(inside, across)
    base = LogisticRegression().fit(X[~hidden], y[~hidden])
    for model in (CorrectAndSmooth(LogisticRegression()), CorrectAndSmooth(base.predict_proba(X))):
        predicted = model.fit(graph, X, y).predict()
        assert np.mean((predicted == truth)[hidden]) >= base.score(X[hidden], truth[hidden]) + gain
        np.testing.assert_array_equal(predicted[~hidden], truth[~hidden])
        np.testing.assert_allclose(model.predict_proba().sum(axis=1), 1)
        assert model.stages_["smoothed"] >= model.stages_["base"] + gain


@pytest.mark.parametrize("options", [{}, {"embedding": 3, "triangles": True}])
def test_without_features(options):
    graph, _, y, truth, hidden = communities(0.08, 0.005)
    model = CorrectAndSmooth(**options).fit(graph, None, y)
    assert np.mean((model.predict() == truth)[hidden]) > 0.9
    assert (model.stages_["base"] > 0.9) == bool(options)


def test_triangles(weights):
    A = (weights > 0).astype(int)
    np.testing.assert_array_equal(triangle_counts(Graph.from_adjacency(weights)), (A @ A @ A).diagonal() // 2)


@pytest.mark.parametrize(("shares", "rare"), [((0.94, 0.06), "b"), ((0.06, 0.94), "a")])
def test_the_threshold_finds_a_rare_class(shares, rare):
    graph, X, y, truth, hidden = communities(0.01, 0.01, shares, size=1000)
    model = BinaryClassifier(LinearGraphConvolution(0)).fit(graph, X, y)
    at_one_half = model.classes_[(model.base_.predict() > 0.5) * 1]
    chosen, plain = (f1_score(truth[hidden], p[hidden], pos_label=rare) for p in (model.predict(), at_one_half))
    assert chosen > max(0.5, plain + 0.2)
    np.testing.assert_array_equal(model.predict()[~hidden], truth[~hidden])


def test_the_binary_route_needs_two_classes():
    with pytest.raises(ValueError, match="needs two classes"):
        BinaryClassifier().fit(*communities(0.08, 0.005)[:3])


def test_the_probabilities_are_calibrated_and_keep_their_classes():
    graph, X, y, truth, hidden = communities(0.008, 0.001, size=1500)
    model = CorrectAndSmooth().fit(graph, X, y)
    classes, confidence = model.predict(), model.predict_proba().max(axis=1)[hidden].mean()
    accuracy = np.mean((classes == truth)[hidden])
    assert confidence == pytest.approx(accuracy, abs=0.03)
    model.power_ = None
    assert model.predict_proba().max(axis=1)[hidden].mean() < accuracy - 0.1
    np.testing.assert_array_equal(model.predict(), classes)


def test_no_power_turns_a_narrow_win_into_a_tie():
    assert sharpened(np.array([[np.nextafter(0.5, 0), 0.5]]), POWERS[0]).argmax() == 1


def test_a_fixed_base_calibrates_only_if_it_did_not_memorise_the_labels():
    graph, X, y, truth, hidden = communities(0.008, 0.001, size=1500)
    forest = RandomForestClassifier(20, random_state=0).fit(X[~hidden], truth[~hidden]).predict_proba(X)
    assert "not calibrated" in str(CorrectAndSmooth(forest).fit(graph, X, y).summary())
    assert CorrectAndSmooth(softmax(1.5 * X, axis=1)).fit(graph, X, y).power_ > 1
