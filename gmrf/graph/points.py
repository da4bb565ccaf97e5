"""Edges between points that lie near each other."""

import re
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


def longitude_and_latitude(table: pd.DataFrame) -> list[Any]:
    """The names of those two columns, if the table has one of each."""
    found = [[name for name in table.columns if pattern.fullmatch(str(name).strip())] for pattern in _DEGREES]
    return [names[0] for names in found] if all(len(names) == 1 for names in found) else []


def from_coordinates(points: Any, neighbours: int, nodes: Any, geographic: bool | None) -> Edges:
    from scipy.spatial import KDTree

    notes: tuple[str, ...] = ()
    if isinstance(points, pd.DataFrame):
        if nodes is not None:
            raise ValueError("A DataFrame of points gives the nodes by its index. Leave out nodes.")
        nodes = points.index
        if geographic is not False and (names := longitude_and_latitude(points)):
            if len(others := points.columns.drop(names)):
                notes = (f"Joined the points by {examples(names)} on the sphere, and left out {examples(others)}.",)
            points, geographic = points[names], True
    points = np.asarray(unmasked(points), np.float64)
    if points.ndim != 2 or (geographic and points.shape[1] != 2):
        raise ValueError(f"points must have shape (nodes, {2 if geographic else 'dimensions'}), not {points.shape}.")
    if not np.isfinite(points).all():
        raise ValueError(f"Row {np.isfinite(points).all(axis=1).argmin()} of the points is missing or infinite.")
    size = len(points)
    most = min(size - 1, MAX_EDGES // max(size, 1))
    if neighbours != int(neighbours) or not 1 <= neighbours <= most:
        raise ValueError(f"With {size:,} points, neighbours must be from 1 to {most:,}, not {neighbours}.")
    if geographic:
        if (abs(points[:, 1]) > 90).any():
            raise ValueError(
                "Geographic points are (longitude, latitude) in degrees, but a latitude exceeds 90. "
                "For projected points, pass geographic=False."
            )
        longitude, latitude = np.radians(points.T)
        radius = np.cos(latitude)
        points = np.column_stack([radius * np.cos(longitude), radius * np.sin(longitude), np.sin(latitude)])

    _, nearest = KDTree(points).query(points, int(neighbours) + 1, workers=-1)
    is_self = nearest == np.arange(size)[:, None]
    is_self[~is_self.any(axis=1), -1] = True  # among coincident points, a point may miss itself
    sources = np.repeat(np.arange(size), int(neighbours))
    chosen = sparse.csr_array((np.ones(len(sources), bool), (sources, nearest[~is_self])), shape=(size, size))
    return Edges.of_matrix((chosen + chosen.T).tocoo()).named(nodes)._replace(notes=notes)
