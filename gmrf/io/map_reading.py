"""A layer of a map file, whole or not at all."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gmrf.io.cells import TableOptions
from gmrf.io.maps import import_geopandas, named_crs, through_gdal, with_shapes
from gmrf.io.storage import reading

# With gaps, NumPy's types would make floats of these, and lose the digits of long ids.
_NULLABLE = {
    pa.int16(): pd.Int16Dtype(),
    pa.int32(): pd.Int32Dtype(),
    pa.int64(): pd.Int64Dtype(),
    pa.bool_(): pd.BooleanDtype(),
}


def read_layer(path: Path, options: TableOptions) -> Any:
    """A GeoDataFrame of one layer, with every column as it was stored."""
    geopandas = import_geopandas(f"Reading {path}")
    import pyogrio

    _check_whole(path)
    # A shapefile's .cpg names its encoding. The other formats are always UTF-8.
    is_told = path.suffix.lower() != ".shp" or (options.encoding == "utf-8" and _has_beside(path, ".cpg"))
    with through_gdal(f"{path} cannot be read as a map"):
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
    crs = shapes.crs if options.crs is None else named_crs(options.crs)
    return with_shapes(table, geopandas.GeoSeries(shapes.to_numpy(), crs=crs))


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
