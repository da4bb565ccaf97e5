"""The features in float32, and free of their units. Only the training nodes, which come first, set the scales."""

from typing import Any

import numpy as np
from scipy import sparse

from gmrf.estimators.data import NodeData
from gmrf.estimators.features import dense

MANY_FEATURES = 100  # fewer are standardised, even if most of their cells are zero
OTHER_UNITS = 10  # times the usual entry


def feature_columns(parts: list[NodeData]) -> Any:
    """(nodes, width) dense and standardised; or, if they are many and mostly zero, sparse."""
    size = parts[0].graph.num_nodes
    if parts[0].features.shape[1] > MANY_FEATURES and (rows := sparse_rows(parts)) is not None:
        return rows
    return _standardised(np.vstack([dense(part.features) for part in parts]), size)


def sparse_rows(parts: list[NodeData]) -> sparse.csr_array | None:
    """The features in float32 and with their zeros, if most are zero: standardising would blow up the rare ones."""
    counts = [_unscaled(part) for part in parts]
    if (counts[0] != 0).sum() >= 0.1 * np.prod(counts[0].shape):
        return None
    return _on_one_scale(sparse.vstack(list(map(sparse.csr_array, counts)), "csr"), parts[0].graph.num_nodes)


def _unscaled(data: NodeData) -> Any:
    """The encoded features in their own units, with their zeros restored."""
    if data.encoder.is_sparse:
        return data.features
    scales = np.nan_to_num(data.encoder.scales, posinf=0)
    values = data.features * scales + data.encoder.means * (scales > 0)
    return np.where(np.abs(values) > 1e-9 * scales, values, 0)


def _on_one_scale(rows: sparse.csr_array, size: int) -> sparse.csr_array:
    """With a usual entry of 1. Among words or categories, a price or a year would otherwise be all that a row says."""
    rows = rows.copy()
    rows.eliminate_zeros()
    known = rows[:size]
    counts = np.bincount(known.indices, minlength=rows.shape[1])
    # Each entry counts by its size, or the many small shares that fill a category's gaps would set the scale.
    sizes = known.power(2).sum(axis=0) / np.where(counts > 0, abs(known).sum(axis=0), 1)
    usual = np.median(sizes[counts > 0]) if known.nnz else 1.0
    rows.data /= np.where(sizes > OTHER_UNITS * usual, sizes, usual)[rows.indices]

    full = np.flatnonzero(counts > size / 2)
    values = rows[:, full].toarray()
    # A common word is only there or not, and stays a word.
    is_quantity = ((values[:size] != 0) & (values[:size] != values[:size].max(axis=0))).any(axis=0)
    if is_quantity.any():
        quantities = sparse.csr_array(_standardised(values[:, is_quantity], size))
        rows = sparse.hstack([rows[:, np.delete(np.arange(rows.shape[1]), full[is_quantity])], quantities], "csr")
    return rows.astype(np.float32)


def _standardised(columns: np.ndarray, size: int) -> np.ndarray:
    """It overwrites the float64 `columns`. Rounding comes last, since it would lose what varies about a large mean."""
    is_constant = np.ptp(columns[:size], axis=0) == 0
    columns -= columns[:size].mean(axis=0)
    columns /= np.where(is_constant, np.inf, np.sqrt(np.einsum("ij,ij->j", columns[:size], columns[:size]) / size))
    return columns.astype(np.float32)
