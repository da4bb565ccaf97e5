"""A sparse precision as a weighted sum of fixed matrices, so that one analysis serves every θ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import product, zip_longest
from operator import matmul
from typing import Any

import numpy as np
from scipy import sparse

from gmrf.linalg.cholesky import CholeskyPattern, unsummed

# An intrinsic precision gets this at one value for each level that it cannot see, so that it has a factor. Beside
# variances of about 1 it changes nothing, and a constraint then removes the level.
ANCHOR = 1e-7
ENTRIES_AT_ONCE = 20_000_000


@dataclass(frozen=True)
class Unmultiplied:
    """A symmetric product of sparse matrices. Only a factor multiplies it out: near a hub, S² is dense."""

    factors: tuple[sparse.csr_array, ...]

    def __matmul__(self, columns: np.ndarray) -> np.ndarray:
        return reduce(lambda image, factor: factor @ image, self.factors[::-1], columns)

    def most_entries(self) -> float:
        """The number of walks through the factors, which bounds the entries of their product."""
        links = Unmultiplied(tuple(factor != 0 for factor in self.factors))
        return (links @ np.ones(self.factors[0].shape[0])).sum()

    def diagonal(self) -> np.ndarray:
        *first, last = self.factors
        turns = 1 + int(Unmultiplied((*first,)).most_entries() // ENTRIES_AT_ONCE)
        last, parts = last.T.tocsr(), np.array_split(np.arange(last.shape[0]), turns)
        return np.concatenate([(reduce(matmul, first[1:], first[0][rows]) * last[rows]).sum(axis=1) for rows in parts])


@dataclass(frozen=True, eq=False)
class Precision:
    """Σⱼ cⱼ Mⱼ for fixed sparse Mⱼ and any coefficients c, on the values x with `constraints` @ x = 0.

    Attributes:
        entries: those of all the Mⱼ, not summed; `owners` has the j of each.
        is_anchor: which entries are there only to make the matrix definite.
        products: by j, each Mⱼ that has no entries until `expanded` gives it some.
        targets: rows t for which the variance of t · x may be asked cheaply.
        num_wide: how many of the first values reach nearly every other, as slopes do.
        num_loose: how many of the last coefficients are single entries. Their traces may go uncomputed.
    """

    entries: sparse.coo_array
    owners: np.ndarray
    count: int
    constraints: sparse.csr_array
    is_anchor: np.ndarray
    products: dict[int, Unmultiplied]
    targets: sparse.csr_array | None = None
    num_wide: int = 0
    num_loose: int = 0

    @classmethod
    def of(cls, matrices: Sequence[Any], constraints: Any = None, anchors: Any = ()) -> "Precision":
        """The first matrix is a plain one, and gets the `anchors`, which are positions."""
        products = {owner: matrix for owner, matrix in enumerate(matrices) if isinstance(matrix, Unmultiplied)}
        shape, places = np.shape(matrices[0]), np.array(anchors, int)
        parts = [sparse.coo_array(shape if j in products else M, dtype=float) for j, M in enumerate(matrices)]
        parts.append(sparse.coo_array((np.full(len(places), ANCHOR), (places, places)), shape))
        owners, count = np.repeat(np.arange(len(parts)), [part.nnz for part in parts]), len(matrices)
        constraints = sparse.csr_array((0, shape[0]) if constraints is None else constraints)
        return cls(unsummed(parts), owners % count, count, constraints, owners == count, products)

    @classmethod
    def by_entry(cls, matrix: sparse.csr_array) -> "Precision":
        """For any matrix with these stored entries, which are then the coefficients."""
        entries, count = sparse.coo_array((np.ones(matrix.nnz), matrix.tocoo().coords), matrix.shape), matrix.nnz
        return cls(entries, np.arange(count), count, sparse.csr_array((0, matrix.shape[0])), np.zeros(count, bool), {})

    @classmethod
    def of_blocks(cls, terms: Sequence[tuple[Any, np.ndarray]], mask: np.ndarray) -> "Precision":
        """Σ M ⊗ B on the cells of a (nodes, q) `mask`. The entries of each B are coefficients; zeros stay so."""
        nodes, q = mask.any(axis=1), mask.shape[1]
        cells, parts = np.where(mask, np.cumsum(mask).reshape(mask.shape) - 1, -1)[nodes], []
        for number, (M, B) in enumerate(terms):
            entries, (a, b) = M[nodes][:, nodes].tocoo(), np.nonzero(B)
            rows, columns = cells[:, a][entries.row], cells[:, b][entries.col]
            entry, pair = kept = np.nonzero((rows >= 0) & (columns >= 0))
            parts.append((entries.data[entry], rows[kept], columns[kept], ((number * q + a) * q + b)[pair]))
        data, *coords, owners = map(np.concatenate, zip(*parts, strict=True))
        entries = sparse.coo_array((data, tuple(coords)), (size := int(mask.sum()), size))
        return cls(entries, owners, len(terms) * q * q, sparse.csr_array((0, size)), np.zeros(len(data), bool), {})

    @classmethod
    def side_by_side(cls, parts: Sequence["Precision"]) -> "Precision":
        """That of independent values, with their coefficients in turn."""
        starts, firsts = (np.cumsum([0, *sizes]) for sizes in zip(*((p.size, p.count) for p in parts), strict=True))

        def placed(factor: sparse.csr_array, start: int) -> sparse.csr_array:
            entries = factor.tocoo()
            return sparse.csr_array((entries.data, tuple(np.add(entries.coords, start))), (starts[-1],) * 2)

        coords = np.hstack([np.add(part.entries.coords, start) for part, start in zip(parts, starts, strict=False)])
        data = np.concatenate([part.entries.data for part in parts])
        products = {
            int(first + owner): Unmultiplied(tuple(placed(factor, start) for factor in matrix.factors))
            for part, start, first in zip(parts, starts, firsts, strict=False)
            for owner, matrix in part.products.items()
        }
        return cls(
            sparse.coo_array((data, tuple(coords)), (starts[-1],) * 2),
            np.concatenate([part.owners + first for part, first in zip(parts, firsts, strict=False)]),
            firsts[-1],
            sparse.block_diag([part.constraints for part in parts], "csr"),
            np.concatenate([part.is_anchor for part in parts]),
            products,
        )

    def plus(self, matrix: Any, owner: int | None = None) -> "Precision":
        """With one more matrix, which shares the coefficient of an `owner` or else has a new one."""
        added, owner = sparse.coo_array(matrix), self.count if owner is None else owner
        return replace(
            self,
            entries=unsummed([self.entries, added]),
            owners=np.r_[self.owners, np.full(added.nnz, owner)],
            count=max(self.count, owner + 1),
            is_anchor=np.pad(self.is_anchor, (0, added.nnz)),
        )

    def with_loose(self, pattern: sparse.csr_array) -> "Precision":
        """With one more matrix, of which only the pattern is fixed: each of its entries is a new coefficient."""
        added = self.plus(sparse.csr_array((np.ones(pattern.nnz), pattern.indices, pattern.indptr), pattern.shape))
        owners = np.r_[self.owners, self.count + np.arange(pattern.nnz)]
        return replace(added, owners=owners, count=self.count + pattern.nnz, num_loose=pattern.nnz)

    def in_basis(self, basis: sparse.csr_array) -> "Precision":
        """That of z, for values x = `basis` @ z which meet the constraints. There may be no products."""
        plain = replace(self, owners=np.where(self.is_anchor, -1, self.owners))
        matrices = (basis.T @ plain._factors(owner)[0] @ basis for owner in range(self.count))
        return Precision.of([(M + M.T) / 2 for M in matrices])  # an entry may cancel on one side only

    def renumbered(self, places: np.ndarray) -> "Precision":
        """With value i moved to places[i], and the entries by row. There may be no products or constraints."""
        rows, columns = (places[coords] for coords in self.entries.coords)
        order = np.argsort(rows)
        entries = sparse.coo_array((self.entries.data[order], (rows[order], columns[order])), self.entries.shape)
        return replace(self, entries=entries, owners=self.owners[order], is_anchor=self.is_anchor[order])

    def kronecker(self, other: "Precision") -> "Precision":
        """Its coefficients are the outer product of the two's."""
        ours, theirs = self.entries, other.entries
        data = np.outer(ours.data, theirs.data)
        data[np.ix_(self.is_anchor, other.is_anchor)] /= ANCHOR  # its square would be lost in rounding
        coords = (
            np.add.outer(i * np.int64(other.size), j).ravel() for i, j in zip(ours.coords, theirs.coords, strict=True)
        )
        left, right = (sparse.eye_array(part.size, format="csr") for part in (self, other))
        products = {
            i * other.count + j: Unmultiplied(
                tuple(
                    sparse.kron(left if A is None else A, right if B is None else B, "csr")
                    for A, B in zip_longest(self._factors(i), other._factors(j))
                )
            )
            for i, j in product(range(self.count), range(other.count))
            if i in self.products or j in other.products
        }
        # Where both have constraints, some follow from the others.
        is_implied = np.isin(np.arange(self.size), self.constraints.argmax(axis=1) if self.constraints.nnz else [])
        constraints = [sparse.kron(self.constraints, right), sparse.kron(left[~is_implied], other.constraints)]
        return Precision(
            sparse.coo_array((data.ravel(), tuple(coords)), (self.size * other.size,) * 2),
            np.add.outer(self.owners * other.count, other.owners).ravel(),
            self.count * other.count,
            sparse.vstack(constraints, "csr"),
            np.logical_or.outer(self.is_anchor, other.is_anchor).ravel(),
            products,
        )

    @property
    def size(self) -> int:
        return self.entries.shape[0]

    def values(self, coefficients: np.ndarray) -> np.ndarray:
        return self.entries.data * coefficients[self.owners]

    def times(self, coefficients: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The precision times (size,) or (size, count) `columns`."""
        plain = sparse.coo_array((self.values(coefficients), self.entries.coords), self.entries.shape) @ columns
        images = (coefficients[owner] * (matrix @ columns) for owner, matrix in self.products.items())
        return sum(images, np.reshape(plain, columns.shape))

    def totals(self, by_entry: np.ndarray) -> np.ndarray:
        """(count,) tr(Mⱼ B), given B at the entries."""
        return np.bincount(self.owners, self.entries.data * by_entry, self.count).astype(float)

    def energies(self, columns: np.ndarray) -> np.ndarray:
        """(count,) Σ xᵀMⱼx over the (size, count) `columns` x."""
        left, right = self.entries.coords
        energies = self.totals(sum((column[left] * column[right] for column in columns.T), np.zeros(1)))
        for owner, matrix in self.products.items():
            energies[owner] += np.vdot(columns, matrix @ columns)
        return energies

    @cached_property
    def most_entries(self) -> float:
        """A bound on those of `expanded`."""
        return self.entries.nnz + sum(matrix.most_entries() for matrix in self.products.values())

    @cached_property
    def expanded(self) -> "Precision":
        """The same, with every product multiplied out."""
        expanded = replace(self, products={})
        for owner, matrix in self.products.items():
            expanded = expanded.plus(reduce(matmul, matrix.factors), owner)
        return expanded

    @property
    def structure(self) -> sparse.coo_array:
        """A 1 for each entry of `expanded`. SciPy's own operations would sum the entries in place."""
        entries = self.expanded.entries
        return sparse.coo_array((np.ones(entries.nnz), entries.coords), entries.shape)

    @cached_property
    def pattern(self) -> CholeskyPattern:
        """`structure`, then the pairs that a target joins."""
        joined = [] if self.targets is None else [abs(self.targets).T @ abs(self.targets)]
        return CholeskyPattern(unsummed([self.structure, *joined]))

    def _factors(self, owner: int) -> tuple[sparse.csr_array, ...]:
        if owner in self.products:
            return self.products[owner].factors
        is_own = self.owners == owner
        coords = tuple(places[is_own] for places in self.entries.coords)
        return (sparse.csr_array((self.entries.data[is_own], coords), self.entries.shape),)
