import pickle
import warnings
import weakref

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from gmrf.graph import Graph, GraphWarning, ids
from tests import dense


def assert_holds(graph, W):
    np.testing.assert_array_equal(graph.adjacency.toarray(), W)
    for part in [graph.adjacency, *graph.adjacency_by_type.values()]:
        assert isinstance(part, sparse.csr_array)
        assert (part.dtype, part.indices.dtype, part.indptr.dtype) == (np.float64, np.int32, np.int32)
        assert sparse.csr_array((part.data, part.indices, part.indptr), part.shape).has_canonical_format
        assert part.data.all()


@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, sparse.csr_array, sparse.coo_matrix, pd.DataFrame])
def test_a_matrix_is_kept_exactly(weights, form):
    graph = Graph.from_adjacency(form(weights))
    assert_holds(graph, weights)
    assert graph.notes == graph.edge_types == ()
    assert graph.num_edges == np.count_nonzero(weights) // 2
    np.testing.assert_allclose(graph.degrees, weights.sum(axis=1))
    np.testing.assert_array_equal(graph.edges(), np.argwhere(np.triu(weights)))


@settings(max_examples=80)
@given(
    edges=st.lists(st.tuples(*[st.integers(0, 5)] * 2, st.sampled_from([0, 0.5, 1, 3]), st.sampled_from("ab"))),
    names=st.lists(st.integers() | st.text(), min_size=6, max_size=6, unique_by=str),
)
def test_any_edges_give_each_pair_its_largest_weight_of_each_type(edges, names):
    expected = {kind: np.zeros((6, 6)) for *_, kind in edges}
    for i, j, weight, kind in edges:
        if i != j:
            expected[kind][i, j] = expected[kind][j, i] = max(expected[kind][i, j], weight)
    pairs = [(names[i], names[j]) for i, j, *_ in edges]
    with warnings.catch_warnings(action="ignore", category=GraphWarning):
        graph = Graph.from_edges(pairs, [edge[2] for edge in edges], [edge[3] for edge in edges], names)

    assert graph.nodes.tolist() == names
    assert graph.edge_types == tuple(sorted(expected))
    assert_holds(graph, sum(expected.values(), np.zeros((6, 6))))
    for kind, W in expected.items():
        np.testing.assert_array_equal(graph.adjacency_by_type[kind].toarray(), W)


@given(st.lists(st.integers(-3, 20) | st.just(10**15), min_size=2, max_size=9, unique=True))
@pytest.mark.parametrize("form", [list, np.array, pd.DataFrame, lambda pairs: np.array(pairs, float)])
def test_integer_ids_ascend(form, walk):
    graph = Graph.from_edges(form([walk[step : step + 2] for step in range(len(walk) - 1)]))
    assert graph.nodes.tolist() == sorted(walk)
    assert graph.nodes.dtype == np.int64
    assert_holds(graph, dense.path(len(walk))[np.ix_(np.argsort(walk), np.argsort(walk))])


@pytest.mark.parametrize(
    ("pairs", "nodes"),
    [
        ([("10", "9"), ("9", "09")], ["09", "9", "10"]),
        (np.array([["b", "a"]]), ["a", "b"]),
        (pd.DataFrame({"u": ["b"], "v": ["a"]}, dtype="category"), ["a", "b"]),
        (pd.DataFrame({"u": [2**63 + 1], "v": [-1]}), [-1, 2**63 + 1]),
        ([((0, 1), (0, 0))], [(0, 0), (0, 1)]),
        ([("a", 1)], ["a", 1]),
    ],
)
def test_ids_of_any_kind_are_kept(pairs, nodes):
    assert Graph.from_edges(pairs).nodes.tolist() == nodes


@pytest.mark.parametrize("odd", ["24", "0", "07", "00", "-7", "+7", "0x7", "٧", "7.0", "9" * 18, "9" * 30, "a"])
def test_many_text_ids_are_numbered_as_a_few_are(odd, monkeypatch):
    pairs = pd.DataFrame(np.argwhere(np.triu(dense.grid(5)))).astype(str)
    pairs.loc[len(pairs)] = ["12", odd]
    expected = Graph.from_edges(pairs)
    monkeypatch.setattr(ids, "_MANY_IDS", 0)
    graph = Graph.from_edges(pairs)
    pd.testing.assert_index_equal(graph.nodes, expected.nodes)
    assert odd in graph.nodes
    assert_holds(graph, expected.adjacency.toarray())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("pairs", [[(0, 1), (2, 1)], [(0, 1), (1, 0), (1, 2), (2, 1)], [(0, 1), (1, 2), (0, 1)]])
def test_once_both_ways_or_repeated_is_the_same_graph_without_a_warning(pairs):
    assert_holds(Graph.from_edges(pairs), dense.path(3))


@pytest.mark.parametrize(
    ("build", "note"),
    [
        (lambda: Graph.from_edges([(0, 1), (1, 0), (1, 2)]), "one direction only: 1"),
        (lambda: Graph.from_adjacency(np.eye(3, k=1)), "one direction only: 2"),
        (lambda: Graph.from_edges([(0, 1), (1, 2), (2, 2)]), "self-loops: 1"),
        (lambda: Graph.from_edges([(0, 1), (1, 2), (0, 1)], [0.5, 1, 1]), "largest weight.*: 1"),
        (lambda: Graph.from_edges([(0, 1), (1, 2), (0, 2)], [1, 1, 0]), "weight 0: 1"),
    ],
)
def test_changes_are_reported(build, note):
    with pytest.warns(GraphWarning, match=note) as caught:
        graph = build()
    assert_holds(graph, dense.path(3))
    assert " ".join(graph.notes) == str(caught[0].message)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("build", "message"),
    [
        *[
            (lambda bad=bad: Graph.from_edges([("a", "b"), ("b", "c")], [1, bad]), "row 1 .* 'b' to 'c'")
            for bad in (-1, np.nan, np.inf, None, "heavy")
        ],
        (lambda: Graph.from_adjacency([[0, -1], [-1, 0]]), "from 0 to 1, has -1"),
        (lambda: Graph.from_adjacency([[0, 1j], [1j, 0]]), "complex"),
        (lambda: Graph.from_adjacency(np.ones((3, 2))), "square"),
        (lambda: Graph.from_adjacency(np.zeros((2, 2)), nodes="abc"), "2 rows, but 3 nodes"),
        (lambda: Graph.from_adjacency(sparse.coo_array((10**12, 10**12))), "at most"),
        (lambda: Graph.from_edges([(0, 1)], nodes=range(10**12)), "at most"),
        (lambda: Graph.from_edges(np.array([[0, 1, 2], [1, 2, 3]])), "Transpose"),
        (lambda: Graph.from_edges([[0, 1, 2], [1, 2, 3]]), r"\(edges, 2\)"),
        (lambda: Graph.from_edges([("a", "b"), ("b", None)]), "Row 1 .* lacks"),
        (lambda: Graph.from_edges([(0, 1)], weights=[1, 2]), "one number per edge"),
        (lambda: Graph.from_edges([(0, 1)], types=[None]), "no type"),
        (lambda: Graph.from_edges([(0, 1)] * 101, types=range(101)), "at most 100"),
        (lambda: Graph.from_edges([(1003, 7)], nodes=["01003", "7"]), "'1003' meant to be '01003'"),
        (lambda: Graph.from_edges([(0, 1)], nodes=[0, 1, 1]), "more than once in nodes: 1"),
        (lambda: Graph.from_edges([]), "at least one node"),
    ],
)
def test_bad_input_is_refused_with_its_cause(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_a_labelled_matrix_is_joined_by_its_labels():
    W = pd.DataFrame(dense.path(3), index=list("abc"), columns=list("abc"))
    assert_holds(Graph.from_adjacency(W[list("cab")]), dense.path(3))
    assert_holds(Graph.from_adjacency(W, nodes="bac"), dense.star(2))


def test_no_memory_is_shared_with_the_caller():
    W, nodes = sparse.csr_array(2 * dense.path(3)), np.array([5, 6, 7])
    graph = Graph.from_adjacency(W, nodes)
    W.data[:] = nodes[:] = graph.to_adjacency().data[:] = 0
    assert_holds(graph, 2 * dense.path(3))
    assert graph.nodes.tolist() == [5, 6, 7]


def test_a_graph_passes_through_jit_pickle_and_weak_references():
    graph = Graph.from_edges([("a", "b")], [2], ["road"])
    assert jax.jit(lambda graph, x: graph.align(x) @ graph.degrees)(graph, np.ones(2)) == 4
    assert weakref.ref(graph)() is graph
    copy = pickle.loads(pickle.dumps(graph))
    assert copy != graph
    assert repr(copy) == "<Graph: 2 nodes; 1 edges; weighted; types 'road'; ids 'a', 'b'>"


@given(st.permutations(range(5)), st.integers(1, 5), st.sampled_from([int, str]))
def test_pandas_is_joined_by_id(order, count, kind):
    graph = Graph.from_edges([], nodes=["3", "1", "4", "0", "2"])
    known = order[:count]
    aligned = graph.align(pd.DataFrame({"y": known}, index=pd.Index(map(kind, known), name="node")))
    assert aligned.index.equals(graph.nodes)
    np.testing.assert_array_equal(aligned["y"], [i if i in known else np.nan for i in (3, 1, 4, 0, 2)])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (pd.Series([1, 2]), "indexed by row number"),
        (pd.Series([1, 2], ["0", "x"]), "cannot be found in the graph: 'x'"),
        (pd.Series([1, 2], ["0", "0"]), "more than once in y: '0'"),
        (np.ones(3), "one row for each of the graph's 2 nodes"),
        (1.0, "one row for each"),
    ],
)
def test_values_that_cannot_be_joined_are_refused(values, message):
    with pytest.raises(ValueError, match=message):
        Graph.from_edges([], nodes=["1", "0"]).align(values, "y")


@pytest.mark.parametrize("values", [np.ones((2, 3)), sparse.eye_array(2), ["a", None]])
def test_other_values_are_returned_as_they_are(values):
    assert Graph.from_edges([("a", "b")]).align(values) is values
