from itertools import product

import networkx as nx
import numpy as np
import pytest

from gmrf import Graph, synthetic
from tests import dense


def test_a_grid_is_the_product_of_two_paths():
    assert np.array_equal(synthetic.grid(5).adjacency.toarray(), dense.grid(5))
    assert synthetic.grid(2, 3).edges().tolist() == [[0, 1], [0, 3], [1, 2], [1, 4], [2, 5], [3, 4], [4, 5]]


@pytest.mark.parametrize("rewiring", [0, 0.2])
def test_watts_strogatz_rewires_its_share_of_a_ring(rewiring):
    (hops,) = np.diff(synthetic.watts_strogatz(5000, 4, rewiring).edges()).T
    assert len(hops) == pytest.approx(10_000, abs=10)
    assert np.mean(np.minimum(hops, 5000 - hops) > 2) == pytest.approx(rewiring, abs=0.015)


@pytest.mark.parametrize("degree", [4, 10, 30])
def test_barabasi_albert_has_the_known_power_law(degree):
    share = np.mean(synthetic.barabasi_albert(50_000, 3).degrees >= degree)
    assert share == pytest.approx(3 * 4 / (degree * (degree + 1)), rel=0.1)


def test_blocks_are_joined_at_their_rates():
    W = synthetic.block_model([300, 200], [[0.3, 0.05], [0.05, 1]]).adjacency.toarray()
    assert (W[:300, :300].mean(), W[:300, 300:].mean()) == pytest.approx((0.3, 0.05), abs=0.007)
    assert np.array_equal(W[300:, 300:], dense.clique(200))


def test_geometric_graphs_have_their_degrees():
    assert synthetic.geometric(20_000, 8).degrees.mean() == pytest.approx(8, rel=0.03)
    assert synthetic.nearest_neighbours(500, 4).degrees.min() == 4


@pytest.mark.parametrize("mean_degree", [2, 6, 15])
def test_a_spatial_power_law_has_its_degree_and_hubs(mean_degree):
    degrees = synthetic.spatial_power_law(50_000, mean_degree).degrees
    assert degrees.mean() == mean_degree and degrees.min() >= 1
    far, further = np.mean(degrees >= 3 * mean_degree), np.mean(degrees >= 9 * mean_degree)
    assert 1.5 < np.log(far / further) / np.log(3) < 3.2  # an exponential tail would give 5 or more


def test_a_spatial_power_law_has_communities():
    network = synthetic.spatial_power_law(2000).to_networkx()
    assert nx.community.modularity(network, nx.community.louvain_communities(network, seed=0)) > 0.8


@pytest.mark.parametrize(
    "build",
    [
        lambda: synthetic.watts_strogatz(100, 5),
        lambda: synthetic.barabasi_albert(3, 3),
        lambda: synthetic.block_model([5, 5], [[0.1, 0.2], [0.3, 0.1]]),
        lambda: synthetic.grid(10**6),
        lambda: synthetic.spatial_power_law(100, 50),
    ],
)
def test_impossible_graphs_are_refused(build):
    with pytest.raises(ValueError, match=r"must|at most"):
        build()


@pytest.mark.parametrize("coupling", [-0.4, 0.4])
def test_ising_spins_follow_the_boltzmann_law(coupling):
    W, field, copies = dense.random_weights(4, 0.9, seed=0) / 3, np.array([0.3, 0, -0.2, 0.1]), 20_000
    pairs = np.argwhere(np.triu(W))
    graph = Graph.from_edges(
        (4 * np.arange(copies)[:, None, None] + pairs).reshape(-1, 2), np.tile(W[tuple(pairs.T)], copies)
    )
    spins = synthetic.ising(graph, coupling, np.tile(field, copies), sweeps=30).reshape(copies, 4)
    states = np.array(list(product([-1, 1], repeat=4)))
    weights = np.exp(coupling * np.einsum("si,ij,sj->s", states, W, states) / 2 + states @ field)
    np.testing.assert_allclose(np.bincount((spins > 0) @ [8, 4, 2, 1]) / copies, weights / weights.sum(), atol=0.01)
