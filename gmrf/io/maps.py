"""Tables with shapes, and the way to GeoPandas, which is an extra."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from gmrf.graph.convert import optional
from gmrf.graph.points import longitude_and_latitude
from gmrf.io.storage import file_format

_MAPS = (".gpkg", ".shp", ".geojson", ".json")


def is_map(path: Path) -> bool:
    return file_format(path) in _MAPS


def as_points(coordinates: pd.DataFrame, crs: str | None) -> Any:
    """Two columns as a GeoSeries. Longitude and latitude are taken by name, and by default in WGS 84."""
    geopandas, names = import_geopandas("Making shapes of coordinates"), longitude_and_latitude(coordinates)
    x, y = coordinates[names or coordinates.columns].to_numpy().T
    return geopandas.GeoSeries.from_xy(
        x, y, index=coordinates.index, crs=named_crs(crs) if crs else 4326 if names else None
    )


def with_shapes(table: pd.DataFrame, shapes: Any) -> Any:
    """A GeoDataFrame of the table, and of a GeoSeries in the same rows."""
    name = unused_name("geometry", table.columns)
    return import_geopandas("A table with shapes").GeoDataFrame(table.assign(**{name: shapes.array}), geometry=name)


def unused_name(name: str, taken: Iterable[Any], prefix: str = "_") -> str:
    """With the prefix as often as it takes. Map files ignore letter case."""
    folded = {str(other).casefold() for other in taken}
    while name.casefold() in folded:
        name = prefix + name
    return name


def import_geopandas(purpose: str) -> Any:
    return optional("geopandas", purpose, extra="geo")


def named_crs(name: str) -> Any:
    from pyproj import CRS, exceptions

    try:
        return CRS.from_user_input(name)
    except exceptions.CRSError:
        raise ValueError(f"There is no CRS called {name!r}. Set the crs option to a code such as EPSG:4326.") from None


@contextmanager
def through_gdal(failure: str) -> Iterator[None]:
    from pyogrio.errors import DataLayerError, DataSourceError
    from shapely.errors import ShapelyError

    try:
        yield
    except (DataSourceError, DataLayerError, ShapelyError, pa.ArrowException, UnicodeError, LookupError) as error:
        raise ValueError(f"{failure}: {error}") from error
