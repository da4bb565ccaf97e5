"""Files of shapes, through GeoPandas."""

import json
import sqlite3
import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gmrf.atomic import atomic_write
from gmrf.graph.convert import optional
from gmrf.graph.points import longitude_and_latitude
from gmrf.io.cells import TableOptions
from gmrf.io.storage import file_format, reading

_MAPS = (".gpkg", ".shp", ".geojson", ".json")
_DRIVERS = {".gpkg": "GPKG", ".geojson": "GeoJSON"}
# With gaps, NumPy's types would make floats of these, and lose the digits of long ids.
_NULLABLE = {
    pa.int16(): pd.Int16Dtype(),
    pa.int32(): pd.Int32Dtype(),
    pa.int64(): pd.Int64Dtype(),
    pa.bool_(): pd.BooleanDtype(),
}


def is_map(path: Path) -> bool:
    return file_format(path) in _MAPS


def read_layer(path: Path, options: TableOptions) -> Any:
    """A GeoDataFrame of one layer, with every column as it was stored."""
    geopandas = _geopandas(f"Reading {path}")
    import pyogrio

    _check_whole(path)
    # A shapefile's .cpg names its encoding. The other formats are always UTF-8.
    is_told = path.suffix.lower() != ".shp" or (options.encoding == "utf-8" and _has_beside(path, ".cpg"))
    with _through_gdal(f"{path} cannot be read as a map"):
        layer = _chosen_layer(path, [name for name, kind in pyogrio.list_layers(path) if kind], options.layer)
        # Arrow keeps every column's type. Only the other way makes polygons of curves.
        shapes = pyogrio.read_dataframe(path, layer, columns=[]).geometry
        about, cells = pyogrio.read_arrow(
            path, layer, None if is_told else options.encoding, read_geometry=False, return_fids=True
        )
    if shapes.empty:
        raise ValueError(f"{path} has no shapes.")
    _check_none_skipped(path, len(shapes))
    try:
        cells.validate(full=True)
    except pa.ArrowInvalid:
        raise ValueError(
            f"{path} has text that is not {options.encoding}. Set the encoding option to the one that a shapefile "
            "was saved in, such as cp1252."
        ) from None
    table = cells.remove_column(0).to_pandas(types_mapper=_NULLABLE.get).reindex(shapes.index)
    # A GeoPackage's key and GeoJSON's ids are no columns, but may be the user's ids.
    key, numbers = about["fid_column"] if path.suffix.lower() == ".gpkg" else "id", cells[0].to_numpy()
    only_counts = np.array_equal(numbers, shapes.index + (key.lstrip("_") == "fid"))
    if not only_counts and key not in table and path.suffix.lower() != ".shp":
        table.insert(0, key, numbers)
    crs = shapes.crs if options.crs is None else _crs(options.crs)
    return with_shapes(table, geopandas.GeoSeries(shapes.to_numpy(), crs=crs))


def as_points(coordinates: pd.DataFrame, crs: str | None) -> Any:
    """Two columns as a GeoSeries. Longitude and latitude are taken by name, and by default in WGS 84."""
    geopandas, names = _geopandas("Making shapes of coordinates"), longitude_and_latitude(coordinates)
    x, y = coordinates[names or coordinates.columns].to_numpy().T
    return geopandas.GeoSeries.from_xy(x, y, index=coordinates.index, crs=_crs(crs) if crs else 4326 if names else None)


def with_shapes(table: pd.DataFrame, shapes: Any) -> Any:
    """A GeoDataFrame of the table, and of a GeoSeries in the same rows."""
    name = unused_name("geometry", table.columns)
    return _geopandas("A table with shapes").GeoDataFrame(table.assign(**{name: shapes.array}), geometry=name)


def unused_name(name: str, taken: Iterable[Any], prefix: str = "_") -> str:
    """With the prefix as often as it takes. Map files ignore letter case."""
    folded = {str(other).casefold() for other in taken}
    while name.casefold() in folded:
        name = prefix + name
    return name


def check_map_output(path: Path, shapes: Any) -> None:
    """Refuse to write a map in a way that would lose some of it, or of the file that is there."""
    if (kind := path.suffix.lower()) not in _DRIVERS:
        reason = "a shapefile would cut names and text short" if kind == ".shp" else "a table is not written as JSON"
        raise ValueError(f"Cannot write {path}: {reason}. For a map, write a .gpkg or a .geojson.")
    if shapes is None:
        raise ValueError(f"Cannot write {path}: there are no shapes or coordinates. Write a .csv instead.")
    if kind == ".geojson" and (shapes.crs is None or shapes.crs.to_epsg() is None) and shapes.crs != "OGC:CRS84":
        raise ValueError(
            f"Cannot write {path}: GeoJSON keeps only a CRS with an EPSG code, and these shapes would be taken for "
            "longitude and latitude. Write a .gpkg instead."
        )
    if kind == ".gpkg" and path.is_file():
        if path.with_name(f"{path.name}-wal").exists():
            raise ValueError(f"Cannot write {path}: another program has it open. Close it, or choose another name.")
        if others := [name for name in _contents(path) if name != path.stem]:
            raise ValueError(f"Cannot write {path}: its layers {others} would be lost. Choose another name.")


def write_map(frame: Any, path: Path) -> None:
    """One layer, which has the name of the file."""
    check_map_output(path, frame.geometry)
    driver = _DRIVERS[path.suffix.lower()]
    # A column called fid would become the key, which reorders the rows and allows no repeats.
    own = {"FID": unused_name("fid", frame.columns), "GEOMETRY_NAME": unused_name("geom", frame.columns)}
    settings = own if driver == "GPKG" else {"SIGNIFICANT_FIGURES": 17}
    with _through_gdal(f"Cannot write {path}"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        # In memory, since some characters in a path would lead GDAL to another file.
        frame.to_file(
            content := BytesIO(),
            driver,
            engine="pyogrio",
            index=False,
            layer=path.stem,
            use_arrow=True,
            promote_to_multi=False,
            **settings,
        )
    with atomic_write(path) as draft:
        draft.write_bytes(content.getbuffer())


def _geopandas(purpose: str) -> Any:
    return optional("geopandas", purpose, extra="geo")


def _crs(name: str) -> Any:
    from pyproj import CRS, exceptions

    try:
        return CRS.from_user_input(name)
    except exceptions.CRSError:
        raise ValueError(f"There is no CRS called {name!r}. Set the crs option to a code such as EPSG:4326.") from None


def _check_whole(path: Path) -> None:
    """GDAL would take a shapefile's lost shapes or columns for missing ones, and "a!b" for b in an archive."""
    with path.open("rb") as file:
        declared = 2 * int.from_bytes(file.read(28)[24:])
    if "!" in str(path):
        raise ValueError(f"{path} cannot be read as a map, since its path has a '!'. Rename it.")
    if path.suffix.lower() != ".shp":
        return
    if path.stat().st_size < declared:
        raise ValueError(f"{path} cannot be read as a map: it is cut short.")
    if absent := [kind for kind in (".shx", ".dbf") if not _has_beside(path, kind)]:
        raise ValueError(f"{path} is one file of a shapefile, and needs its {' and '.join(absent)} beside it.")


def _check_none_skipped(path: Path, count: int) -> None:
    """GDAL passes over a misspelled GeoJSON feature without a word."""
    if path.suffix.lower().endswith("json"):
        with reading(path, "GeoJSON"):
            listed = len(json.loads(path.read_bytes()).get("features", [None]))
        if listed > count:
            raise ValueError(f'{path} lists {listed:,} features, but only {count:,} have the type "Feature".')


def _has_beside(path: Path, kind: str) -> bool:
    return path.with_suffix(kind).exists() or path.with_suffix(kind.upper()).exists()


def _chosen_layer(path: Path, layers: list[str], wanted: str | None) -> str:
    found = [name for name in layers if wanted is None or name.casefold() == wanted.casefold()]
    if not layers:
        raise ValueError(f"{path} has no shapes.")
    if len(found) != 1:
        raise ValueError(f"{path} has the layers {layers}. Set the layer option to one of them.")
    return found[0]


def _contents(path: Path) -> list[str]:
    """Its layers, with the rasters and tables that GDAL would not list among them."""
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as database:
            return [name for (name,) in database.execute("SELECT table_name FROM gpkg_contents")]
    except sqlite3.DatabaseError:  # it is no GeoPackage, and is replaced as any other file would be
        return []


@contextmanager
def _through_gdal(failure: str) -> Iterator[None]:
    from pyogrio.errors import DataLayerError, DataSourceError
    from shapely.errors import ShapelyError

    try:
        yield
    except (DataSourceError, DataLayerError, ShapelyError, pa.ArrowException, UnicodeError, LookupError) as error:
        raise ValueError(f"{failure}: {error}") from error
