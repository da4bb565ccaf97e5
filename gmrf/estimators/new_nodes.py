"""Predictions for nodes that a fit never saw, which join its graph with no label."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from gmrf.estimators.data import NodeData
from gmrf.estimators.features import dense, feature_table
from gmrf.estimators.results import outcomes, result_columns, result_table
from gmrf.graph import Graph
from gmrf.graph.growth import as_links, coordinates_like, strangers, with_edges, with_points
from gmrf.graph.ids import as_nodes, examples
from gmrf.graph.shapes import shapes_of
from gmrf.graph.wild_values import reported
from gmrf.io.maps import with_shapes

BEYOND_REACH = (
    "New points lie further from all the fitted ones than any fitted edge is long: {:,} ({}). So they are joined to "
    "none of those. If they should be near, check their CRS and the order of their coordinates."
)


def predict_new(estimator: Any, data: NodeData, X: Any, points: Any, edges: Any, level: float) -> pd.DataFrame:
    if points is not None and edges is not None:
        raise ValueError("Give either points or edges.")
    located = X if points is None else points
    nodes, turns = _by_points(data.graph, X, located) if edges is None else _by_edges(data.graph, X, edges)
    alone = Graph.from_edges([], nodes=nodes)
    features, parts, places = data.encoder.matched(feature_table(alone, X)), [], []
    for rows, graph in turns:
        given = {"graph": graph, "X": _stacked(data.X, features, rows, graph), "y": _labels(estimator, data, graph)}
        parts.append({name: values[-len(rows) :] for name, values in result_columns(estimator, level, **given).items()})
        places.append(rows)
    order = np.argsort(np.concatenate(places))
    columns = {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}
    table, shapes = result_table(estimator, columns, nodes), shapes_of(located)
    return table if shapes is None else with_shapes(table, alone.align(shapes).loc[table.index])


def _by_points(graph: Graph, X: Any, points: Any) -> tuple[pd.Index, Any]:
    """The new nodes; and for each turn, the rows of some of them and the graph that has those."""
    if graph.points is None:
        raise ValueError(
            "The fitted graph was not built from points, so new nodes need their edges: pairs of ids, or a graph "
            "such as Graph.from_geometries of the fitted shapes and the new ones."
        )
    if points is None or (points is X and not isinstance(X, pd.DataFrame | pd.Series)):
        raise ValueError("Say where the new nodes are: by shapes or coordinates in X, by points, or by edges.")
    coordinates = coordinates_like(graph.points, points)
    nodes = _ids(X, points, default=pd.RangeIndex(len(coordinates)))
    if isinstance(points, pd.DataFrame | pd.Series):
        by_id = pd.DataFrame(coordinates, points.index)
        coordinates = Graph.from_edges([], nodes=nodes).align(by_id, "points").to_numpy()
    if len(coordinates) != len(nodes) or np.isnan(coordinates).any():
        raise ValueError(f"points must have one row for each of the {len(nodes):,} rows of X.")
    reach = graph.points.reach()
    if len(far := nodes[graph.points.distances(coordinates) > reach]):
        reported([BEYOND_REACH.format(len(far), examples(far))])
    # A dense crowd of new points would shorten the edges that the correlation was learned on, and so widen the
    # intervals. They come in turns of no more than were fitted, each from all over the map.
    count = -(-len(nodes) // graph.num_nodes)
    turns = np.array_split(np.random.default_rng(0).permutation(len(nodes)), count)
    return nodes, ((rows, with_points(graph, nodes[rows], coordinates[rows], reach)) for rows in turns)


def _by_edges(graph: Graph, X: Any, edges: Any) -> tuple[pd.Index, Any]:
    links = as_links(graph, edges)
    nodes = _ids(X, default=strangers(graph, links.nodes))
    return nodes, [(np.arange(len(nodes)), with_edges(graph, nodes, links))]


def _ids(*tables: Any, default: pd.Index) -> pd.Index:
    indexes = (table.index for table in tables if isinstance(table, pd.DataFrame | pd.Series))
    if not len(nodes := as_nodes(next(indexes, default), "the new nodes")):
        raise ValueError("There are no new nodes.")
    return nodes


def _stacked(old: Any, new: Any, rows: np.ndarray, graph: Graph) -> Any:
    """The fitted features above these rows of the new ones, in the form of the former."""
    new = new.iloc[rows] if isinstance(new, pd.DataFrame) else new[rows]
    if sparse.issparse(old):
        return sparse.vstack([old, sparse.csr_array(new)], "csr")
    if isinstance(old, pd.DataFrame):
        return pd.concat([old, pd.DataFrame(dense(new), columns=old.columns)]).set_axis(graph.nodes)
    return np.vstack([old, np.asarray(dense(new), float)])


def _labels(estimator: Any, data: NodeData, graph: Graph) -> np.ndarray:
    """The training labels, in the rows of the larger graph."""
    several = [regressor.data_.y for regressor in outcomes(estimator).values()]
    known = np.column_stack(several) if several else data.y
    y = np.concatenate([known, np.full((graph.num_nodes - len(known), *known.shape[1:]), np.nan)])
    if data.classes is None:
        return y
    return np.array([*data.classes, None], object)[np.nan_to_num(y, nan=-1).astype(int)]
