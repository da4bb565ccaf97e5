from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics.pairwise import haversine_distances

from gmrf import Graph, GraphWarning

geopandas = pytest.importorskip("geopandas")
shapely = pytest.importorskip("shapely")
box, GeoSeries = shapely.box, geopandas.GeoSeries


def nearest(distances, count):
    ranks = distances.argsort(axis=1).argsort(axis=1)
    chosen = (ranks >= 1) & (ranks <= count)
    return chosen | chosen.T


@pytest.mark.parametrize("contiguity", ["queen", "rook"])
@pytest.mark.parametrize(("name", "islands"), [("10740/10740.shp", 1), ("virginia/virginia.shp", 0)])
def test_polygons_are_joined_as_libpysal_joins_them(name, islands, contiguity):
    from libpysal.graph import Graph as Peer

    shapes = geopandas.read_file(files("libpysal") / "examples" / name)
    graph, peer = Graph.from_geometries(shapes, contiguity), Peer.build_contiguity(shapes, contiguity == "rook")
    np.testing.assert_array_equal(graph.adjacency.toarray(), peer.sparse.toarray())
    assert (graph.degrees == 0).sum() == islands


def test_a_hole_a_collection_and_a_crossed_ring_touch_what_they_should():
    crossed = shapely.Polygon([(3, 0), (4, 3), (4, 0), (3, 3)])
    collection = shapely.GeometryCollection([shapely.MultiPolygon([box(-1, -1, -0.0, -0.0), box(9, 9, 10, 10)])])
    shapes = GeoSeries([box(0, 0, 3, 3) - box(1, 1, 2, 2), box(1, 1, 2, 2), crossed, collection], index=list("abcd"))
    assert Graph.from_geometries(shapes).edges().tolist() == [[0, 1], [0, 2], [0, 3]]
    assert Graph.from_geometries(shapes, "rook").edges().tolist() == [[0, 1], [0, 2]]


def test_shapes_that_touch_without_a_shared_vertex_are_reported_and_can_be_joined():
    bricks = GeoSeries([box(0, 0, 2, 1), box(2, 0, 4, 1), box(1, 1, 3, 2), box(8, 8, 9, 9)], index=list("abcd"))
    with pytest.warns(GraphWarning, match=r"1 \('c'\).*intersects"):
        assert Graph.from_geometries(bricks).num_edges == 1
    assert Graph.from_geometries(bricks, "intersects").edges().tolist() == [[0, 1], [0, 2], [1, 2]]


@pytest.mark.parametrize("contiguity", ["queen", "rook"])
def test_polygons_meet_across_longitude_180(contiguity):
    shapes = GeoSeries([box(170, 0, 180, 5), box(-180, 0, -170, 5)])
    assert [Graph.from_geometries(shapes.set_crs(crs), contiguity).num_edges for crs in (4326, 32617)] == [1, 0]


@pytest.mark.parametrize("crs", [4326, 3857, 6933, 4807])
def test_points_that_straddle_longitude_180_are_joined_on_the_sphere(crs):
    lon, lat = np.random.default_rng(0).uniform([170, 60], [190, 75], (80, 2)).T
    graph = Graph.from_geometries(GeoSeries.from_xy((lon + 180) % 360 - 180, lat, crs=4326).to_crs(crs), neighbours=4)
    np.testing.assert_array_equal(graph.adjacency.toarray(), nearest(haversine_distances(np.radians([lat, lon]).T), 4))


def test_projected_points_are_joined_on_the_plane_and_a_missing_crs_is_reported():
    points = np.random.default_rng(0).uniform(0, 80, (60, 2))
    expected = nearest(np.linalg.norm(points[:, None] - points, axis=2), 8)
    np.testing.assert_array_equal(
        Graph.from_geometries(GeoSeries.from_xy(*points.T, crs=32617)).adjacency.toarray(), expected
    )
    with pytest.warns(GraphWarning, match="no CRS"):
        np.testing.assert_array_equal(Graph.from_geometries(GeoSeries.from_xy(*points.T)).adjacency.toarray(), expected)


@pytest.mark.parametrize(
    "three", [[box(0, 0, 1, 1), shapely.Polygon(), box(1, 0, 2, 1)], shapely.points([[0, 0], [5, np.nan], [1, 1]])]
)
def test_a_node_with_no_shape_is_isolated(three):
    with pytest.warns(GraphWarning, match=r"no shape have no edges: 2 \(0, 2\)"):
        graph = Graph.from_geometries(GeoSeries([None, *three]), neighbours=1)
    assert (graph.num_nodes, graph.edges().tolist()) == (4, [[1, 3]])


@pytest.mark.parametrize(
    ("shapes", "options", "message"),
    [
        (GeoSeries([box(0, 0, 1, 1), shapely.Point(0, 0)]), {}, "are points, among"),
        (GeoSeries([box(0, 0, 1, 1).exterior]), {"contiguity": "rook"}, "needs polygons"),
        (GeoSeries([box(0, 0, 1, 1)]), {"contiguity": "bishop"}, "one of queen"),
        (GeoSeries([box(0, 0, 1, 1)] * 2, index=["a", "a"]), {}, "more than once"),
        (GeoSeries([None, None]), {}, "missing or empty"),
        (GeoSeries.from_xy([5e5, 6e5], [4e6, 4e6], crs=4326), {}, "is in degrees, but"),
        (pd.DataFrame({"lon": [1, 2], "lat": [1, 2]}), {}, "from_coordinates"),
    ],
)
def test_bad_shapes_are_refused_by_cause(shapes, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Graph.from_geometries(shapes, **options)
