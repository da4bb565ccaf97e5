import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.base import clone

import gmrf
from gmrf import Graph, GraphClassifier
from gmrf.estimators.default.softmax import Softmax
from tests import dense

AFFINITIES = {
    "alike": 0.06 * np.eye(3) + 0.004,
    "opposed": 0.04 * (1 - np.eye(3)),
    "paired": np.array([[0.07, 0, 0], [0, 0, 0.07], [0, 0.07, 0]]) + 0.003,
}


def communities(kind="alike", seed=0, size=120):
    """Three classes, whose features alone give an accuracy of about 0.63."""
    rng, truth = np.random.default_rng(seed), np.repeat([0, 1, 2], size)
    graph = gmrf.synthetic.block_model([size] * 3, AFFINITIES[kind], seed)
    X = np.eye(3)[truth] + rng.normal(size=(3 * size, 3))
    return graph, X, truth, np.where(rng.random(3 * size) < 0.4, truth, np.nan)


def accuracy(predicted, truth, y):
    return np.mean((predicted == truth)[np.isnan(y)])


@pytest.fixture(scope="module")
def case():
    graph, X, truth, y = communities()
    return graph, X, truth, y, GraphClassifier().fit(graph, X, y)


@pytest.mark.parametrize(("kind", "method"), [*((kind, "exact") for kind in AFFINITIES), ("paired", "matrix-free")])
def test_it_uses_the_graph_whichever_classes_link(kind, method):
    graph, X, truth, y = communities(kind)
    fitted = GraphClassifier(method=method).fit(graph, X, y)
    score, summary = accuracy(fitted.predict(), truth, y), fitted.summary()
    assert score > 0.88
    assert fitted.predict_proba().max(axis=1)[np.isnan(y)].mean() == pytest.approx(score, abs=0.05)
    assert summary["held-out accuracy"] > summary["held-out accuracy, features alone"] + 0.1


def test_the_softmax_recovers_its_weights():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(2, 20_000, 3))
    truth = softmax(2 * scores[0] + scores[1] @ np.roll(np.eye(3), 1, axis=1) / 2 + [0, 1, -1], axis=1)
    labels = (rng.random((20_000, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    assert np.abs(Softmax.fit(scores, labels, np.full(3, 1 / 3))(scores) - truth).mean() < 0.01


def test_new_labels_and_another_graph(case):
    *_, truth, y, fitted = case
    fewer = np.where(np.arange(360) % 2, y, np.nan)
    assert accuracy(fitted.predict(y=fewer), truth, y) > 0.8
    assert not np.allclose(fitted.predict_proba(y=fewer), fitted.predict_proba())
    graph, X, truth, y = communities(seed=1, size=110)
    blind, helped = (accuracy(fitted.predict(graph, X, labels), truth, y) for labels in (None, y))
    assert helped > blind > accuracy(X.argmax(axis=1), truth, y)  # the best rule that ignores the graph


@pytest.mark.parametrize("names", [["=1+1", "a", "b"], [-1, 0, 5]])
def test_class_names_and_node_order_do_not_matter(case, names):
    graph, X, truth, y, fitted = case
    order = np.random.default_rng(0).permutation(360)
    shuffled = Graph.from_adjacency(graph.adjacency[order][:, order], nodes=order)
    labels = pd.Series(np.array(names, object)[truth]).where(~np.isnan(y))
    probabilities = GraphClassifier().fit(shuffled, X[order], labels).predict_proba()
    np.testing.assert_allclose(probabilities.sort_index()[names], fitted.predict_proba(), atol=1e-4)


def test_clones_pickles_and_saved_files_repeat_it_exactly(tmp_path, case):
    graph, X, _, y, fitted = case
    gmrf.save(fitted, path := tmp_path / "model.gmrf")
    for copy in (clone(fitted).fit(graph, X, y), pickle.loads(pickle.dumps(fitted)), gmrf.load(path)):
        np.testing.assert_array_equal(copy.predict_proba(), fitted.predict_proba())


def test_a_class_with_one_label_stays_rare(case):
    graph, X, truth, y, _ = case
    y = np.r_[3, y[1:]]
    fitted = GraphClassifier().fit(graph, X, y)
    assert fitted.predict()[0] == 3
    assert 0 < fitted.predict_proba()[np.isnan(y), 3].mean() < 0.02
    assert accuracy(fitted.predict(), truth, y) > 0.88


def test_one_label_for_each_class():
    graph = Graph.from_adjacency(np.kron(np.eye(2), dense.clique(6)))
    y = np.array(["a", *[None] * 10, "b"])
    assert list(GraphClassifier().fit(graph, None, y).predict()) == ["a"] * 6 + ["b"] * 6


@pytest.mark.parametrize("labels", [["a"], ["a", "a"], ["a", "b", "a"]])
def test_awkward_graphs_and_few_labels(weights, labels):
    y, X = np.array(labels + [None] * (len(weights) - len(labels))), np.ones((len(weights), 2))
    fitted = GraphClassifier().fit(Graph.from_adjacency(weights), X, y)
    np.testing.assert_allclose(fitted.predict_proba().sum(axis=1), 1)
    assert list(fitted.predict()[: len(labels)]) == labels
    assert "classification" in str(fitted.summary())
