from collections import Counter
from itertools import compress

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import block_diag
from sklearn.metrics import r2_score

import gmrf
from gmrf.tasks import colour_refinement, may_be_isomorphic, subtree_features
from gmrf.tasks.batches import BatchLoss, GraphSet, _batches, _stacked, outputs
from gmrf.tasks.readouts import SumReadout
from gmrf.tasks.unions import disjoint_union
from tests import dense

as_graph = gmrf.Graph.from_adjacency
HEXAGON = gmrf.Graph.from_networkx(nx.cycle_graph(6))
TRIANGLES, PATH = as_graph(block_diag(dense.clique(3), dense.clique(3))), as_graph(dense.path(6))


def unlabelled(graphs):
    adjacency, starts = disjoint_union(graphs)
    return GraphSet(adjacency, starts, np.ones((starts[-1], 1), np.float32))


def gin():
    return SumReadout(1, 4, depth=3, width=16, rng=np.random.default_rng(0))


def test_wl_and_gin_cannot_tell_a_six_cycle_from_two_triangles():
    assert may_be_isomorphic(HEXAGON, TRIANGLES)
    assert not may_be_isomorphic(HEXAGON, PATH)
    hexagon, triangles, path = outputs(gin(), unlabelled([HEXAGON, TRIANGLES, PATH]))
    np.testing.assert_allclose(hexagon, triangles, atol=1e-6)
    assert np.abs(hexagon - path).max() > 1e-3


def test_colours_of_a_path_are_distances_from_its_ends():
    assert colour_refinement(PATH).tolist() == [0, 1, 2, 2, 1, 0]
    assert colour_refinement(PATH, list("abbbbb")).tolist() == [0, 1, 2, 3, 4, 5]
    assert not may_be_isomorphic(HEXAGON, TRIANGLES, list("abbbbb"), list("abbbbb"))


@given(st.integers(0, 999))
def test_stable_colours_are_those_of_refining_every_node_in_every_round(seed):
    W, rng = block_diag(dense.path(70), dense.grid(7), dense.path(70)), np.random.default_rng(seed)
    for ends in rng.choice(189, (seed % 3, 2), replace=False):
        W[ends, ends[::-1]] = 1
    labels = colours = (rng.random(189) < 0.01).tolist()
    while True:
        seen, numbers = [(own, *sorted(compress(colours, row))) for own, row in zip(colours, W, strict=True)], {}
        if colours == (colours := [numbers.setdefault(view, len(numbers)) for view in seen]):
            break
    assert colour_refinement(as_graph(W), labels).tolist() == colours


@given(st.integers(0, 999))
def test_a_graph_may_be_isomorphic_to_its_own_shuffle(seed):
    W, rng = dense.random_weights(15, 0.2, seed), np.random.default_rng(seed)
    order, labels = rng.permutation(15), rng.integers(3, size=15)
    assert may_be_isomorphic(as_graph(W), as_graph(W[order][:, order]), labels, labels[order])


@given(st.integers(0, 999), st.integers(0, 3))
def test_subtree_features_give_the_kernel_of_explicit_subtrees(seed, rounds):
    matrices = [dense.random_weights(8, 0.3, seed + shift) for shift in range(4)]
    labels, counts = np.random.default_rng(seed).integers(2, size=(4, 8)), []
    for W, own in zip(matrices, labels, strict=True):
        trees = [(label,) for label in own]
        counts.append(Counter(trees))
        for _ in range(rounds):
            trees = [
                (tree, tuple(sorted(trees[j] for j in np.flatnonzero(row)))) for tree, row in zip(trees, W, strict=True)
            ]
            counts[-1].update(trees)
    kernel = [[sum(first[tree] * second[tree] for tree in first) for second in counts] for first in counts]
    features = subtree_features([as_graph(W) for W in matrices], labels, rounds)
    np.testing.assert_array_equal((features @ features.T).toarray(), kernel)


def test_batching_changes_no_output_and_no_loss(route):
    graphs = [as_graph(W) for W in [dense.clique(200), dense.path(900), *[dense.star(2)] * 200, dense.path(1)]]
    network, together = gin(), outputs(gin(), unlabelled(graphs))
    for position in (0, 1, 150, -1):
        np.testing.assert_allclose(outputs(network, unlabelled([graphs[position]]))[0], together[position], 1e-4)

    batches = _batches(unlabelled(graphs), np.arange(len(graphs)), np.zeros(len(graphs), np.float32))
    loss = BatchLoss(_stacked(batches), 1, (1, len(batches)), 1.0).held_out_loss(network)
    assert loss == pytest.approx(np.sum(together[1:, 0] ** 2), rel=1e-4)


@pytest.fixture(scope="module")
def molecules():
    """Paths of two kinds of atom, and the number of bonds that join unlike ones."""
    rng = np.random.default_rng(0)
    atoms = [rng.choice(["C", "N"], rng.integers(4, 9)) for _ in range(200)]
    bonds = np.array([np.sum(own[1:] != own[:-1]) for own in atoms], float)
    return [as_graph(dense.path(len(own))) for own in atoms], atoms, bonds


@pytest.mark.parametrize("method", ["wl", "gin"])
def test_both_methods_classify_and_regress_new_graphs(molecules, method, tmp_path):
    graphs, atoms, bonds = molecules
    settings, classes = {"method": method, "depth": 3, "width": 16}, np.where(bonds > 2, "mixed", "plain")
    classifier = gmrf.WholeGraphClassifier(**settings).fit(graphs[:150], atoms[:150], classes[:150])
    assert np.mean(classifier.predict(graphs[150:], atoms[150:]) == classes[150:]) > 0.9
    gmrf.save(classifier, tmp_path / "model.gmrf")
    probabilities = gmrf.load(tmp_path / "model.gmrf").predict_proba(graphs, atoms)
    np.testing.assert_array_equal(probabilities, classifier.predict_proba(graphs, atoms))

    regressor = gmrf.WholeGraphRegressor(**settings).fit(graphs[:150], atoms[:150], 1e9 + bonds[:150])
    assert r2_score(bonds[150:], regressor.predict(graphs[150:], atoms[150:]) - 1e9) > 0.95


def test_structure_alone_classifies_and_a_lone_class_does_no_harm():
    graphs, classes = [HEXAGON, PATH] * 6 + [as_graph(dense.star(9))], [0, 1] * 6 + [2]
    model = gmrf.WholeGraphClassifier().fit(graphs, None, classes)
    assert model.method_ == "wl"
    assert model.predict([PATH, TRIANGLES]).tolist() == [1, 0]


def test_categories_that_come_back_as_floats_are_refused():
    model = gmrf.WholeGraphClassifier().fit([PATH, PATH], [[1] * 6, [2] * 6], ["a", "b"])
    assert model.predict([PATH], [[2] * 6]) == ["b"]
    with pytest.raises(ValueError, match="fitted as categories"):
        model.predict([PATH], [[2.0] * 6])


def test_continuous_features_go_to_gin_by_default_and_are_summed_by_wl(molecules):
    graphs, rng = molecules[0], np.random.default_rng(0)
    tables = [pd.DataFrame({"mass": rng.normal(size=graph.num_nodes)}) for graph in graphs]
    masses = np.array([table.mass.sum() for table in tables])
    for method, used in [("auto", "gin"), ("wl", "wl")]:
        model = gmrf.WholeGraphRegressor(method, depth=1, width=4).fit(graphs[:150], tables[:150], masses[:150])
        assert model.method_ == used
        assert r2_score(masses[150:], model.predict(graphs[150:], tables[150:])) > 0.95


@pytest.mark.parametrize(
    ("graphs", "features", "y", "cause"),
    [
        (PATH, None, [0], "list of"),
        ([PATH, PATH], None, [0], "one value for each"),
        ([PATH, PATH], None, ["a", None], "missing for graph 1"),
        ([PATH, PATH], [np.ones(6)], [0, 1], "features for 1"),
        ([PATH, PATH], [np.ones(6), np.ones(5)], [0, 1], "graph 1"),
        ([PATH, PATH], [np.ones((6, 2)), np.ones((6, 3))], [0, 1], "other feature columns"),
    ],
)
def test_bad_input_is_named(graphs, features, y, cause):
    with pytest.raises(ValueError, match=cause):
        gmrf.WholeGraphClassifier().fit(graphs, features, y)


def test_a_wild_label_is_left_out_with_its_graph():
    graphs, y = [as_graph(dense.path(size)) for size in range(2, 42)], np.arange(2.0, 42)
    features = [np.arange(graph.num_nodes) % 2 for graph in graphs]
    expected = gmrf.WholeGraphRegressor().fit(graphs[1:], features[1:], y[1:]).predict(graphs, features)
    with pytest.warns(gmrf.DataWarning, match="123456 at node 0"):
        model = gmrf.WholeGraphRegressor().fit(graphs, features, np.r_[123456, y[1:]])
    np.testing.assert_allclose(model.predict(graphs, features), expected)
