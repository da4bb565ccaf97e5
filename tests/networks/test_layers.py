import equinox as eqx
import jax
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import gmrf
from gmrf.networks import GCN, GIN, SGC, ChebNet, GraphSAGE, MessagePassing, Network, SpectralNet
from gmrf.networks.spectral import Chebyshev
from tests import dense


class Gather(MessagePassing):
    def combine(self, own, neighbours):
        return neighbours


def features(size, columns=3):
    return np.random.default_rng(0).normal(size=(size, columns))


def in_mean_weights(W):
    return W / W[W > 0].mean() if W.any() else W


def renormalised(W):
    return dense.normalized(in_mean_weights(W) + np.eye(len(W)))


def test_aggregations_match_their_formulas(weights, route):
    graph, X, W = gmrf.Graph.from_adjacency(weights), features(len(weights)), in_mean_weights(weights)
    expected = {
        "sum": W @ X,
        "mean": W @ X / W.sum(axis=1, keepdims=True).clip(1e-12),
        "max": [X[row > 0].max(axis=0) if row.any() else np.zeros(3) for row in W],
        "renormalised": renormalised(weights) @ X,
    }
    for aggregation, values in expected.items():
        np.testing.assert_allclose(Network([Gather(aggregation)])(graph, X), values, atol=1e-5)


def test_gcn_and_sgc_match_their_formulas(weights):
    graph, X, A = gmrf.Graph.from_adjacency(weights), features(len(weights)), renormalised(weights)
    gcn, sgc = GCN(width=8).build(3, 2), SGC(depth=3).build(3, 2)
    first, second = (np.asarray(layer.weight) for layer in gcn.layers)
    np.testing.assert_allclose(gcn(graph, X), A @ np.maximum(A @ X @ first, 0) @ second, atol=1e-5)
    np.testing.assert_allclose(sgc(graph, X), A @ A @ A @ X @ sgc.layers[0].weight, atol=1e-5)


def test_first_order_chebnet_with_tied_weights_is_the_gcn_layer(weights):
    layer = Chebyshev(3, 2, np.random.default_rng(0), order=1)
    weight, X = layer.weights[0], features(len(weights))
    tied = Network([eqx.tree_at(lambda layer: layer.weights, layer, (weight, -weight))])
    before_renormalisation = (np.eye(len(X)) + dense.normalized(weights)) @ X @ weight
    np.testing.assert_allclose(tied(gmrf.Graph.from_adjacency(weights), X), before_renormalisation, atol=1e-5)


@given(order=st.integers(1, 5), seed=st.integers(0, 99))
def test_chebnet_filters_the_spectrum_by_chebyshev_polynomials(order, seed):
    W, X = dense.random_weights(12, 0.4, seed), features(12)
    graph, network = gmrf.Graph.from_adjacency(W), ChebNet(depth=1, order=order).build(3, 2)
    (layer,), (values, vectors) = network.layers, np.linalg.eigh(-dense.normalized(W))
    gains = np.polynomial.chebyshev.chebvander(values, order).T
    expected = sum(vectors * gain @ vectors.T @ X @ weight for gain, weight in zip(gains, layer.weights, strict=True))
    neighbourhood = network.neighbourhood(graph)
    prepared = layer.prepare(neighbourhood, np.pad(X, [(0, 256 - 12), (0, 0)]))
    np.testing.assert_allclose(network(graph, X), expected, atol=1e-4)
    np.testing.assert_allclose(layer(neighbourhood, prepared)[:12], expected, atol=1e-4)


def test_a_spectral_filter_acts_on_the_leading_eigenvectors():
    W, X = dense.random_weights(12, 0.4, 0), features(12)
    network = SpectralNet(depth=1, width=2, num_eigenvectors=4).build(3, 1)
    gains = features(4, 2)
    layer = eqx.tree_at(lambda layer: layer.gains, network.layers[0], gains)
    V = np.linalg.eigh(dense.normalized(W + W.mean()))[1][:, :-5:-1]
    expected = V @ ((1 + gains) * (V.T @ X @ layer.weight)) + X @ layer.own.weight
    alone = eqx.tree_at(lambda network: network.layers, network, (layer,))
    np.testing.assert_allclose(alone(gmrf.Graph.from_adjacency(W), X), expected, atol=1e-4)


@pytest.mark.parametrize("estimator", [GCN(), GraphSAGE(), GIN(), ChebNet(), SpectralNet()], ids=str)
def test_sparse_features_give_what_dense_ones_give(estimator):
    graph, X = gmrf.Graph.from_adjacency(dense.grid(4)), features(16).clip(0)
    network = estimator.build(3, 2)
    np.testing.assert_allclose(network(graph, sparse.csr_array(X)), network(graph, X), atol=1e-4)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="only the CPU reorders a graph")
def test_rows_follow_the_nodes_of_a_graph_that_is_reordered_on_the_device():
    order = np.random.default_rng(0).permutation(40_000)
    graph, X = gmrf.Graph.from_edges(np.column_stack([order[:-1], order[1:]])), features(40_000)
    network = Network([GraphSAGE(width=2, aggregation="sum").build(3, 1).layers[0]])
    expected = graph.adjacency @ X @ network.layers[0].weight + X @ network.layers[0].own_weight
    assert gmrf.graph.operators.normalized_adjacency(graph).order is not None
    for rows in (X, sparse.csr_array(X)):
        np.testing.assert_allclose(network(graph, rows), expected, atol=1e-4)


def test_a_module_trains_in_an_optax_loop_of_ones_own():
    W, X = dense.grid(6), features(36)
    graph, y = gmrf.Graph.from_adjacency(W), renormalised(W) @ X[:, 0]
    network, optimiser = GCN(depth=1).build(3, 1), optax.adam(0.05)

    @jax.jit
    def step(network, state, X):
        loss, slopes = jax.value_and_grad(lambda network: ((network(graph, X)[:, 0] - y) ** 2).mean())(network)
        change, state = optimiser.update(slopes, state)
        return optax.apply_updates(network, change), state, loss

    state = optimiser.init(network)
    for _ in range(300):
        network, state, loss = step(network, state, X)
    assert loss < 1e-6
