"""Edges between the shapes of a map. GeoPandas is an extra, so nothing here imports it unless it is given shapes."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from gmrf.checks import checked_choice
from gmrf.graph.build import Edges
from gmrf.graph.ids import as_nodes, examples
from gmrf.graph.points import Points, may_be_degrees

CONTIGUITIES = ("queen", "rook", "intersects")
NO_CRS = (
    "The points have no CRS, so they were joined as on a plane. If they are longitude and latitude, say so: "
    "with set_crs(4326), or with --crs EPSG:4326."
)


def holds_shapes(column: Any) -> bool:
    """Whether it is a GeoSeries, or a column in which Shapely's objects have lost that type."""
    if not isinstance(column, pd.Series):
        return False
    return column.dtype.name == "geometry" or (
        column.dtype == object and any(hasattr(cell, "geom_type") for cell in column.dropna().iloc[:1])
    )


def without_shapes(table: Any) -> Any:
    """A DataFrame as a plain one, with no column of shapes. Anything else, as it is."""
    if not isinstance(table, pd.DataFrame):
        return table
    is_kept = [dtype.kind != "O" or not holds_shapes(table.iloc[:, at]) for at, dtype in enumerate(table.dtypes)]
    return pd.DataFrame(table) if all(is_kept) else pd.DataFrame(table).loc[:, is_kept]


def shapes_of(values: Any) -> Any:
    """The GeoSeries of a GeoDataFrame, or a GeoSeries itself; None for anything else."""
    return values.geometry if hasattr(values, "crs") and hasattr(values, "geometry") else None


def are_points(shapes: Any) -> bool:
    import shapely

    return bool(shapely.get_dimensions(shapes.to_numpy()[_has_shape(shapes)]).max(initial=0) == 0)


def is_geographic(shapes: Any) -> bool:
    """Whether the coordinates are degrees. GeoJSON claims so even where they are not, which is refused."""
    if shapes.crs is None or not shapes.crs.is_geographic or shapes.crs.axis_info[0].unit_name.lower() == "grad":
        return False
    if (abs(shapes.total_bounds) > [361, 91, 361, 91]).any():
        raise ValueError(
            f"The CRS ({shapes.crs.name}) is in degrees, but the coordinates run from {shapes.total_bounds[:2]} to "
            f"{shapes.total_bounds[2:]}. Give the true one: with set_crs, or with --crs."
        )
    return True


def point_coordinates(shapes: Any) -> np.ndarray:
    """(nodes, 2), with NaN where a shape is missing or empty. Several points in one shape count as their centre."""
    import shapely

    centres, rows = shapely.get_coordinates(shapely.centroid(shapes.to_numpy()), return_index=True)
    coordinates = np.full((len(shapes), 2), np.nan)
    coordinates[rows] = centres
    return coordinates


def from_geometries(geometries: Any, contiguity: str, neighbours: int) -> tuple[Edges, Points | None]:
    checked_choice("contiguity", contiguity, CONTIGUITIES)
    if (shapes := shapes_of(geometries)) is None:
        raise TypeError(
            f"Expected a GeoSeries, or a GeoDataFrame with its geometry, not {type(geometries).__name__}. "
            "For columns of coordinates, use Graph.from_coordinates."
        )
    nodes, has_shape = as_nodes(shapes.index, "the shapes' index"), _has_shape(shapes)
    if not has_shape.any():
        raise ValueError("Every shape is missing or empty.")
    empty = nodes[~has_shape]
    notes = [f"Nodes with no shape have no edges: {len(empty):,} ({examples(empty)})."] if len(empty) else []
    if are_points(shapes):
        points = _points(shapes, neighbours)
        notes += [NO_CRS] * (shapes.crs is None and may_be_degrees(points.coordinates))
        return points.edges().named(nodes)._replace(notes=tuple(notes)), points
    _check_kinds(shapes[has_shape], contiguity)
    touching = _touching(shapes, contiguity)
    notes += _near_misses(shapes, touching) if contiguity == "queen" else []
    return Edges(nodes, np.column_stack(sparse.triu(touching, 1, "coo").coords), notes=tuple(notes)), None


def _has_shape(shapes: Any) -> np.ndarray:
    """Not if it is missing or empty, or a point with no coordinates."""
    return np.isfinite(shapes.bounds.to_numpy()).all(axis=1)


def _points(shapes: Any, neighbours: int) -> Points:
    crs, geographic = shapes.crs, is_geographic(shapes)
    # A projection of the whole world stretches distances, and is cut at some longitude.
    is_global = crs is not None and crs.area_of_use is not None and crs.area_of_use.east - crs.area_of_use.west >= 360
    if not geographic and crs is not None and (is_global or crs.is_geographic):
        shapes, geographic = shapes.to_crs(4326), True
    return Points(point_coordinates(shapes), neighbours, geographic, crs=shapes.crs and shapes.crs.to_wkt())


def _check_kinds(shapes: Any, contiguity: str) -> None:
    import shapely

    dimensions = shapely.get_dimensions(shapes.to_numpy())
    if (dimensions == 0).any():
        raise ValueError(
            f"Nodes {examples(shapes.index[dimensions == 0])} are points, among lines or polygons. "
            "Leave them out, or make points of all the shapes, as representative_point() does."
        )
    if contiguity == "rook" and (dimensions == 1).any():
        raise ValueError(f"Rook contiguity needs polygons, and {examples(shapes.index[dimensions == 1])} are lines.")


def _touching(shapes: Any, contiguity: str) -> sparse.csr_array:
    """(nodes, nodes), true where two shapes share a vertex, or for rooks a side."""
    import shapely

    geometries, size = shapes.to_numpy(), len(shapes)
    if contiguity == "rook":
        parts, owners = shapely.get_parts(geometries, return_index=True)
        parts, inner = shapely.get_parts(parts, return_index=True)  # a collection may hold multipolygons
        rings, ring_parts = shapely.get_rings(parts, return_index=True)
        vertices, ring = _numbered_vertices(rings, shapes)
        is_side = (ring[1:] == ring[:-1]) & (vertices[1:] != vertices[:-1])
        tails, heads = vertices[:-1][is_side].astype(np.int64), vertices[1:][is_side].astype(np.int64)
        pieces = pd.factorize(np.minimum(tails, heads) << 31 | np.maximum(tails, heads))[0]
        rows = owners[inner[ring_parts[ring[1:][is_side]]]]
    else:
        pieces, rows = _numbered_vertices(geometries, shapes)
    starts = np.searchsorted(rows, np.arange(size + 1))
    has = sparse.csr_array((np.ones(len(rows), bool), pieces, starts), (size, pieces.max(initial=0) + 1))
    touching = has @ has.T
    if contiguity == "intersects":
        pairs = shapely.STRtree(geometries).query(geometries, "intersects")
        touching += sparse.csr_array((np.ones(pairs.shape[1], bool), tuple(pairs)), touching.shape)
    return touching


def _numbered_vertices(geometries: np.ndarray, shapes: Any) -> tuple[np.ndarray, np.ndarray]:
    """For each vertex, a number that equal vertices share, and the position of its geometry."""
    import shapely

    vertices, rows = shapely.get_coordinates(geometries, return_index=True)
    vertices += 0.0  # −0 becomes 0, so that equal numbers have equal bytes
    if shapes.crs is not None and shapes.crs.is_geographic and np.ptp(vertices[:, 0]) == 360:
        vertices[vertices[:, 0] == vertices[:, 0].max(), 0] -= 360  # the map's two edges are one meridian
    as_bytes = pa.Array.from_buffers(pa.binary(16), len(vertices), [None, pa.py_buffer(vertices)])
    return as_bytes.dictionary_encode().indices.to_numpy(), rows


def _near_misses(shapes: Any, touching: sparse.csr_array) -> list[str]:
    """Parts of the graph that lie against each other, as on a map whose borders were drawn twice."""
    import shapely
    from scipy.sparse.csgraph import connected_components

    count, component = connected_components(touching, connection="strong")
    if count == 1:
        return []
    geometries, apart = shapes.to_numpy(), np.flatnonzero(component != np.bincount(component).argmax())
    others, near = shapely.STRtree(geometries[apart]).query(geometries)
    others, near = (rows[component[others] != component[apart[near]]] for rows in (others, apart[near]))
    missed = np.unique(near[shapely.intersects(geometries[near], geometries[others])])
    note = (
        f"Some shapes touch or overlap others with which they share no vertex, and are cut off: {len(missed):,} "
        f"({examples(shapes.index[missed])}). To join them, use the contiguity 'intersects'."
    )
    return [note] if len(missed) else []
