import jax
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import r2_score

import gmrf
from gmrf.graph.coupling import unit_precision
from gmrf.graph.operators import normalized_adjacency
from gmrf.networks import GCN, GIN, MLP, SGC, ChebNet, GraphSAGE, SpectralNet
from gmrf.networks.network import device_rows
from gmrf.networks.objectives import CorrelatedLoss, NodeLoss
from tests import dense

# One size for all, so that the tests share their compiled programs.
W = dense.grid(15)
GRAPH, SIZE = gmrf.Graph.from_adjacency(W), len(W)
X = np.random.default_rng(0).normal(size=(SIZE, 2))
SEEN = np.random.default_rng(1).random(SIZE) < 0.7
PROPAGATION, LOW_PASS = (dense.normalized(W + np.eye(SIZE)), np.linalg.eigh(dense.normalized(W + W.mean()))[1][:, -10:])
SMOOTH = PROPAGATION @ X[:, 0]


def hidden(y):
    return np.where(SEEN, y, np.nan if y.dtype.kind == "f" else None)


def field(alpha):
    return np.linalg.cholesky(dense.residual_covariance(W, alpha)) @ np.random.default_rng(2).normal(size=SIZE)


@pytest.mark.parametrize(
    ("network", "y"),
    [
        (MLP(), abs(X[:, 0])),
        (GCN(), PROPAGATION @ SMOOTH),
        (GraphSAGE(depth=1), SMOOTH - X[:, 1]),
        (SpectralNet(depth=1), LOW_PASS @ LOW_PASS.T @ X[:, 0]),
    ],
    ids=["MLP", "GCN", "GraphSAGE", "SpectralNet"],
)
def test_networks_learn_what_they_can_express(network, y):
    assert r2_score(y[~SEEN], network.fit(GRAPH, X, hidden(y)).predict()[~SEEN]) > 0.9


def test_depth_is_chosen_on_held_out_labels():
    y = np.linalg.matrix_power(PROPAGATION, 3) @ X[:, 0]
    model = SGC(depth="cv").fit(GRAPH, X, hidden(y))
    assert model.depth_ == model.summary()["depth"] == 3
    np.testing.assert_allclose(model.predict(), y, atol=0.02)


@pytest.mark.parametrize("base", [SpectralNet(depth=1), ChebNet(depth=1), GIN(depth=1)], ids=str)
def test_networks_are_bases_for_both_corrections(base):
    y = X[:, 0] + 2 * field(0.99)
    model = gmrf.ResidualPropagation(base, 0.9, residuals="training").fit(GRAPH, X, hidden(y))
    alone = model.base_.predict()
    correction, _ = dense.kriging(dense.residual_covariance(W, 0.9), hidden(y) - alone)
    np.testing.assert_allclose(model.predict(), alone + correction, atol=1e-6)
    assert r2_score(y[~SEEN], model.predict()[~SEEN]) > r2_score(y[~SEEN], alone[~SEEN])

    # The features say nothing of these classes, so the accuracy comes from correcting and smoothing.
    classes = np.where(np.arange(SIZE) < 105, "north", "south")
    predicted = gmrf.CorrectAndSmooth(base).fit(GRAPH, X, hidden(classes)).predict()
    assert np.mean(predicted[~SEEN] == classes[~SEEN]) > 0.9


@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1e12, 0), (1, 1e9)])
def test_predictions_scale_and_shift_with_the_labels(scale, shift):
    plain, moved = (SGC(depth=1).fit(GRAPH, X, hidden(y)).predict() for y in (SMOOTH, scale * SMOOTH + shift))
    np.testing.assert_allclose((moved - shift) / scale, plain, atol=1e-3)


def test_node_order_and_the_unit_of_weight_do_not_matter():
    order, y = np.random.default_rng(0).permutation(SIZE), pd.Series(hidden(SMOOTH + X[:, 1]))
    shuffled = gmrf.Graph.from_adjacency(7 * W[order][:, order], nodes=order)
    plain, other = (SGC(depth=1).fit(graph, pd.DataFrame(X), y).predict() for graph in (GRAPH, shuffled))
    np.testing.assert_allclose(other.sort_index(), plain, atol=1e-3)


@pytest.mark.parametrize("known", [slice(1, None), slice(1, 2)], ids=["equal labels", "one label"])
def test_the_hub_of_a_star_gets_the_only_label(known):
    star, y = gmrf.Graph.from_adjacency(dense.star(40)), np.full(41, np.nan)
    y[known] = 100
    for model in (SGC(), gmrf.ResidualPropagation(SGC(), joint=True)):
        np.testing.assert_allclose(model.fit(star, None, y).predict(), 100)


def test_sparse_features_of_any_scale_classify():
    words, classes = sparse.csr_array(1e6 * np.eye(3)[np.arange(SIZE) % 3]), np.array([-1, 5, 7] * 75)
    model = MLP(depth=1).fit(GRAPH, words, hidden(classes))
    assert sparse.issparse(model.data_.features)
    np.testing.assert_array_equal(model.predict(), classes)
    np.testing.assert_allclose(model.predict_proba().sum(axis=1), 1)


def test_refits_repeat_exactly_and_compile_nothing(compilations):
    first = GCN().fit(GRAPH, X, hidden(SMOOTH)).predict()
    compilations.clear()
    smaller = gmrf.Graph.from_adjacency(dense.path(200))
    GCN(learning_rate=0.1, seed=1).fit(smaller, X[:200], SMOOTH[:200]).predict()
    np.testing.assert_array_equal(GCN().fit(GRAPH, X, hidden(SMOOTH)).predict(), first)
    assert not compilations


def test_the_fitted_module_and_a_saved_copy_predict_alike(tmp_path):
    model = GCN().fit(GRAPH, X, hidden(SMOOTH))
    outputs = np.asarray(model.module_(GRAPH, model.data_.features))[:, 0]
    np.testing.assert_allclose(model.centre_ + model.scale_ * outputs, model.predict(), atol=1e-5)
    gmrf.save(model, tmp_path / "gcn.gmrf")
    np.testing.assert_array_equal(gmrf.load(tmp_path / "gcn.gmrf").predict(), model.predict())


def test_the_joint_loss_has_the_gradient_of_the_marginal_likelihood():
    network, enter, y = SGC(depth=1).build(2, 1), normalized_adjacency(GRAPH).enter, field(0.9)
    nodes = NodeLoss(network.neighbourhood(GRAPH), device_rows(GRAPH, X), enter(y), enter(SEEN), enter(~SEEN))
    slopes = jax.jit(jax.grad(CorrelatedLoss(nodes, unit_precision(GRAPH, 0.9)).loss))(network, 0)

    design = (PROPAGATION @ X)[SEEN]
    residuals = y[SEEN] - design @ np.asarray(network.layers[0].weight)[:, 0]
    weighted = np.linalg.solve(dense.residual_covariance(W, 0.9)[np.ix_(SEEN, SEEN)], residuals)
    np.testing.assert_allclose(slopes.layers[0].weight[:, 0], -2 * design.T @ weighted / SEEN.sum(), atol=1e-3)


@pytest.mark.parametrize("alpha", [-0.95, 0.95])
def test_joint_training_finds_the_correlation_of_the_true_residuals(alpha):
    noise = 3 * field(alpha)
    model = gmrf.ResidualPropagation(SGC(depth=1), joint=True).fit(GRAPH, X, hidden(50 + 10 * SMOOTH + noise))
    truth = gmrf.learning.fit_correlation(GRAPH, hidden(noise))
    assert model.alpha_ == pytest.approx(truth.alpha, abs=0.05)
    assert model.beta_ == pytest.approx(truth.beta, rel=0.15)


def test_joint_training_learns_or_keeps_an_alpha_for_each_edge_type():
    rows, columns = np.kron(np.eye(15), dense.path(15)), np.kron(dense.path(15), np.eye(15))
    pairs = GRAPH.edges()
    graph = gmrf.Graph.from_edges(pairs, types=np.where(rows[*pairs.T] > 0, "row", "column"))
    precision = np.eye(SIZE) - dense.normalized(W, 0.95 * rows - 0.95 * columns)
    y = X[:, 0] + np.linalg.solve(np.linalg.cholesky(precision).T, np.random.default_rng(0).normal(size=SIZE))
    learned = gmrf.ResidualPropagation(MLP(depth=1), joint=True).fit(graph, X, hidden(y)).alpha_
    assert learned["row"] > 0.6
    assert learned["column"] < -0.6
    given = {"row": 0.5, "column": -0.5}
    assert gmrf.ResidualPropagation(MLP(depth=1), given, joint=True).fit(graph, X, hidden(y)).alpha_ == given


@pytest.mark.parametrize(
    ("network", "cause"),
    [
        (GCN(depth=0), "depth"),
        (GCN(width=2.5), "width"),
        (GCN(learning_rate=-1), "learning_rate"),
        (GCN(learning_rate=1e30), "diverged"),
        (ChebNet(order=0), "order"),
        (GraphSAGE(aggregation="median"), "aggregation"),
    ],
)
def test_bad_settings_are_named(network, cause):
    with pytest.raises(ValueError, match=cause):
        network.fit(GRAPH, X, hidden(SMOOTH))
