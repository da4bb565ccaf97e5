"""Edges between points that lie near each other."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from gmrf.checks import unmasked
from gmrf.graph.build import MAX_EDGES, Edges
from gmrf.graph.ids import examples

_DEGREES = [
    re.compile(rf"(?i)(.*[ _.]|decimal|intpt)?({name})([ _.].*|\d*)")
    for name in ("lon|long|lng|longitude", "lat|latitude")
]


@dataclass(frozen=True, eq=False)
class Points:
    """Where a graph's nodes lie, and how they were joined, so that others can be joined in the same way.

    Attributes:
        coordinates: (nodes, dimensions); NaN for a node that has no place.
        geographic: whether they are (longitude, latitude) in degrees.
        names: of the table's columns that they came from.
        crs: as WKT, if they came from shapes that had one.
    """

    coordinates: np.ndarray
    neighbours: int
    geographic: bool
    names: tuple[Any, ...] = ()
    crs: str | None = None

    def edges(self, longest: float = np.inf) -> Edges:
        """From each point to its nearest ones, but for those further than `longest`, in the units of `reach`."""
        placed, count = self._placed, int(self.neighbours)
        most = min(len(placed) - 1, MAX_EDGES // max(len(placed), 1))
        if count != self.neighbours or not 1 <= count <= most:
            raise ValueError(
                f"With {len(placed):,} points, neighbours must be from 1 to {most:,}, not {self.neighbours}."
            )
        tree = self._tree()
        order = tree.indices  # in which each query finds the last one's cells in the cache
        lengths, nearest = tree.query(tree.data[order], count + 1, workers=-1)
        is_self = nearest == order[:, None]
        is_self[~is_self.any(axis=1), -1] = True  # among coincident points, a point may miss itself
        is_edge, size = ~is_self & (lengths <= longest), len(self.coordinates)
        ends = np.repeat(placed[order], is_edge.sum(axis=1)), placed[nearest[is_edge]]
        chosen = sparse.csr_array((np.ones(len(ends[0]), bool), ends), shape=(size, size))
        return Edges.of_matrix((chosen + chosen.T).tocoo())

    def reach(self) -> float:
        """The length of the longest edge."""
        return float(self.distances(self.coordinates[self._placed], int(self.neighbours) + 1).max())

    def distances(self, others: np.ndarray, rank: int = 1) -> np.ndarray:
        """From some coordinates to the nearest of these points, or to that of another `rank`."""
        return self._tree().query(self._in_space(others), [rank], workers=-1)[0][:, 0]

    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self._in_space(self.coordinates[self._placed]))

    @property
    def _placed(self) -> np.ndarray:
        return np.flatnonzero(np.isfinite(self.coordinates).all(axis=1))

    def _in_space(self, coordinates: np.ndarray) -> np.ndarray:
        return _on_sphere(coordinates) if self.geographic else coordinates


def longitude_and_latitude(table: pd.DataFrame) -> list[Any]:
    """The names of those two columns, if the table has one of each."""
    found = [[name for name in table.columns if pattern.fullmatch(str(name).strip())] for pattern in _DEGREES]
    return [names[0] for names in found] if all(len(names) == 1 for names in found) else []


def may_be_degrees(coordinates: np.ndarray) -> bool:
    """Whether (nodes, 2) numbers lie within the range of longitude and latitude, and are not a lattice's."""
    known = coordinates[np.isfinite(coordinates).all(axis=1)]
    return bool((abs(known) <= [360, 90]).all() and (known % 1).any())


def from_coordinates(points: Any, neighbours: int, nodes: Any, geographic: bool | None) -> tuple[Edges, Points]:
    notes: tuple[str, ...] = ()
    if isinstance(points, pd.DataFrame):
        if nodes is not None:
            raise ValueError("A DataFrame of points gives the nodes by its index. Leave out nodes.")
        nodes = points.index
        if geographic is not False and (names := longitude_and_latitude(points)):
            if len(others := points.columns.drop(names)):
                notes = (f"Joined the points by {examples(names)} on the sphere, and left out {examples(others)}.",)
            points, geographic = points[names], True
    coordinates = checked_coordinates(points, 2 if geographic else None)
    kept = Points(coordinates, neighbours, bool(geographic), tuple(getattr(points, "columns", ())))
    return kept.edges().named(nodes)._replace(notes=notes), kept


def checked_coordinates(points: Any, dimensions: int | None) -> np.ndarray:
    try:
        coordinates = np.array(unmasked(points), np.float64)
    except TypeError:
        raise ValueError("points must hold numbers. Shapes go in a GeoSeries, for Graph.from_geometries.") from None
    if coordinates.ndim != 2 or dimensions not in (None, coordinates.shape[1]):
        raise ValueError(f"points must have shape (nodes, {dimensions or 'dimensions'}), not {coordinates.shape}.")
    if not (is_finite := np.isfinite(coordinates).all(axis=1)).all():
        node = f" (node {points.index[is_finite.argmin()]})" if isinstance(points, pd.DataFrame) else ""
        raise ValueError(f"Row {is_finite.argmin()} of the points{node} is missing or infinite.")
    return coordinates


def _on_sphere(degrees: np.ndarray) -> np.ndarray:
    if (abs(degrees[:, 1]) > 90).any():
        raise ValueError(
            "Geographic points are (longitude, latitude) in degrees, but a latitude exceeds 90. "
            "Are they swapped? For projected points, pass geographic=False, or --crs."
        )
    longitude, latitude = np.radians(degrees.T)
    radius = np.cos(latitude)
    return np.column_stack([radius * np.cos(longitude), radius * np.sin(longitude), np.sin(latitude)])
