"""Where on the page each node goes."""

from dataclasses import dataclass
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.sparse.csgraph import dijkstra

from gmrf.graph import Graph
from gmrf.graph.points import longitude_and_latitude
from gmrf.graph.shapes import are_points, is_geographic, point_coordinates, shapes_of

PANEL_INCHES = 4.2  # along a map's longer side


@dataclass(frozen=True)
class Places:
    """Attributes:
    points: (nodes, 2); or the corners of the `shapes`.
    shapes: a GeoSeries of single polygons or lines, indexed by the row of their node.
    aspect: the length on the page of a unit of y, for one of x.
    """

    points: np.ndarray
    shapes: Any = None
    aspect: float = 1.0

    @classmethod
    def of(cls, graph: Graph, positions: Any) -> "Places":
        if isinstance(positions, cls):
            return positions
        if positions is None:
            if graph.points is None or graph.points.coordinates.shape[1] != 2:
                return cls(layout(graph))
            return cls._of_points(graph.points.coordinates, graph.points.geographic)
        if (shapes := shapes_of(positions)) is not None:
            shapes = graph.align(shapes, "positions").reset_index(drop=True)
            if are_points(shapes):
                return cls._of_points(point_coordinates(shapes), is_geographic(shapes))
            return cls._of_shapes(shapes)
        positions = graph.align(positions, "positions")
        names = longitude_and_latitude(positions) if isinstance(positions, pd.DataFrame) else []
        return cls._of_points(np.asarray(positions[names] if names else positions, float), bool(names))

    @classmethod
    def _of_points(cls, points: np.ndarray, are_degrees: bool) -> "Places":
        if not are_degrees or (abs(points[:, 1]) > 90).any():
            return cls(points)
        longitudes, latitudes = points.T
        return cls(np.column_stack([longitudes + _turns(longitudes, longitudes), latitudes]), None, _aspect(latitudes))

    @classmethod
    def _of_shapes(cls, shapes: Any) -> "Places":
        parts = shapes.explode().explode()  # a collection may hold multipolygons
        parts = parts[~parts.is_empty].set_crs(None, allow_override=True)
        if not is_geographic(shapes):
            return cls(parts.total_bounds.reshape(2, 2), parts)
        west, south, east, north = parts.bounds.to_numpy().T
        turns = _turns(west, east)
        for turn in np.unique(turns[turns != 0]):
            parts.iloc[turns == turn] = parts[turns == turn].translate(turn).array
        return cls(parts.total_bounds.reshape(2, 2), parts, _aspect(np.r_[south, north]))

    @property
    def proportion(self) -> float:
        """Height over width, within what makes a usable panel."""
        width, height = np.nanmax(self.points[:, :2], axis=0) - np.nanmin(self.points[:, :2], axis=0)
        return float(np.clip(self.aspect * height / width, 0.3, 2)) if width else 2.0

    @property
    def is_wide(self) -> bool:
        return self.proportion < 0.6

    def panels(self, columns: int, rows: int = 1) -> Any:
        """(rows, columns) new axes that this map fills, with room for a title and a key."""
        width = PANEL_INCHES * (1.3 if self.is_wide else min(1, 1 / self.proportion))
        size = np.array([width, width * self.proportion]) + ((0.2, 1.1) if self.is_wide else (1.1, 0.5))
        return plt.subplots(rows, columns, figsize=size * (columns, rows), layout="constrained", squeeze=False)[1]


def layout(graph: Graph) -> np.ndarray:
    """(nodes, 2) positions that roughly keep distances in hops, by pivot MDS (Brandes and Pich, 2006)."""
    rng = np.random.default_rng(0)
    hops = dijkstra(graph.adjacency, indices=rng.integers(graph.num_nodes, size=30), unweighted=True).T
    farthest = hops[np.isfinite(hops)].max() + 1
    squares = np.where(np.isfinite(hops), hops, farthest * rng.uniform(0.7, 1, hops.shape)) ** 2
    squares -= squares.mean(axis=0) + squares.mean(axis=1, keepdims=True) - squares.mean()
    positions = squares @ np.linalg.eigh(squares.T @ squares)[1][:, [-1, -2]]
    return positions / (positions.std() or 1) + rng.normal(scale=0.01, size=positions.shape)  # parts twins


def _turns(west: np.ndarray, east: np.ndarray) -> np.ndarray:
    """The degrees to add to each span of longitude, so that the map is cut where the widest gap is.

    A map of most of the world stays as it was given.
    """
    order = np.argsort(west)[: np.isfinite(west).sum()]
    reached = np.maximum.accumulate(east[order])
    gaps = west[order][1:] - reached[:-1]
    if gaps.max(initial=0) <= max(360 - (reached[-1] - west[order[0]]), 90):
        return np.zeros(len(west))
    return np.where(west <= reached[gaps.argmax()], 360.0, 0.0)


def _aspect(latitudes: np.ndarray) -> float:
    """A degree of longitude shrinks towards the poles."""
    middle = (np.nanmin(latitudes) + np.nanmax(latitudes)) / 2
    return float(1 / np.cos(np.radians(np.clip(middle, -80, 80))))
