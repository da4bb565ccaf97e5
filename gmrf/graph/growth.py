"""A graph with more nodes, which follow its own."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from gmrf.graph.graph import Graph
from gmrf.graph.ids import examples, locate
from gmrf.graph.points import Points, checked_coordinates, longitude_and_latitude
from gmrf.graph.shapes import are_points, is_geographic, point_coordinates, shapes_of


def strangers(graph: Graph, ids: pd.Index) -> pd.Index:
    """Those of the ids that the graph lacks. As everywhere, the number 7 and the text "7" are one id."""
    return ids[~(ids.isin(graph.nodes) | ids.astype(str).isin(graph.nodes.astype(str)))]


def as_links(graph: Graph, edges: Any) -> Graph:
    """Pairs of ids as a graph, unless they are one. They may not lack what the graph's own edges have."""
    if isinstance(edges, Graph):
        return edges
    if not len(edges):
        return Graph.from_edges([], nodes=graph.nodes)
    if graph.is_weighted:
        raise ValueError("The fitted graph has weights, so give the edges as Graph.from_edges(pairs, weights).")
    return Graph.from_edges(edges)


def with_edges(graph: Graph, nodes: pd.Index, links: Graph) -> Graph:
    """With new `nodes`, and those edges of `links` that have one of them at an end."""
    if len(known := nodes.difference(strangers(graph, nodes))):
        raise ValueError(f"New nodes need ids of their own, and the graph has {examples(known)} already.")
    if set(links.edge_types) - set(graph.edge_types) or (graph.edge_types and links.num_edges and not links.edge_types):
        raise ValueError(
            f"The graph has the edge types {list(graph.edge_types)}, and the new edges have {list(links.edge_types)}. "
            "Give them as Graph.from_edges(pairs, weights, types)."
        )
    everyone, size = graph.nodes.append(nodes), graph.num_nodes
    keys = everyone.astype(str) if everyone.dtype == object else everyone  # numbers may have met text
    ends = links.nodes.astype(str) if everyone.dtype == object else links.nodes
    rows = locate(keys, ends, "the edges", "the graph or the new nodes")

    def grown(old: sparse.csr_array, new: sparse.csr_array | None) -> sparse.csr_array:
        W = sparse.block_diag([old, sparse.csr_array((len(nodes), len(nodes)))], "csr")
        if new is None:
            return W
        entries = new.tocoo()
        tails, heads = rows[entries.row].astype(np.int32), rows[entries.col].astype(np.int32)
        is_new = np.maximum(tails, heads) >= size
        return W + sparse.csr_array((entries.data[is_new], (tails[is_new], heads[is_new])), W.shape)

    by_type = {kind: grown(W, links.adjacency_by_type.get(kind)) for kind, W in graph.adjacency_by_type.items()}
    return Graph(everyone, grown(graph.adjacency, links.adjacency), by_type)


def with_points(graph: Graph, nodes: pd.Index, coordinates: np.ndarray, reach: float) -> Graph:
    """As it would have been built with these points too. Their ids are marked, since they may be row numbers.

    No edge is longer than `reach`: an edge has no length, so a far point would pass for a close neighbour.
    """
    assert graph.points is not None
    points = replace(graph.points, coordinates=np.vstack([graph.points.coordinates, coordinates]))
    return Graph._build(points.edges(reach).named(graph.nodes.append("new " + nodes.astype(str))), points)


def coordinates_like(fitted: Points, given: Any) -> np.ndarray:
    """(nodes, dimensions) of shapes, of a table's columns or of an array, in the terms of the `fitted` points."""
    if (shapes := shapes_of(given)) is not None:
        given = pd.DataFrame(point_coordinates(_in_same_crs(fitted, shapes)), shapes.index)
    elif isinstance(given, pd.DataFrame):
        degrees = longitude_and_latitude(given)
        if fitted.names and set(fitted.names) <= set(given.columns):
            given = given[list(fitted.names)]
        elif degrees and fitted.geographic:
            given = given[degrees]
        else:
            wanted = examples(fitted.names) or ("'lon', 'lat'" if fitted.geographic else "")
            raise ValueError(
                f"The new points have no shapes{f', and no columns {wanted}' * bool(wanted)}. "
                "Give them with a CRS, or as an array in the coordinates that were fitted."
            )
    return checked_coordinates(given, fitted.coordinates.shape[1])


def _in_same_crs(fitted: Points, shapes: Any) -> Any:
    if not are_points(shapes):
        raise ValueError("The model was fitted on points, and the new shapes are not points.")
    crs, is_in_degrees = fitted.crs or (4326 if fitted.geographic else None), is_geographic(shapes)
    if crs and shapes.crs:
        return shapes.to_crs(crs)
    if crs or is_in_degrees:
        lacking = "new" if crs else "fitted"
        raise ValueError(f"The {lacking} points have no CRS, so they cannot be placed among the others. Give them one.")
    return shapes
