import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gmrf
from gmrf.cli import main
from gmrf.cli.links import Method
from gmrf.networks import GIN
from gmrf.synthetic.graphs import watts_strogatz
from gmrf.tasks import split_edges, split_edges_by_time
from gmrf.tasks.batches import outputs
from gmrf.tasks.edge_splits import draw_non_edges, two_sides
from gmrf.tasks.links import METHODS
from gmrf.tasks.local_scores import LOCAL_SCORES, local_scores
from gmrf.tasks.readouts import PairReadout
from gmrf.tasks.subgraphs import NUM_FEATURES, NUM_LABELS, enclosing_subgraphs
from tests import dense


def as_set(pairs):
    return {frozenset(pair) for pair in pairs.tolist()}


def random_graph(seed):
    return gmrf.Graph.from_adjacency(dense.random_weights(14, 0.35, seed))


def without_edge(graph, pair):
    W = graph.adjacency.toarray()
    W[pair, pair[::-1]] = 0
    return gmrf.Graph.from_adjacency(W)


def test_fixed_scores_match_their_formulas(weights):
    graph, A = gmrf.Graph.from_adjacency(weights), (weights > 0).astype(float)
    covariance, pairs = dense.residual_covariance(weights, 0.9), np.argwhere(1 - np.eye(len(A)))
    marginals = np.linalg.inv([covariance[np.ix_(pair, pair)] for pair in pairs])
    expected = {
        "common_neighbours": (A @ A)[*pairs.T],
        "adamic_adar": (A / np.log(A.sum(axis=0).clip(2)) @ A)[*pairs.T],
        "katz": np.linalg.inv(np.eye(len(A)) - 0.001 * A)[*pairs.T],
        "covariance": covariance[*pairs.T],
        "partial_correlation": -marginals[:, 0, 1] / np.sqrt(marginals[:, 0, 0] * marginals[:, 1, 1]),
    }
    for method, scores in expected.items():
        np.testing.assert_allclose(gmrf.LinkPredictor(method).fit(graph).score_pairs(pairs), scores, atol=1e-9)


def test_field_scores_for_more_nodes_than_one_turn_takes():
    W, pairs = dense.grid(12), np.column_stack([np.arange(143, 0, -1), np.arange(142, -1, -1)])
    scores = gmrf.LinkPredictor("covariance", alpha=-0.5).fit(gmrf.Graph.from_adjacency(W)).score_pairs(pairs)
    np.testing.assert_allclose(scores, dense.residual_covariance(W, -0.5)[*pairs.T], atol=1e-9)


@given(st.integers(0, 999))
def test_three_step_scores_count_paths_from_either_end(seed):
    graph = random_graph(seed)
    A, pairs = ((graph.adjacency > 0).toarray().astype(float), draw_non_edges(graph, 20, np.random.default_rng(0)))
    scores = local_scores(graph, pairs)
    expected = {"three_paths": A @ A @ A, "normalised_three_paths": A @ dense.normalized(A) @ A}
    for name, matrix in expected.items():
        np.testing.assert_allclose(scores[:, LOCAL_SCORES.index(name)], matrix[*pairs.T])
    np.testing.assert_array_equal(local_scores(graph, pairs[:, ::-1]), scores)


@given(st.integers(0, 999))
def test_an_example_edge_looks_exactly_as_it_would_if_it_were_missing(seed):
    graph = random_graph(seed)
    for pair in graph.edges()[:8]:
        both = graph, without_edge(graph, pair)
        np.testing.assert_allclose(*(local_scores(one, pair[None]) for one in both), atol=1e-12)
        present, missing = (enclosing_subgraphs(one, pair[None], hops=2, max_nodes=9) for one in both)
        np.testing.assert_array_equal(present.features, missing.features)
        np.testing.assert_array_equal(present.adjacency.toarray(), missing.adjacency.toarray())


@given(st.integers(0, 999), st.integers(1, 3))
def test_double_radius_labels_match_shortest_paths(seed, hops):
    graph = gmrf.Graph.from_adjacency(dense.random_weights(20, 0.15, seed) > 0)
    network = without_edge(graph, np.array([0, 1])).to_networkx()
    network = network.subgraph(nx.multi_source_dijkstra_path_length(network, {0, 1}, hops))
    near, far = (nx.shortest_path_length(nx.restricted_view(network, [1 - end], []), end) for end in (0, 1))
    ranked = [(low, total - low) for total in range(2, 40) for low in range(1, total // 2 + 1)]
    expected = [
        2 + ranked.index(tuple(sorted([near[node], far[node]]))) if node in near and node in far else int(node < 2)
        for node in network
    ]
    labels = enclosing_subgraphs(graph, np.array([[1, 0]]), hops, 99).features[:, :NUM_LABELS].argmax(axis=1)
    assert sorted(labels) == sorted(np.minimum(expected, NUM_LABELS - 1))


def test_a_capped_subgraph_keeps_the_common_neighbours():
    pairs = [(0, leaf) for leaf in range(2, 60)] + [(1, leaf) for leaf in range(57, 99)]
    subgraph = enclosing_subgraphs(gmrf.Graph.from_edges(pairs), np.array([[0, 1]]), hops=2, max_nodes=8)
    assert subgraph.features[:, :NUM_LABELS].argmax(axis=1).tolist() == [1, 1, 2, 2, 2, 0, 0, 0]


def test_seal_separates_links_with_symmetric_ends_where_node_embeddings_cannot():
    ring, pairs = gmrf.Graph.from_networkx(nx.cycle_graph(8)), np.array([[0, 2], [0, 4], [3, 5]])
    joined = np.asarray(GIN(depth=3).build(1, 8)(ring, np.ones((8, 1))))[pairs].reshape(3, -1)
    assert joined.any()
    np.testing.assert_allclose(joined[0], joined[1], rtol=1e-5)

    seal = PairReadout(NUM_FEATURES, 3, 32, np.random.default_rng(0))
    near, opposite, near_again = outputs(seal, enclosing_subgraphs(ring, pairs, hops=4, max_nodes=48))
    np.testing.assert_allclose(near, near_again, atol=1e-5)
    assert np.abs(near - opposite).max() > 1e-2


@pytest.mark.parametrize("method", ["auto", "seal"])
def test_learned_methods_find_hidden_edges_and_can_be_saved(method, tmp_path):
    split = split_edges(watts_strogatz(120, 6, rewiring=0))
    predictor = gmrf.LinkPredictor(method, max_edges=100, max_nodes=6).fit(split.graph)
    assert predictor.auc(split.hidden, split.non_edges) > 0.9
    gmrf.save(predictor, tmp_path / "links.gmrf")
    scores = gmrf.load(tmp_path / "links.gmrf").score_pairs(split.hidden[:, ::-1])
    np.testing.assert_array_equal(scores, predictor.score_pairs(split.hidden))


def test_nothing_is_learned_where_edges_are_random():
    split = split_edges(gmrf.Graph.from_networkx(nx.gnm_random_graph(500, 5000, seed=0)))
    assert gmrf.LinkPredictor().fit(split.graph).auc(split.hidden, split.non_edges) == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("method", ["auto", "adamic_adar", "covariance"])
def test_suggestions_are_the_best_of_all_new_pairs(method):
    graph = watts_strogatz(1500)
    predictor = gmrf.LinkPredictor(method, max_edges=500).fit(graph)
    strangers = [node for node in range(1, 1500) if not graph.adjacency[0, node]]
    scores = pd.Series(predictor.score_pairs([(0, node) for node in strangers]), strangers)
    suggested = predictor.suggest(0, k=3)
    np.testing.assert_allclose(suggested, scores.nlargest(3))
    np.testing.assert_allclose(suggested, scores[suggested.index])


@given(st.integers(0, 999))
def test_non_edges_are_drawn_without_repeats_until_none_is_left(seed):
    graph = random_graph(seed)
    drawn = draw_non_edges(graph, 1000, np.random.default_rng(seed))
    assert sorted(drawn.tolist()) == np.argwhere(np.triu(graph.adjacency.toarray() == 0, 1)).tolist()


def test_a_random_split_leaves_no_trace_of_the_hidden_edges():
    pairs = random_graph(0).edges()
    graph = gmrf.Graph.from_edges(pairs, pairs.sum(axis=1), pairs[:, 0] % 2, nodes=range(14))
    rest, hidden, non_edges = split_edges(graph, 0.25)
    assert len(hidden) == len(non_edges) == round(len(pairs) / 4)
    assert as_set(rest.edges()) == as_set(pairs) - as_set(hidden)
    assert not as_set(non_edges) & as_set(pairs)
    assert rest.num_edges == len(pairs) - len(hidden)
    np.testing.assert_array_equal(rest.adjacency[*rest.edges().T], rest.edges().sum(axis=1))
    np.testing.assert_array_equal(sum(rest.adjacency_by_type.values()).toarray(), rest.adjacency.toarray())


@pytest.mark.parametrize("times", [["8", "9", "10", "10", "11"], [f"2020-01-0{day}" for day in (1, 2, 3, 3, 4)]])
def test_a_split_by_time_hides_the_newest_and_dates_repeats_from_the_first(times):
    split = split_edges_by_time([("a", "b"), ("b", "c"), ("c", "d"), ("d", "e"), ("b", "a")], times, 0.25)
    assert split.hidden.tolist() == [["c", "d"], ["d", "e"]]
    assert (split.graph.num_nodes, split.graph.num_edges) == (5, 2)


def test_bad_input_is_named():
    path, clique = (gmrf.Graph.from_adjacency(W) for W in (dense.path(5), dense.clique(4)))
    fitted = gmrf.LinkPredictor("katz").fit(path)
    for call, cause in [
        (lambda: fitted.score_pairs([(0, 9)]), "cannot be found"),
        (lambda: fitted.score_pairs([(0, 1), (2, 2)]), "Row 1.*itself"),
        (lambda: fitted.suggest(0, k=0), "k must"),
        (lambda: gmrf.LinkPredictor("jaccard").fit(path), "method must"),
        (lambda: gmrf.LinkPredictor().fit(clique), "Every pair"),
        (lambda: gmrf.LinkPredictor().fit(gmrf.Graph.from_adjacency(np.zeros((3, 3)))), "no edges"),
        (lambda: split_edges(path, 1), "test_fraction"),
        (lambda: split_edges_by_time(path.edges(), [1, 1, 1, 1]), "same time"),
        (lambda: split_edges_by_time(path.edges(), ["1", "2", "soon", "4"]), "row 2.*soon"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()


def test_the_command_suggests_scores_and_tests(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = ["01,02,2001", "02,03,2002", "01,04,2003", "04,03,2004", "03,05,2005", "01,03,2006"]
    (tmp_path / "all.csv").write_text("\n".join(["source,target,year", *rows]))
    (tmp_path / "pairs.csv").write_text("source,target\n05,01\n02,04\n")

    def run(*options):
        assert main(["links", "all.csv", "--method", "common_neighbours", *options]) == 0
        return capsys.readouterr().out

    assert run("--node", "02", "--top", "1").split() == ["source,target,score", "02,04,2.0"]
    assert run("--pairs", "pairs.csv").split() == ["source,target,score", "05,01,1.0", "02,04,2.0"]
    assert json.loads(run("--test-fraction", "0.3", "--json"))["hidden edges"] == 2
    run("--time", "year", "-o", "hidden.csv")
    assert (tmp_path / "hidden.csv").read_text().split() == ["source,target,score", "01,03,2.0"]
    assert main(["links", "all.csv", "--node", "2"]) == 1
    assert "cannot be found" in capsys.readouterr().err
    assert tuple(Method) == METHODS


def test_the_links_of_a_random_bipartite_graph_cannot_be_predicted():
    rng = np.random.default_rng(0)
    graph = gmrf.Graph.from_edges(rng.permutation(400)[np.argwhere(rng.random((250, 150)) < 0.08) + np.array([0, 250])])
    split = gmrf.tasks.split_edges(graph, 0.3)
    predictor = gmrf.LinkPredictor().fit(split.graph)
    assert predictor.auc(split.hidden, split.non_edges) == pytest.approx(0.5, abs=0.04)
    source, sides = graph.nodes[0], two_sides(graph)
    assert (sides[predictor.suggest(source).index] != sides[source]).all()


def test_the_non_edges_of_a_bipartite_graph_are_all_those_between_its_sides():
    graph = gmrf.Graph.from_adjacency(W := dense.grid(3))
    drawn = draw_non_edges(graph, 100, np.random.default_rng(0), two_sides(graph))
    assert sorted(drawn.tolist()) == [[i, j] for i in range(9) for j in range(i, 9) if (i + j) % 2 and not W[i, j]]
    assert two_sides(gmrf.Graph.from_edges([(0, 1), (1, 2), (2, 0), (2, 3), (3, 4)])) is None
