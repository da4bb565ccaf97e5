"""Matrices from SciPy's .npz and from Matrix Market, with their sizes checked before memory is taken."""

import io
from pathlib import Path

import numpy as np
import scipy.io
from scipy import sparse

from gmrf.graph.build import MAX_EDGES
from gmrf.graph.ids import MAX_NODES
from gmrf.graph.storage import file_format, read_bytes, reading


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


def read_arrays(data: bytes) -> np.lib.npyio.NpzFile:
    return np.lib.npyio.NpzFile(io.BytesIO(data), allow_pickle=False)


def _check_shape(shape: list[int]) -> None:
    if len(shape) != 2 or max(shape) > MAX_NODES:
        raise ValueError(f"its shape is {tuple(shape)}, and a matrix has at most {MAX_NODES:,} rows or columns.")
