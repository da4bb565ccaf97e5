"""The graph files of spatial statistics: GAL, the neighbour lists of INLA, and GWT."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from gmrf.graph.build import Edges
from gmrf.graph.ids import check_size
from gmrf.io.cells import SAMPLE, TableOptions
from gmrf.io.edge_lists import Column, read_edges
from gmrf.io.storage import file_format
from gmrf.io.text import text_cells

_HEADER = re.compile(rb"\s*(?:\d+[ \t]+)?(\d+)(?:[ \t].*)?(?:\n|$)")  # "n", or "flag n map id-column"


def is_neighbour_list(data: bytes) -> bool:
    """Whether lines read `id count neighbours…`, under the number of nodes or with no such line."""
    rows = [line.split() for line in data[:100_000].split(b"\n")[:-1][:SAMPLE] or [data] if line.strip()]
    is_counted = len(rows) > 1 and len(rows[0]) == 1 and rows[0][0].isdigit()
    rows = rows[is_counted:]
    fitting = [row for row in rows if row[1:2] == [b"%d" % (len(row) - 2)]]
    if is_counted:
        is_gal = len(rows) > 1 and rows[0][1:] == [b"%d" % len(rows[1])]
        return is_gal or len(fitting) > len(rows) / 2
    is_plain = len(fitting) == len(rows) == len({row[0] for row in rows}) and any(len(row) > 3 for row in rows)
    return is_plain and not {row[0] for row in rows}.isdisjoint(other for row in rows for other in row[2:])


def read_neighbours(path: Path, data: bytes) -> Edges:
    """Each node's id and count, then its neighbours: on the same line or, as in GAL, on the next."""
    header = _HEADER.match(data)
    if header and len(header[0].split()) > 1 and file_format(path) != ".gal":  # a node, as in "0 2 1 3"
        header = None
    start = header.end() if header else 0
    numbered = enumerate(data[start:].decode().split("\n"), data.count(b"\n", 0, start) + 1)
    lines = ((number, line.split()) for number, line in numbered if line.strip())
    neighbours: dict[str, list[str]] = {}
    places = {}
    for number, (node, *rest) in lines:
        if not rest or not rest[0].isdecimal():
            raise ValueError(f"{path}, line {number}: expected a node's id and its number of neighbours.")
        count, listed = int(rest[0]), rest[1:]
        if count and not listed:
            number, listed = next(lines, (number, []))
        if len(listed) != count:
            raise ValueError(f"{path}, line {number}: node {node!r} should have {count} neighbours, not {len(listed)}.")
        if node in neighbours:
            raise ValueError(f"{path}, line {number}: node {node!r} is listed twice.")
        neighbours[node], places[node] = listed, number
    if not neighbours:
        raise ValueError(f"{path} lists no nodes.")
    if header and (size := int(header[1])) != len(neighbours):
        raise ValueError(f"{path}, line 1: the header counts {size:,} nodes, but {len(neighbours):,} are listed.")

    nodes, others = pd.Index(list(neighbours), str), [other for listed in neighbours.values() for other in listed]
    sources, targets = np.repeat(np.arange(len(nodes)), list(map(len, neighbours.values()))), nodes.get_indexer(others)
    if (targets < 0).any():
        line, other = places[nodes[sources[targets.argmin()]]], others[targets.argmin()]
        raise ValueError(f"{path}, line {line}: the neighbour {other!r} is not listed as a node.")
    return Edges(nodes, np.column_stack([sources, targets]), directed=True)


def read_gwt(
    path: Path, data: bytes, options: TableOptions, nodes: pd.Index | None, weight: Column | None, kind: Column | None
) -> Edges:
    """An edge list under a line that counts the nodes, islands too."""
    if not (header := _HEADER.match(data)) or re.fullmatch(rb"\s*(\d+\s+\d+|[1-9]\d*)\s+[\d.eE+-]+\s*", header[0]):
        raise ValueError(f"{path}, line 1: a GWT file starts with its number of nodes, as in '0 49 map id'.")
    check_size(size := int(header[1]))
    cells = text_cells(path, data, replace(options, separator=" ", skip=header[0].count(b"\n"), header=False))
    cells = replace(cells, frame=cells.frame.rename(columns={"3": "weight"}))
    edges = read_edges(cells, nodes, "weight" if str(weight) == "3" else weight, kind, ("1", "2"))
    if (lost := size - len(edges.nodes)) <= 0:
        return edges
    numberings = [
        pd.RangeIndex(first, first + size).astype(str) for first in (0, 1) if nodes is None and lost <= size / 2
    ]
    if len(fitting := [ids for ids in numberings if edges.nodes.isin(ids).all()]) == 1:
        return edges.among(fitting[0], str(path))
    note = f"{path} counts {size:,} nodes, but {lost:,} have no edge and so no id. List every id in nodes to keep them."
    return edges._replace(notes=(note,))
