import datetime
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gmrf

geopandas = pytest.importorskip("geopandas")
shapely = pytest.importorskip("shapely")

SHAPES = [shapely.box(0, 0, 1, 1), shapely.MultiPolygon([shapely.box(1, 0, 2, 1), shapely.box(5, 5, 6, 6)]), None]
MAP = geopandas.GeoDataFrame(
    {"name": ["São", "=1+1", "c"], "FIPS": ["01003", "01005", "01007"], "income": [1.5, None, 3]},
    geometry=SHAPES,
    crs=32617,
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["map.gpkg", "map.shp", "map.geojson", "MAP.GPKG"])
def test_a_map_is_read_with_its_ids_shapes_and_crs(name):
    MAP.to_file(name)
    table = gmrf.read_nodes(name)
    assert (table.index.tolist(), table.name.tolist()) == (MAP.FIPS.tolist(), MAP.name.tolist())
    np.testing.assert_array_equal(table.income, MAP.income)
    assert table.crs == MAP.crs and shapely.equals(table.geometry[:2].array, SHAPES[:2]).all()
    assert gmrf.read_nodes(name, crs="EPSG:3857").crs == 3857


@pytest.mark.parametrize("name", ["out.gpkg", "out.geojson"])
def test_a_written_map_has_the_same_shapes_and_cells(name):
    table = MAP.assign(fid=[9, 9, 2], geom=1, long=pd.array([2**60 + 1, None, 1]), day=datetime.date(2020, 1, 2))
    gmrf.write_table(table, name)
    gmrf.write_table(table, name)  # its own layer may be replaced
    found = geopandas.read_file(name)
    assert (found.crs, found.geometry.to_wkb().tolist()) == (MAP.crs, MAP.geometry.to_wkb().tolist())
    assert (found.name.tolist(), found.fid.tolist(), found.geom.tolist()) == (MAP.name.tolist(), [9, 9, 2], [1] * 3)
    assert gmrf.read_nodes(name, text="long")["long"].iloc[0] == str(2**60 + 1)


@pytest.mark.parametrize(
    ("columns", "ids"),
    [
        ({"Id": 0, "OBJECTID": [3.0, 4.0, 5.0]}, [3, 4, 5]),
        ({"fid": [10, 20, 30]}, [10, 20, 30]),
        ({"area": [1, 2, 3], "ward": ["a", "a", "b"]}, [0, 1, 2]),
        ({}, [0, 1, 2]),
    ],
)
def test_a_maps_ids_are_a_column_that_tells_its_shapes_apart_or_else_row_numbers(columns, ids):
    MAP[["geometry"]].assign(**columns).to_file("map.gpkg")
    assert gmrf.read_nodes("map.gpkg").index.tolist() == ids


@pytest.mark.parametrize("is_a_column_too", [False, True])
def test_geojson_keeps_its_own_ids(is_a_column_too):
    table = MAP[["income", "geometry"]].to_crs(4326).set_axis([30, 10, 20])
    document = json.loads((table.assign(id=table.index) if is_a_column_too else table).to_json())
    document["features"] = [feature | {"id": int(feature["id"])} for feature in document["features"]]
    Path("map.json").write_text(json.dumps(document))
    assert gmrf.read_nodes("map.json").income.dropna().to_dict() == {30: 1.5, 20: 3}


def test_a_misspelled_feature_is_not_passed_over():
    Path("map.geojson").write_text(MAP.to_json().replace('"Feature"', '"feature"', 1))
    with pytest.raises(ValueError, match="lists 3 features, but only 2"):
        gmrf.read_nodes("map.geojson")


def test_a_name_that_gdal_would_cut_leads_to_no_other_file():
    gmrf.write_table(MAP, "new!map.gpkg")
    assert [path.name for path in Path().iterdir()] == ["new!map.gpkg"]
    with pytest.raises(ValueError, match="Rename it"):
        gmrf.read_nodes("new!map.gpkg")


def test_points_need_no_ids_and_a_panel_repeats_its_places():
    Path("points.csv").write_text("lon,lat,year\n1,5,2020\n2,5,2020\n1,5,2021\n")
    assert gmrf.read_nodes("points.csv", coordinates=["lon", "lat"]).lon.to_dict() == {0: 1, 1: 2, 2: 1}
    assert gmrf.read_nodes("points.csv", coordinates=["lon", "lat"], repeats=True).index.tolist() == [0, 1, 0]


def test_a_layer_is_chosen_by_name_and_others_are_never_lost():
    MAP.to_file("map.gpkg", layer="map"), MAP[:1].to_file("map.gpkg", layer="roads")
    before = Path("map.gpkg").read_bytes()
    assert len(gmrf.read_nodes("map.gpkg", layer="Roads")) == 1
    with pytest.raises(ValueError, match=r"\['map', 'roads'\]. Set the layer option"):
        gmrf.read_nodes("map.gpkg")
    with pytest.raises(ValueError, match=r"\['roads'\] would be lost"):
        gmrf.write_table(MAP, "map.gpkg")
    assert Path("map.gpkg").read_bytes() == before


def test_a_shapefiles_encoding_is_declared_or_given_and_never_guessed():
    MAP.to_file("map.shp", encoding="cp1252")
    assert gmrf.read_nodes("map.shp").name.iloc[0] == "São"
    Path("map.cpg").unlink()
    assert gmrf.read_nodes("map.shp", encoding="cp1252").name.iloc[0] == "São"
    with pytest.raises(ValueError, match="Set the encoding option"):
        gmrf.read_nodes("map.shp")


@pytest.mark.parametrize(
    ("table", "name", "message"),
    [
        (MAP, "out.shp", "cut names"),
        (MAP.set_crs(None, allow_override=True), "out.geojson", "taken for longitude"),
        (MAP.set_crs("+proj=laea +lat_0=3 +lon_0=7", allow_override=True), "out.geojson", "taken for longitude"),
        (MAP[["income"]], "out.gpkg", "a table is written as"),
    ],
)
def test_what_a_format_would_lose_is_refused(table, name, message):
    with pytest.raises(ValueError, match=message):
        gmrf.write_table(table, name)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("name", ["map.gpkg", "map.shp", "map.geojson"])
def test_a_file_that_is_cut_short_is_refused(name):
    MAP.to_file(name)
    Path(name).write_bytes(Path(name).read_bytes()[:200])
    with pytest.raises(ValueError, match=f"{name} cannot be read as a map"):
        gmrf.read_nodes(name)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "geopandas", None)
    with pytest.raises(ImportError, match=r"gmrf\[geo\]"):
        gmrf.read_nodes("map.gpkg")
