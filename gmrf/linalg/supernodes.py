"""The shape of a sparse Cholesky factor, which depends only on the matrix's pattern.

Columns are ordered by minimum degree, and neighbouring ones with nearly the same rows are grouped into
supernodes (Liu, 1992). A supernode with k columns and m rows below them is stored as a dense (k + m, k) panel.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
from scipy.sparse import csr_array, eye_array
from scipy.sparse.linalg import spilu

from gmrf.linalg.fill import full_rows
from gmrf.linalg.numba_cache import compiled

MAX_ENTRIES = 2**30  # 8 GiB


class Supernodes(NamedTuple):
    """Children come before their parent. Supernode s has the columns from `columns[s]` up to `columns[s + 1]`.

    Attributes:
        rows: the rows below each supernode's columns, ascending, from `row_starts[s]` on.
        in_parent: for each of `rows`, its position in the parent's panel.
        panels: where each panel starts among the factor's entries.
        updates: where each supernode's (m, m) square lies in a workspace, whose size comes last.
        last_child, previous_sibling: links down the tree, which end in −1.
    """

    columns: np.ndarray
    row_starts: np.ndarray
    rows: np.ndarray
    in_parent: np.ndarray
    panels: np.ndarray
    updates: np.ndarray
    last_child: np.ndarray
    previous_sibling: np.ndarray


def analyse(pattern: csr_array) -> tuple[np.ndarray, Supernodes, np.ndarray]:
    """For a symmetric pattern: the original row of each of the factor's, its supernodes, and the MMD ranks."""
    indptr, indices = pattern.indptr.astype(np.int64), pattern.indices.astype(np.int64)
    ranks = np.argsort(order := _minimum_degree(pattern))
    parents = _elimination_tree(indptr, indices, order, ranks)
    sequence = _postorder(parents)
    order, parents = order[sequence], np.r_[np.argsort(sequence), -1][parents[sequence]]
    slots = np.argsort(order)
    counts = _column_counts(indptr, indices, order, slots, parents, MAX_ENTRIES)
    if counts.sum() > MAX_ENTRIES:
        raise ValueError(f"The Cholesky factor would have more than {MAX_ENTRIES:,} entries: the matrix fills in.")

    columns = _grouped(parents, counts)
    widths, heights, last = np.diff(columns), counts[columns[1:] - 1] - 1, parents[columns[1:] - 1]
    above = np.where(last < 0, -1, np.searchsorted(columns, last, "right") - 1)
    row_starts, panels = (np.r_[0, np.cumsum(sizes)] for sizes in (heights, widths * (widths + heights)))
    rows, in_parent = np.empty((2, row_starts[-1]), np.int32)
    links = np.full((2, len(widths)), -1)
    tree = Supernodes(columns, row_starts, rows, in_parent, panels, _stacked(above, heights**2), *links)
    _fill_rows(indptr, indices, order, slots, above, tree)
    return order, tree, ranks


def _minimum_degree(pattern: csr_array) -> np.ndarray:
    """SuperLU's multiple minimum degree order. SciPy gives it only with a factor, so this one drops every entry."""
    is_full = full_rows(pattern)
    rest = np.flatnonzero(~is_full)
    if len(rest):
        matrix = 1e-9 * (pattern[rest][:, rest] if is_full.any() else pattern).T + eye_array(len(rest), format="csc")
        settings = {"diag_pivot_thresh": 0, "relax": 1, "panel_size": 1, "options": {"SymmetricMode": True}}
        rest = rest[np.argsort(spilu(matrix, drop_tol=1, fill_factor=1, permc_spec="MMD_AT_PLUS_A", **settings).perm_c)]
    return np.r_[rest, np.flatnonzero(is_full)]


@compiled
def _elimination_tree(indptr: Any, indices: Any, order: Any, slots: Any) -> Any:
    """The first row below the diagonal in each column of the factor, or −1."""
    parents, ancestors = np.full(len(order), -1), np.full(len(order), -1)
    for row in range(len(order)):
        for entry in range(indptr[order[row]], indptr[order[row] + 1]):
            node = slots[indices[entry]]
            while 0 <= node < row:
                following, ancestors[node] = ancestors[node], row
                if following < 0:
                    parents[node] = row
                node = following
    return parents


@compiled
def _postorder(parents: Any) -> Any:
    """An order in which each subtree is one run that ends in its root. It leaves the fill as it is."""
    size = len(parents)
    sizes, ends, sequence = np.full(size + 1, 1), np.full(size + 1, size), np.full(size, 0)
    for node in range(size):
        sizes[parents[node]] += sizes[node]
    for node in range(size - 1, -1, -1):
        ends[node] = ends[parents[node]] - 1
        ends[parents[node]] -= sizes[node]
        sequence[ends[node]] = node
    return sequence


@compiled
def _column_counts(indptr: Any, indices: Any, order: Any, slots: Any, parents: Any, limit: int) -> Any:
    """The entries in each column. A row has them on the paths from its own entries up the tree."""
    counts, visited, total = np.full(len(order), 1), np.full(len(order), -1), 0
    for row in range(len(order)):
        for entry in range(indptr[order[row]], indptr[order[row] + 1]):
            node = slots[indices[entry]]
            while node < row and visited[node] != row:
                counts[node] += 1
                visited[node], node, total = row, parents[node], total + 1
        if total > limit:
            break
    return counts


@compiled
def _grouped(parents: Any, counts: Any) -> Any:
    """The first column of each supernode. Small ones take on many zeros, as each costs a few calls anyway."""
    starts, entries, top = np.full(len(parents) + 1, 0), np.full(len(parents), 0), 0
    column = 0
    while column < len(parents):
        starts[top], entries[top] = column, counts[column]
        while parents[column] == column + 1 and counts[column + 1] == counts[column] - 1:
            column += 1
            entries[top] += counts[column]
        while top and 0 <= parents[starts[top] - 1] <= column:
            width, filled = column + 1 - starts[top - 1], entries[top - 1] + entries[top]
            stored = width * (width - 1) // 2 + width * counts[column]
            if stored - filled > max(64, stored * (0.4 if width <= 16 else 0.15 if width <= 64 else 0.05)):
                break
            top -= 1
            entries[top] = filled
        top, column = top + 1, column + 1
    starts[top] = column
    return starts[: top + 1]


@compiled
def _stacked(parents: Any, sizes: Any) -> Any:
    """Offsets in two stacks, one for even depths and one for odd, so that a square never overlaps its children's."""
    sides, offsets = np.full(len(parents) + 1, 0), np.full(len(parents) + 1, 0)
    for node in range(len(parents) - 1, -1, -1):
        sides[node] = 1 - sides[parents[node]]
    tops, peaks, of_children = np.full(2, 0), np.full(2, 0), np.full(len(parents) + 1, 0)
    for node in range(len(parents)):
        side = sides[node]
        offsets[node] = tops[side]
        tops[side] += sizes[node]
        tops[1 - side] -= of_children[node]
        of_children[parents[node]] += sizes[node]
        peaks[side] = max(peaks[side], tops[side])
    for node in range(len(parents)):
        offsets[node] += sides[node] * peaks[0]
    offsets[-1] = peaks[0] + peaks[1]
    return offsets


@compiled
def _fill_rows(indptr: Any, indices: Any, order: Any, slots: Any, parents: Any, tree: Supernodes) -> None:
    """Row by row, as in `_column_counts`, so that each supernode's rows come out ascending."""
    owners, visited, ends = np.full(len(order), 0), np.full(len(parents), -1), tree.row_starts.copy()
    for node in range(len(parents)):
        owners[tree.columns[node] : tree.columns[node + 1]] = node
        if parents[node] >= 0:
            tree.previous_sibling[node], tree.last_child[parents[node]] = tree.last_child[parents[node]], node
    for row in range(len(order)):
        for entry in range(indptr[order[row]], indptr[order[row] + 1]):
            node = owners[slots[indices[entry]]]
            while node < owners[row] and visited[node] != row:
                parent = parents[node]
                below = tree.columns[parent + 1] + ends[parent] - tree.row_starts[parent] - (visited[parent] == row)
                tree.rows[ends[node]] = row
                tree.in_parent[ends[node]] = (row if parent == owners[row] else below) - tree.columns[parent]
                ends[node] += 1
                visited[node], node = row, parent


@numba.njit(inline="always")
def _place(tree: Supernodes, owners: Any, one: int, other: int) -> int:
    """Where an entry, or its mirror image, lies among the factor's; −1 if the factor has no place for it."""
    row, column = max(one, other), min(one, other)
    node = owners[column]
    first, width = tree.columns[node], tree.columns[node + 1] - tree.columns[node]
    position = row - first
    if position >= width:
        below = tree.rows[tree.row_starts[node] : tree.row_starts[node + 1]]
        position = width + np.searchsorted(below, row)
        if position - width == len(below) or below[position - width] != row:
            return -1
    return tree.panels[node] + position * width + column - first


@compiled
def locate(tree: Supernodes, owners: Any, rows: Any, columns: Any) -> Any:
    """`owners` has the supernode of each column."""
    places = np.full(len(rows), 0)
    for entry in range(len(rows)):
        places[entry] = _place(tree, owners, rows[entry], columns[entry])
    return places


@compiled
def quadratic_forms(tree: Supernodes, panels: Any, by_row: Any, by_column: Any) -> Any:
    """bᵀMb for each row b of a matrix, and the symmetric M in `panels`; NaN where that lacks an entry.

    The matrix comes as the three arrays of CSR and of CSC. Going by columns spares a search for each pair.
    """
    (row_starts, columns, row_values), (column_starts, rows, column_values) = by_row, by_column
    forms, positions = np.zeros(len(row_starts) - 1), np.full(tree.columns[-1], -1)
    for node in range(len(tree.last_child)):
        first, last = tree.columns[node], tree.columns[node + 1]
        below = tree.rows[tree.row_starts[node] : tree.row_starts[node + 1]]
        for position in range(last - first + len(below)):
            row = first + position if position < last - first else below[position - (last - first)]
            positions[row] = tree.panels[node] + position * (last - first)
        for column in range(first, last):
            for entry in range(column_starts[column], column_starts[column + 1]):
                row, total = rows[entry], 0.0
                for other in range(row_starts[row], row_starts[row + 1]):
                    if columns[other] >= column:
                        start = positions[columns[other]]  # one that an earlier supernode left lies before this panel
                        value = panels[start + column - first] if start >= tree.panels[node] else np.nan
                        total += (1 + (columns[other] > column)) * row_values[other] * value
                forms[row] += column_values[entry] * total
    return forms
