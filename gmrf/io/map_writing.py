"""Maps on their way out, with nothing lost."""

import sqlite3
import warnings
from contextlib import closing
from io import BytesIO
from pathlib import Path
from typing import Any

from gmrf.atomic import atomic_write
from gmrf.io.maps import through_gdal, unused_name

_DRIVERS = {".gpkg": "GPKG", ".geojson": "GeoJSON"}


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
    with through_gdal(f"Cannot write {path}"), warnings.catch_warnings():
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


def _contents(path: Path) -> list[str]:
    """Its layers, with the rasters and tables that GDAL would not list among them."""
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as database:
            return [name for (name,) in database.execute("SELECT table_name FROM gpkg_contents")]
    except sqlite3.DatabaseError:  # it is no GeoPackage, and is replaced as any other file would be
        return []
