"""Matrices from SciPy's .npz, Matrix Market and tables, with their sizes checked before memory is taken."""

import io
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.io
from scipy import sparse

from gmrf.atomic import PathLike
from gmrf.graph.build import MAX_EDGES, Edges
from gmrf.graph.ids import MAX_NODES
from gmrf.io.cells import Cells
from gmrf.io.columns import NUMBER, as_numbers
from gmrf.io.edge_lists import MATRIX_ADVICE, names_ends
from gmrf.io.storage import file_format, read_bytes, reading

_TRUTHS = {"TRUE": "1", "True": "1", "true": "1", "FALSE": "0", "False": "0", "false": "0"}


def read_features(path: PathLike) -> sparse.csr_array:
    """A (nodes, features) float64 matrix, from SciPy's sparse .npz or from Matrix Market."""
    features = sparse.csr_array(read_matrix(Path(path)), dtype=np.float64)
    infinite = np.flatnonzero(np.isinf(features.data))
    if len(infinite):
        row = np.searchsorted(features.indptr, infinite[0], "right") - 1
        raise ValueError(f"{path}: row {row}, column {features.indices[infinite[0]]} is not a finite number.")
    return features


def read_matrix(path: Path) -> sparse.coo_array:
    """Repeated entries add up in an .npz, as in SciPy, and stay apart in Matrix Market, as in an edge list."""
    is_market = file_format(path) == ".mtx"
    data = read_bytes(path)
    with reading(path, "Matrix Market" if is_market else "a sparse matrix saved by scipy.sparse.save_npz"):
        if is_market:
            *shape, entries = scipy.io.mminfo(io.BytesIO(data))[:3]
            _check_shape(shape)
            if entries > min(2 * MAX_EDGES, 2 * len(data)):
                raise ValueError(f"its header claims {entries:,} entries, more than the file can hold.")
            matrix = scipy.io.mmread(io.BytesIO(data), spmatrix=False)
        else:
            _check_shape(read_arrays(data)["shape"].tolist())
            matrix = sparse.load_npz(io.BytesIO(data))
            if hasattr(matrix, "check_format"):
                matrix.check_format()  # SciPy trusts the indices from here on
            matrix = matrix.tocsr()
            matrix.sum_duplicates()
        if matrix.dtype.kind == "c":
            raise ValueError("its entries are complex.")
        return sparse.coo_array(matrix)


def matrix_in(cells: Cells) -> Edges | None:
    """The edges of a table that is an adjacency matrix, with or without ids above it and beside it; or None."""
    frame = cells.frame
    spare_rows = len(frame) + cells.has_header - frame.shape[1]
    if min(frame.shape) < 3 or spare_rows not in (0, 1):
        return None
    above = frame.columns.tolist() if cells.has_header else frame.iloc[0].tolist()
    beside = frame.iloc[1 - cells.has_header :, 0].astype(str).tolist()
    if above[1:] in ([f"V{place + 1}" for place in range(len(beside))], [f"X{name}" for name in beside]):
        above[1:] = beside  # R's names for columns that have none, or have numbers
    is_framed = sorted(above[1:]) == sorted(beside) and not re.fullmatch(NUMBER["."], _TRUTHS.get(above[0], above[0]))
    size = frame.shape[1] - is_framed
    if not 3 <= size <= len(frame) or (names_ends(above) and not is_framed):
        return None
    is_typed = None if cells.is_typed is None else cells.is_typed.iloc[-size:, -size:]
    body = replace(cells, frame=frame.iloc[-size:, -size:], is_typed=is_typed)
    if body.frame.iat[0, 0] in _TRUTHS:
        body = replace(body, frame=body.frame.replace(_TRUTHS))
    try:
        W = np.column_stack([as_numbers(body, column) for _, column in body.frame.items()])
    except ValueError:
        return None
    is_named = spare_rows and above != [f"V{place + 1}" for place in range(size)]
    ids = beside if is_framed else above if is_named else None
    if ids is None or len(set(ids)) == size:
        W = W[:, pd.Index(above[1:]).get_indexer(beside)] if is_framed else W
        is_binary = np.isin(W, (0, 1)).all() and (size > 4 or is_framed or not spare_rows)
        may_be_edges = size <= 4 and not is_framed and np.ptp(W.diagonal()) > 0 and not (W[:, :2] % 1).any()
        if is_binary or (np.array_equal(W, W.T) and not may_be_edges) or (is_framed and not W.diagonal().any()):
            return Edges.of_matrix(sparse.coo_array(W)).named(ids)
    if not spare_rows and not W.diagonal().any():
        raise ValueError(f"{cells.path} {MATRIX_ADVICE}")
    return None


def read_arrays(data: bytes) -> np.lib.npyio.NpzFile:
    return np.lib.npyio.NpzFile(io.BytesIO(data), allow_pickle=False)


def _check_shape(shape: list[int]) -> None:
    if len(shape) != 2 or max(shape) > MAX_NODES:
        raise ValueError(f"its shape is {tuple(shape)}, and a matrix has at most {MAX_NODES:,} rows or columns.")
