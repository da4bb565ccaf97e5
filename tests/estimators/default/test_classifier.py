import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import MultinomialNB

import gmrf
from gmrf import Graph, GraphClassifier
from gmrf.estimators.default.stack.linear import ridge_scores, word_scores
from gmrf.estimators.default.stack.softmax import most_probable
from gmrf.estimators.default.stack.terrain import _components
from gmrf.estimators.default.stack.views import Views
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


@pytest.mark.parametrize("kind", AFFINITIES)
def test_it_uses_the_graph_whichever_classes_link(kind):
    graph, X, truth, y = communities(kind)
    fitted = GraphClassifier().fit(graph, X, y)
    score, summary = accuracy(fitted.predict(), truth, y), fitted.summary()
    assert score > 0.88
    assert fitted.predict_proba().max(axis=1)[np.isnan(y)].mean() == pytest.approx(score, abs=0.05)
    assert summary["held-out accuracy"] > summary["held-out accuracy, features alone"] + 0.1


def test_the_softmax_is_penalised_logistic_regression():
    rng = np.random.default_rng(0)
    scores, columns, offsets = rng.normal(size=(2, 60, 3)), rng.normal(size=(60, 2)), rng.normal(size=(60, 3))
    classes, masks = (scores[0] + rng.gumbel(size=(60, 3))).argmax(axis=1), rng.random((2, 60)) < 0.7
    mean, spread = rng.normal(size=8), rng.uniform(0.3, 2, 8)

    def loss(values, mask):
        logits = np.tensordot(values[:2], scores, 1) + columns @ values[2:].reshape(3, 2).T + offsets
        return np.sum(((values - mean) / spread) ** 2) / 2 - log_softmax(logits, axis=1)[mask, classes[mask]].sum()

    for weights, matrix, mask in zip(
        *most_probable(*(np.stack([part] * 2) for part in (scores, columns, offsets)), classes, masks, mean, spread),
        masks,
        strict=True,
    ):
        np.testing.assert_allclose(np.r_[weights, matrix.T.ravel()], minimize(loss, mean, (mask,)).x, atol=0.02)


def small_views(y):
    return Views(y, 3, np.arange(len(y)), np.ones(len(y), bool))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(num_labels=st.integers(4, 29), width=st.integers(1, 40), seed=st.integers(0, 99))
def test_each_view_of_the_ridge_is_a_refit_without_its_fold(num_labels, width, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(40, width)), np.r_[rng.integers(3, size=num_labels), [np.nan] * (40 - num_labels)]
    views, penalty = small_views(y), np.sum(X[:num_labels] ** 2) / num_labels
    scores = ridge_scores(X, views, views.trains)

    def refit(nodes, centre):
        return Ridge(penalty, fit_intercept=False).fit(X[nodes], np.eye(3)[y[nodes].astype(int)] - centre).predict(X)

    for view, is_trained in enumerate(views.trains.T):
        nodes = np.flatnonzero(is_trained)
        centre = np.eye(3)[y[nodes].astype(int)].mean(axis=0)
        np.testing.assert_allclose(np.delete(scores[:, view] - refit(nodes, centre), nodes, axis=0), 0, atol=1e-3)
    np.testing.assert_allclose(scores[0, -1], refit(nodes[1:], centre)[0], atol=1e-3)  # nor does a label see itself


def test_word_scores_are_naive_bayes_without_the_node_itself():
    rng = np.random.default_rng(0)
    counts, y = rng.poisson(0.5, (30, 12)), np.r_[np.arange(24) % 3, [np.nan] * 6]
    scores = word_scores(sparse.csr_array(counts, dtype=np.float32), np.float32(y[:, None, None] == np.arange(3)))[:, 0]
    for node in 0, 1, 29:
        others = np.setdiff1d(np.arange(24), node)
        logs = MultinomialNB(alpha=0.3, fit_prior=False).fit(counts[others], y[others]).predict_log_proba(counts)[node]
        np.testing.assert_allclose(scores[node] * 5 * np.sqrt(1 + counts[node].sum()), logs - logs.mean(), atol=1e-4)


def test_it_reads_what_features_say_of_the_neighbours_classes():
    graph, rng = gmrf.synthetic.grid(30, 30), np.random.default_rng(0)
    truth = rng.random(900) < 0.3
    y = np.where(rng.random(900) < 0.5, truth, np.nan)
    assert accuracy(GraphClassifier().fit(graph, graph.adjacency @ truth, y).predict(), truth, y) > 0.95


@pytest.mark.parametrize("size", [1000, 2400])
def test_trees_find_what_is_not_linear(size):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(size, 3))
    truth = X[:, 0] * X[:, 1] > 0
    y = np.where(np.arange(size) < 200, np.nan, truth)
    fitted = GraphClassifier().fit(Graph.from_adjacency(sparse.csr_array((size, size))), X, y)
    assert accuracy(fitted.predict(), truth, y) > 0.9


@pytest.mark.parametrize("num_labels", [10, 30])
def test_labels_of_pure_noise_earn_no_confidence(num_labels):
    graph, claimed, confidence = gmrf.synthetic.grid(20, 20), [], []
    for rng in map(np.random.default_rng, range(12)):
        y = rng.permutation(np.r_[0, 1, rng.integers(2, size=num_labels - 2), [np.nan] * (400 - num_labels)])
        fitted = GraphClassifier().fit(graph, rng.normal(size=(400, 3)), y)
        claimed.append(fitted.scores_["model"])
        confidence.append(fitted.predict_proba()[np.isnan(y)].max(axis=1))
    assert np.mean(claimed) == pytest.approx(0.5, abs=0.3 / np.sqrt(num_labels))
    assert np.mean(np.concatenate(confidence)) < 0.52 + 0.5 / np.sqrt(num_labels)
    assert np.mean(np.concatenate(confidence) > 0.9) < 0.02


@pytest.mark.parametrize("level", [0.7, 0.9])
def test_sets_hold_the_class_as_often_as_stated(level):
    graph, rng = gmrf.synthetic.grid(60, 60), np.random.default_rng(0)
    truth = rng.integers(4, size=3600)
    X, y = np.eye(4)[truth] + rng.normal(size=(3600, 4)), np.where(rng.random(3600) < 0.4, truth, np.nan)
    sets = GraphClassifier().fit(graph, X, y).predict_set(level=level)
    assert sets[np.arange(3600), truth][np.isnan(y)].mean() == pytest.approx(level, abs=0.03)
    np.testing.assert_array_equal(sets[~np.isnan(y)], np.eye(4)[truth[~np.isnan(y)]])


def test_sets_rule_nothing_out_with_too_few_labels(case):
    *_, y, fitted = case
    few = np.where(np.arange(360) % 30 == 0, y, np.nan)
    assert fitted.predict_set(y=few, level=0.95)[np.isnan(few)].all()
    with pytest.raises(ValueError, match="level must"):
        fitted.predict_set(level=90)


@pytest.mark.parametrize("method", ["exact", "matrix-free"])
def test_many_classes_and_many_sparse_features(method):
    rng, truth = np.random.default_rng(0), np.arange(800) % 100
    words = np.where(
        rng.random((800, 12)) < 0.5,
        10 * truth[:, None] + rng.integers(10, size=(800, 12)),
        rng.integers(10_000, size=(800, 12)),
    )
    X = sparse.csr_array((np.ones(9600), (np.arange(9600) // 12, words.ravel())), (800, 10_000))
    y = np.where(np.arange(800) < 300, truth, np.nan)
    assert accuracy(GraphClassifier(method=method).fit(gmrf.synthetic.grid(20, 40), X, y).predict(), truth, y) > 0.9


def test_rare_positives_are_ranked_and_stay_rare():
    graph, rng = gmrf.synthetic.grid(60, 60), np.random.default_rng(0)
    truth = rng.random(3600) < 0.01
    y = np.where(rng.random(3600) < 0.5, truth, np.nan)
    chances = GraphClassifier().fit(graph, 2 * truth + rng.normal(size=3600), y).predict_proba()[np.isnan(y), 1]
    assert roc_auc_score(truth[np.isnan(y)], chances) > 0.85
    assert 0.005 < chances.mean() < 0.02


def test_labels_picked_by_class_do_not_make_the_classes_equally_common():
    graph, rng = gmrf.synthetic.grid(30, 30), np.random.default_rng(0)
    truth = rng.random(900) < 0.15
    y = np.where(pd.Series(rng.random(900)).groupby(truth).rank() <= 40, truth, np.nan)
    X, uneven = 3 * truth + rng.normal(size=900), np.where(np.arange(900) == np.nanargmax(y), np.nan, y)
    picked, as_found = (GraphClassifier().fit(graph, X, each).predict_proba()[np.isnan(y), 1] for each in (y, uneven))
    assert abs(picked.mean() - truth.mean()) < abs(as_found.mean() - truth.mean()) / 2


def test_each_edge_type_gets_its_own_sign():
    rng, truth = np.random.default_rng(0), np.arange(400) % 2
    edges = np.transpose(gmrf.synthetic.block_model([400], [[0.015]]).adjacency.nonzero())
    graph = Graph.from_edges(edges, types=np.where(np.ptp(truth[edges], axis=1), "foe", "friend"), nodes=range(400))
    y = np.where(rng.random(400) < 0.5, truth, np.nan)
    assert accuracy(GraphClassifier().fit(graph, None, y).predict(), truth, y) > 0.93


def test_new_labels_and_another_graph(case):
    *_, truth, y, fitted = case
    fewer = np.where(np.arange(360) % 2, y, np.nan)
    assert accuracy(fitted.predict(y=fewer), truth, y) > 0.8
    assert not np.allclose(fitted.predict_proba(y=fewer), fitted.predict_proba())
    graph, X, truth, y = communities(seed=1, size=110)
    blind, helped = (accuracy(fitted.predict(graph, X, labels), truth, y) for labels in (None, y))
    assert helped >= blind > accuracy(X.argmax(axis=1), truth, y)  # the best rule that ignores the graph
    assert fitted.predict_proba(graph, X).max(axis=1)[np.isnan(y)].mean() == pytest.approx(blind, abs=0.06)


def test_a_node_with_a_label_in_two_years_does_not_vouch_for_itself():
    graph, rng = gmrf.synthetic.grid(25, 25), np.random.default_rng(0)
    truth = rng.integers(3, size=625)
    X, y = np.eye(3)[truth] + rng.normal(size=(625, 3)), np.where(rng.random(625) < 0.4, truth, np.nan)
    fitted, later = GraphClassifier().fit(graph, X, y), {"X": X + 0.01 * rng.normal(size=X.shape), "y": y}
    confidence = fitted.predict_proba(**later).max(axis=1)[np.isnan(y)].mean()
    assert confidence == pytest.approx(accuracy(fitted.predict(**later), truth, y), abs=0.07)
    assert fitted.predict_set(**later)[np.arange(625), truth][np.isnan(y)].mean() > 0.85


def test_new_labels_that_lack_a_class_are_reported(case):
    *_, y, fitted = case
    with pytest.warns(gmrf.DataWarning, match="hardly be predicted: 2"):
        fitted.predict(y=np.where(y == 2, np.nan, y))


@pytest.mark.parametrize(("scale", "shift"), [(1, 1e9), (1e-30, 0), (1e60, 0)])
def test_the_units_of_sparse_features_and_of_weights_do_not_matter(case, scale, shift):
    graph, X, _, y, fitted = case
    other = Graph.from_adjacency(graph.adjacency * scale**4), sparse.csr_array(X * scale + shift)
    np.testing.assert_allclose(GraphClassifier().fit(*other, y).predict_proba(), fitted.predict_proba(), atol=1e-3)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_quantity_among_many_categories_may_have_any_units(case, form):
    graph, X, truth, y, _ = case
    towns = np.eye(150)[50 * truth + np.random.default_rng(0).integers(50, size=360)]
    plain, large = (GraphClassifier().fit(graph, form(np.c_[towns, each]), y) for each in (X, 1e4 * X + 1e6))
    np.testing.assert_allclose(large.predict_proba(), plain.predict_proba(), atol=1e-3)


def test_the_components_of_hashed_columns_are_those_of_the_svd():
    rng = np.random.default_rng(0)
    used = rng.normal(size=(60, 4)) @ rng.normal(size=(4, 30)) + 0.01 * rng.normal(size=(60, 30))
    rows = sparse.csr_array(used, dtype=np.float32)
    rows.resize(60, 2**20)
    left, sizes, _ = np.linalg.svd(used)
    np.testing.assert_allclose(abs(_components(rows, 3, 0)), abs(left[:, :3] * sizes[:3]), atol=1e-3)


def test_it_is_not_taken_for_a_regressor(case):
    graph, X, _, y, _ = case
    with pytest.raises(ValueError, match="needs a regressor, which GraphClassifier is not"):
        gmrf.BinaryClassifier(GraphClassifier()).fit(graph, X, np.minimum(y, 1))
    with pytest.raises(ValueError, match="needs a classifier, which GraphRegressor is not"):
        gmrf.CorrectAndSmooth(gmrf.GraphRegressor()).fit(graph, X, y)
    with pytest.raises(ValueError, match="holds quantities"):
        GraphClassifier().fit(graph, None, X[:, 0])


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
