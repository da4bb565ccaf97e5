from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gmrf.graph import Graph, GraphWarning
from tests import dense

pytestmark = pytest.mark.filterwarnings("error::gmrf.graph.GraphWarning")


def named(W):
    return Graph.from_adjacency(W, [f"0{number}" for number in range(len(W), 0, -1)])


@pytest.mark.parametrize("library", ["networkx", "libpysal"])
def test_a_round_trip_keeps_ids_order_and_weights(weights, library):
    pytest.importorskip(library)
    graph = named(weights)
    back = getattr(Graph, f"from_{library}")(getattr(graph, f"to_{library}")())
    assert back.nodes.equals(graph.nodes)
    np.testing.assert_array_equal(back.adjacency.toarray(), weights)


def test_networkx_keeps_types_and_reports_directions():
    networkx = pytest.importorskip("networkx")
    graph = Graph.from_edges([(0, 1), (0, 1), (1, 2)], [2, 3, 4], ["rail", "road", "road"])
    back = Graph.from_networkx(graph.to_networkx(), edge_type="type")
    assert {name: W.sum() for name, W in back.adjacency_by_type.items()} == {"rail": 4, "road": 14}
    assert Graph.from_networkx(networkx.grid_2d_graph(2, 2)).nodes[1] == (0, 1)
    with pytest.warns(GraphWarning, match="undirected"):
        Graph.from_networkx(networkx.DiGraph([(0, 1)]))
    with pytest.raises(ValueError, match="'lenght'"):
        Graph.from_networkx(graph.to_networkx(), weight="lenght")


def test_pyg_keeps_weights_types_and_isolated_nodes():
    pytest.importorskip("torch_geometric")
    graph = Graph.from_edges([(0, 1), (0, 1), (1, 2)], [2, 3, 4], ["rail", "road", "road"], range(4))
    data = graph.to_pyg()
    assert data.validate() and data.is_undirected()
    back = Graph.from_pyg(data, nodes="abcd")
    assert back.nodes.tolist() == list("abcd")
    for number, W in enumerate(graph.adjacency_by_type.values()):
        np.testing.assert_array_equal(back.adjacency_by_type[number].toarray(), W.toarray())


def test_an_edge_index_is_read_by_columns():
    graph = Graph.from_pyg(np.array([[0, 1, 1, 2], [1, 0, 2, 1]]))
    np.testing.assert_array_equal(graph.adjacency.toarray(), dense.path(3))
    with pytest.raises(ValueError, match=r"\(2, edges\)"):
        Graph.from_pyg(np.zeros((3, 2), int))
    with pytest.raises(ValueError, match="from 0 to 1"):
        Graph.from_pyg(np.array([[0, 1], [1, 2]]), nodes="ab")


def test_row_standardised_weights_give_their_originals(weights):
    libpysal = pytest.importorskip("libpysal")
    remembering = named(weights).to_libpysal()
    forgetting = libpysal.graph.Graph.from_W(remembering).transform("r")
    remembering.transform = "r"
    np.testing.assert_array_equal(Graph.from_libpysal(remembering).adjacency.toarray(), weights)
    recovered = Graph.from_libpysal(forgetting)
    assert recovered.nodes.equals(named(weights).nodes)
    np.testing.assert_allclose(recovered.adjacency.toarray() * weights.max(), weights)


@given(seed=st.integers(0, 999), density=st.floats(0.05, 0.5))
def test_standardised_weights_are_recovered_up_to_each_components_scale(seed, density):
    libpysal = pytest.importorskip("libpysal")
    W = dense.random_weights(15, density, seed)
    P = W / np.maximum(W.sum(axis=1, keepdims=True), 1e-9)
    graph = Graph.from_libpysal(libpysal.weights.full2W(P, silence_warnings=True))
    np.testing.assert_allclose(dense.normalized(graph.adjacency.toarray()), dense.normalized(W))


@given(seed=st.integers(0, 999), neighbours=st.integers(1, 11))
def test_nearest_neighbours_match_a_full_search(seed, neighbours):
    points = np.random.default_rng(seed).normal(size=(12, 3))
    ranks = np.linalg.norm(points[:, None] - points, axis=2).argsort().argsort()
    chosen = (ranks >= 1) & (ranks <= neighbours)
    graph = Graph.from_coordinates(points, neighbours)
    np.testing.assert_array_equal(graph.adjacency.toarray(), chosen | chosen.T)


def test_coincident_points_get_all_their_neighbours():
    assert Graph.from_coordinates(np.zeros((9, 2)), 2).degrees.min() >= 2


def test_geographic_neighbours_cross_the_date_line():
    points = pd.DataFrame({"longitude": [179, -179, 170, 169], "latitude": 0}, index=list("abcd"))
    graph = Graph.from_coordinates(points, 1, geographic=True)
    assert graph.nodes.tolist() == list("abcd")
    assert graph.edges().tolist() == [[0, 1], [2, 3]]


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        ([[0, 0], [1, np.nan]], {"neighbours": 1}, "Row 1"),
        ([[0, 0], [1, 1]], {"neighbours": 2}, "from 1 to 1"),
        ([[0, 120], [1, 1]], {"neighbours": 1, "geographic": True}, "longitude, latitude"),
    ],
)
def test_bad_points_are_refused(points, options, message):
    with pytest.raises(ValueError, match=message):
        Graph.from_coordinates(points, **options)


@pytest.mark.parametrize("names", [["lat", "lon"], ["Latitude", "Longitude"], ["y_lat", "x_lng"]])
@pytest.mark.parametrize("geographic", [None, True])
def test_latitude_and_longitude_are_taken_by_name_on_the_sphere(names, geographic):
    # Across the date line, and where a degree of longitude is short.
    points = pd.DataFrame([[80, 179], [80, -179], [77, 179], [76, 179]], list("abcd"), names)
    graph = Graph.from_coordinates(points, 1, geographic=geographic)
    assert graph.edges().tolist() == [[0, 1], [2, 3]]
    assert [0, 2] in Graph.from_coordinates(points, 1, geographic=False).edges().tolist()


@pytest.mark.parametrize("name", ["edge_attr", "weight"])
def test_pyg_edge_values_that_go_unused_are_reported(name):
    data = SimpleNamespace(edge_index=np.array([[0, 1], [1, 0]]), **{name: np.full((2, 1), 2.5)})
    with pytest.warns(GraphWarning, match=f"weight='{name}'"):
        assert Graph.from_pyg(data).degrees.tolist() == [1, 1]
    assert Graph.from_pyg(data, weight=name).degrees.tolist() == [2.5, 2.5]
    assert not Graph.from_pyg(data, weight=None).notes
