"""Graphs from files, in the format that the extension names."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from gmrf.atomic import PathLike
from gmrf.graph import Graph, build
from gmrf.graph.build import Edges
from gmrf.graph.ids import as_nodes
from gmrf.io import ogb, spatial
from gmrf.io.cells import TableOptions
from gmrf.io.edge_lists import Column, edge_cells, read_edges
from gmrf.io.maps import is_map
from gmrf.io.matrices import matrix_in, read_arrays, read_matrix
from gmrf.io.storage import file_format, read_bytes, read_utf8, reading, refuse_unread_formats
from gmrf.io.tables import BINARY_TABLES, read_cells


def read_graph(
    path: PathLike,
    nodes: Any = None,
    weight: Column | None = None,
    edge_type: Column | None = None,
    ends: Sequence[Column] | None = None,
    **options: Any,
) -> Graph:
    """A graph from an edge list or a matrix (text, Excel, Parquet), .mtx, .npz, .gal, .gwt or an OGB folder.

    Ids in a text file stay text, as typed. Edges are tidied as in `Graph.from_edges`.

    Args:
        nodes: every id, in the order that the rows should have; typically `read_nodes(...).index`.
        weight, edge_type: columns of an edge list, or arrays of an .npz. No other column is used unasked.
        ends: the two columns of ids; by default those called source and target or the like, or the first two.
        options: see `TableOptions`.
    """
    nodes = None if nodes is None else as_nodes(nodes)
    return Graph._build(listed_edges(Path(path), nodes, weight, edge_type, ends, TableOptions(**options)))


def listed_edges(
    path: Path,
    nodes: pd.Index | None,
    weight: Column | None,
    edge_type: Column | None,
    ends: Sequence[Column] | None,
    options: TableOptions,
) -> Edges:
    """The edges as the file lists them, before a graph merges and reorders them."""
    refuse_unread_formats(path)
    kind = file_format(path)
    if is_map(path):
        raise ValueError(
            f"{path} ({kind}) is not read as edges. If it is a map, give it alone to gmrf predict, fit or compare, "
            "or use Graph.from_geometries(read_nodes(path))."
        )
    data = b"" if kind in (*BINARY_TABLES, "folder", ".mtx", ".npz") else read_utf8(path, options.encoding)
    if kind == ".gwt":
        return spatial.read_gwt(path, data, options, nodes, weight, edge_type)
    if kind == ".npz" and (listed := _read_edge_arrays(path, nodes, weight, edge_type)):
        return listed

    if kind == "folder":
        edges = Edges.numbered(*ogb.read_edges(path))
    elif kind in (".mtx", ".npz"):
        matrix = read_matrix(path)
        if matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"{path} must hold a square matrix, not one of shape {matrix.shape}.")
        edges = Edges.of_matrix(matrix)
    elif kind == ".gal" or (ends is None and options.skip is None and spatial.is_neighbour_list(data)):
        edges = spatial.read_neighbours(path, data)
    else:
        cells = read_cells(path, options, "edges") if kind in BINARY_TABLES else edge_cells(path, data, options)
        if any(name is not None for name in (ends, weight, edge_type)) or (square := matrix_in(cells)) is None:
            return read_edges(cells, nodes, weight, edge_type, ends)
        edges = square
    if weight is not None or edge_type is not None:
        raise ValueError(
            f"{path} has no columns to take weights or edge types from. If it is an edge list, set the ends option."
        )
    return _name_rows(edges, nodes, path) if isinstance(edges.nodes, pd.RangeIndex) else edges.among(nodes, str(path))


def _name_rows(edges: Edges, nodes: pd.Index | None, path: Path) -> Edges:
    """Give ids to a file that has only row numbers."""
    if nodes is None:
        return edges
    size = len(edges.nodes)
    if len(nodes) != size:
        raise ValueError(f"{path} has {size:,} rows and no ids, so it needs as many nodes, not {len(nodes):,}.")
    for start in (0, 1):
        numbers = pd.RangeIndex(start, start + size)
        if nodes.astype(str).isin(numbers.astype(str)).all():
            return edges._replace(nodes=numbers).among(nodes, str(path))
    return edges._replace(nodes=nodes)


def _read_edge_arrays(
    path: Path, nodes: pd.Index | None, weight: Column | None, edge_type: Column | None
) -> Edges | None:
    """None if the file holds a sparse matrix instead."""
    data = read_bytes(path)
    with reading(path, "a graph"):
        arrays = read_arrays(data)
        if "format" in arrays:
            return None
        if "edges" not in arrays and "edge_index" not in arrays:
            raise ValueError(f"it has no sparse matrix, edges or edge_index, but only {arrays.files}.")
        pairs = arrays["edges"] if "edges" in arrays else arrays["edge_index"].T
        weights, types = (None if name is None else arrays[str(name)] for name in (weight, edge_type))
        nodes = arrays.get("nodes") if nodes is None else nodes
    return Edges(*build.number_edges(build.endpoints(pairs), nodes, str(path)), weights, types)
