"""Graphs from files, in the format that the extension names."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from gmrf.graph import build, convert, ogb
from gmrf.graph.build import Edges
from gmrf.graph.cells import TableOptions
from gmrf.graph.edge_lists import Column, read_edges
from gmrf.graph.graph import Graph
from gmrf.graph.ids import as_nodes
from gmrf.graph.layout import read_cells
from gmrf.graph.matrices import read_arrays, read_matrix
from gmrf.graph.storage import PathLike, file_format, read_bytes, reading


def read_graph(
    path: PathLike,
    nodes: Any = None,
    weight: Column | None = None,
    edge_type: Column | None = None,
    ends: Sequence[Column] | None = None,
    **options: Any,
) -> Graph:
    """A graph from an edge list (text, Excel, Parquet), .mtx, .npz, .gal, .gwt or an OGB folder.

    Ids in a text file stay text, as typed. Edges are tidied as in `Graph.from_edges`.

    Args:
        nodes: every id, in the order that the rows should have; typically `read_nodes(...).index`.
        weight, edge_type: columns of an edge list, or arrays of an .npz. No other column is used unasked.
        ends: the two columns of ids; by default those called source and target or the like, or the first two.
        options: see `TableOptions`.
    """
    path, layout = Path(path), TableOptions(**options)
    nodes = None if nodes is None else as_nodes(nodes)
    kind = "folder" if path.is_dir() else file_format(path)
    if kind == ".gwt":
        edges = _read_gwt(path, layout, nodes, weight, edge_type)
    elif kind == ".npz" and (listed := _read_edge_arrays(path, nodes, weight, edge_type)):
        edges = listed
    elif kind not in ("folder", ".gal", ".mtx", ".npz"):
        edges = read_edges(read_cells(path, layout, "edges"), nodes, weight, edge_type, ends)
    elif weight is not None or edge_type is not None:
        raise ValueError(f"{path} has no columns to take weights or edge types from.")
    elif kind == ".gal":
        edges = _read_gal(path).among(nodes, str(path))
    elif kind == "folder":
        edges = _name_rows(Edges.numbered(*ogb.read_edges(path)), nodes, path)
    else:
        matrix = read_matrix(path)
        if matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"{path} must hold a square matrix, not one of shape {matrix.shape}.")
        edges = _name_rows(Edges.of_matrix(matrix), nodes, path)
    return Graph._build(edges)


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


def _read_gal(path: Path) -> Edges:
    libpysal = convert.optional("libpysal", "Reading a GAL file")
    path.stat()  # libpysal's own message for a missing file is obscure
    with reading(path, "GAL"), warnings.catch_warnings(action="ignore"):  # of islands, which are fine here
        file = libpysal.io.open(str(path), "r", "gal")
        try:
            return convert.from_libpysal(file.read())
        finally:
            file.close()


def _read_gwt(
    path: Path, layout: TableOptions, nodes: pd.Index | None, weight: Column | None, edge_type: Column | None
) -> Edges:
    """An edge list under a line of details. libpysal's readers fail on some, or turn ids to numbers."""
    cells = read_cells(path, replace(layout, separator=" ", skip=1, header=False), "edges")
    cells = replace(cells, frame=cells.frame.rename(columns={"3": "weight"}))
    return read_edges(cells, nodes, "weight" if str(weight) == "3" else weight, edge_type, None)
