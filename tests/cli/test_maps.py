import json
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score
from sklearn.metrics.pairwise import haversine_distances

import gmrf
from gmrf.cli import main

geopandas = pytest.importorskip("geopandas")

rng = np.random.default_rng(0)
LON, LAT = rng.uniform([174, 60], [186, 66], (160, 2)).T
POINTS = pd.DataFrame({"lat": LAT, "lon": (LON + 180) % 360 - 180, "depth": np.sin(LON / 2) + np.cos(LAT / 2)})


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line beside points.csv and tracts.shp, a real map with an island, and returns its output."""
    monkeypatch.chdir(tmp_path)
    POINTS[:100].to_csv("points.csv", index=False)
    tracts = geopandas.read_file(files("libpysal") / "examples" / "10740" / "10740.shp").set_crs(4269)
    income = (tracts.bounds.minx + tracts.bounds.miny).rank().mask(tracts.index % 3 == 0)
    tracts.assign(income=income, std=tracts.index % 7, count=np.arange(len(tracts)) // 20).to_file("tracts.shp")

    def run(line, status=0):
        actual, (out, err) = main(line.split()), capsys.readouterr()
        assert actual == status, err
        return out + err

    return run


def test_one_polygon_file_gives_the_same_shapes_filled_in_on_libpysals_graph(run):
    from libpysal.graph import Graph as Peer

    shown = run("predict tracts.shp --target income -o filled.gpkg --plot map.png --save model.gmrf")
    given, found, model = geopandas.read_file("tracts.shp"), geopandas.read_file("filled.gpkg"), gmrf.load("model.gmrf")
    assert (found.crs, found.geometry.to_wkb().tolist()) == (given.crs, given.geometry.to_wkb().tolist())
    assert (found.STFID.tolist(), found.input_std.tolist()) == (given.STFID.tolist(), given["std"].tolist())
    np.testing.assert_array_equal(found.prediction[found.observed], given.income.dropna())
    peer = gmrf.Graph.from_libpysal(Peer.build_contiguity(given, rook=False))
    assert not (model.data_.graph.adjacency != peer.adjacency).nnz
    X = given[["FIPSSTCO", "std", "count"]]
    np.testing.assert_allclose(found.prediction, gmrf.GraphRegressor().fit(peer, X, given.income).predict(), rtol=1e-4)
    assert "Left out columns that name the shapes: GIST_ID, TRT2000, STFID, TRACTID." in shown
    assert Path("map.png").read_bytes().startswith(b"\x89PNG")


def test_points_that_straddle_longitude_180_and_new_ones_through_the_saved_model(run):
    run("predict points.csv --coordinates lat,lon --target depth --neighbours 5 -o filled.geojson --save model.gmrf")
    found, model = geopandas.read_file("filled.geojson"), gmrf.load("model.gmrf")
    assert (found.crs, model.n_features_in_) == (4326, 0)
    np.testing.assert_allclose(found.get_coordinates(), POINTS[["lon", "lat"]][:100], rtol=1e-14)
    is_near = haversine_distances(np.radians([LAT, LON]).T[:100]).argsort().argsort() <= 5
    np.testing.assert_array_equal(model.data_.graph.adjacency.toarray() + np.eye(100), is_near | is_near.T)

    geopandas.GeoSeries.from_xy(LON[100:], LAT[100:], crs=4326).to_crs(32660).to_file("sites.gpkg")
    run("predict sites.gpkg --model model.gmrf --new-nodes -o new.gpkg --plot new.png")
    found = geopandas.read_file("new.gpkg")
    assert found.crs == 32660 and r2_score(POINTS.depth[100:], found.prediction) > 0.9
    assert "add --new-nodes" in run("predict sites.gpkg --model model.gmrf")


def test_new_nodes_come_with_an_edge_list(run):
    gmrf.save(
        gmrf.LabelPropagation(0.5).fit(gmrf.Graph.from_edges([(1, 2), (2, 3)]), None, [3.0, 0.0, 0.0]), "model.gmrf"
    )
    Path("edges.csv").write_text("source,target\n1,x\n"), Path("nodes.csv").write_text("node\nx\nisland\n")
    rows = json.loads(run("predict edges.csv nodes.csv --model model.gmrf --new-nodes --json"))["rows"]
    assert {row["node"]: row["prediction"] for row in rows} == pytest.approx({"x": 1 + 0.5**0.5, "island": 1})


def test_fit_and_compare_take_a_map(run):
    run("fit tracts.shp --target count --family poisson --field icar -o rates.geojson --plot map.png -q")
    found = geopandas.read_file("rates.geojson")
    assert found.crs == 4269 and found[["rate", "count"]].corr().iloc[0, 1] > 0.9
    scores = json.loads(run("compare points.csv --coordinates lon,lat --target depth --methods LP --splits 1 --json"))
    assert scores["scores"][0]["mean"] > 0.5


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("points.csv", "alone gives no graph"),
        ("points.csv --coordinates lon", "two columns"),
        ("points.csv --coordinates lon,latt", "Did you mean 'lat'"),
        ("points.csv --coordinates lon,lat --crs Mars", "no CRS called 'Mars'"),
        ("points.csv --coordinates lon,lat --contiguity rook", "is for polygons"),
        ("points.csv --coordinates lon,lat --weight w", "for an edge list"),
        ("points.csv --coordinates lon,lat --new-nodes", "needs a --model"),
        ("points.csv --coordinates lon,lat -o out.shp", "cut names"),
        ("points.csv points.csv -o out.gpkg", "no shapes or coordinates"),
        ("tracts.shp -o tracts.shp", "is an input"),
        ("tracts.shp --layer roads", "Set the --layer option"),
        ("absent.gpkg", "absent.gpkg: No such file"),
    ],
)
def test_bad_input_ends_in_one_line_before_the_fit(run, monkeypatch, line, message):
    monkeypatch.setattr(gmrf.GraphRegressor, "fit", lambda *_: pytest.fail("it was fitted"))
    shown = run(f"predict {line} --target depth", status=1)
    assert message in shown and shown.count("\n") == 1


def test_without_the_extra_points_work_and_a_map_names_it(run, monkeypatch):
    for package in "geopandas", "shapely", "pyogrio", "pyproj":
        monkeypatch.setitem(sys.modules, package, None)
    line = "predict points.csv --coordinates lon,lat --target depth"
    run(f"{line} -o filled.csv --plot map.png")
    assert len(pd.read_csv("filled.csv")) == 100
    assert "gmrf[geo]" in run(f"{line} -o filled.gpkg", status=1)
    assert "gmrf[geo]" in run("predict tracts.shp --target income", status=1)
