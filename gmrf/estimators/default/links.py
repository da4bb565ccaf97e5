"""The pairs of nodes that a map's field may join, each with the traits that its learned weight depends on."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
from scipy import sparse

from gmrf.estimators.default.inputs import Inputs

MAX_FEATURES = 8  # that have a say of their own in the weights
MAX_COORDINATES = 3
SMOOTH = 0.02  # a feature is a coordinate if its mean squared jump along an edge is under this share of its variance
SPREAD, SPREAD_OF_DIRECTIONS = 0.5, 2.0  # of the priors


@dataclass(frozen=True)
class Links:
    """A link's weight is its `base` times exp(`traits` @ θ), where θ has a normal prior with these `spreads`."""

    size: int
    tails: np.ndarray
    heads: np.ndarray
    base: np.ndarray
    traits: np.ndarray
    spreads: np.ndarray

    @classmethod
    def of(cls, inputs: Inputs) -> "Links":
        """Only the training nodes set the traits and their scales."""
        W, own, tamed = inputs.adjacency.weights, inputs.columns["own"], inputs.columns["tamed"]
        edges, num_training, (jumps, coordinates, others) = (
            sparse.triu(W, format="coo"),
            inputs.num_training,
            by_smoothness(inputs),
        )
        extra = _diagonals(W, num_training) if coordinates[1:] else sparse.coo_array(W.shape)
        tails, heads = np.r_[edges.row, extra.row], np.r_[edges.col, extra.col]
        is_usual, degree = tails < num_training, inputs.columns["degree"][:, 0]
        traits = [np.arange(len(tails)) >= edges.nnz, degree[tails] + degree[heads]]
        if others:
            total = np.zeros(len(tails))
            for number, place in enumerate(others):
                squares = (tamed[tails, place] - tamed[heads, place]) ** 2
                total += (squares := squares / (squares[is_usual].mean() or 1))
                traits += [np.log(0.2 + squares)] * (number < MAX_FEATURES and len(others) > 1)
            traits.append(np.log(0.2 + total / len(others)))
        spreads = [SPREAD_OF_DIRECTIONS] + [SPREAD] * (len(traits) - 1)
        if coordinates:
            steps = (own[tails][:, coordinates] - own[heads][:, coordinates]) / np.sqrt(jumps[coordinates])
            squares = 0.05 + (steps**2).sum(axis=1)
            pairs = list(combinations_with_replacement(steps.T, 2))[:-1]  # the last follows from the others
            traits += [np.log(squares), *(first * second / squares for first, second in pairs)]
            spreads += [SPREAD] + [SPREAD_OF_DIRECTIONS] * len(pairs)

        table = np.column_stack(traits).astype(np.float32)
        table -= table[is_usual].mean(axis=0)
        varies = table[is_usual].std(axis=0) > 0.01
        base = np.r_[edges.data, extra.data] / edges.data[edges.row < num_training].mean()
        return cls(W.shape[0], tails, heads, base, table[:, varies], np.array(spreads)[varies])

    def plain(self) -> "Links":
        """With no weight to learn."""
        return replace(self, traits=self.traits[:, :0], spreads=self.spreads[:0])

    def among(self, nodes: np.ndarray) -> "Links":
        places = np.full(self.size, -1)
        places[nodes] = np.arange(len(nodes))
        kept = (places[self.tails] >= 0) & (places[self.heads] >= 0)
        ends = places[self.tails[kept]], places[self.heads[kept]]
        return Links(len(nodes), *ends, self.base[kept], self.traits[kept], self.spreads)

    def matrix(self, theta: np.ndarray) -> sparse.csr_array:
        """With zeros stored on the diagonal. The weights level off, so that no pair of nodes becomes one."""
        weights, places = np.r_[0, self.base * np.exp(7 * np.tanh(self.traits @ theta / 7))], self._places
        return sparse.csr_array((weights[places.data], places.indices, places.indptr), places.shape)

    @cached_property
    def _places(self) -> sparse.csr_array:
        """Each entry's link, counted from 1."""
        numbers, nodes = np.arange(1, len(self.tails) + 1), np.arange(self.size)
        ends = np.r_[self.tails, self.heads, nodes], np.r_[self.heads, self.tails, nodes]
        return sparse.csr_array((np.r_[numbers, numbers, 0 * nodes], ends), (self.size, self.size))


def by_smoothness(inputs: Inputs) -> tuple[np.ndarray, list[int], list[int]]:
    """Each feature's mean squared jump along a training edge; and, smoothest first, the coordinates and the others."""
    tails, heads = sparse.triu(inputs.adjacency.weights[: inputs.num_training], format="coo").coords
    jumps = np.array([np.mean((column[tails] - column[heads]) ** 2) for column in inputs.columns["own"].T])
    order = [place for place in np.argsort(jumps).tolist() if jumps[place] > 0]
    count = sum(jumps[place] < SMOOTH for place in order[:MAX_COORDINATES])
    return jumps, order[:count], order[count:]


def _diagonals(W: sparse.csr_array, num_training: int) -> sparse.coo_array:
    """On a lattice, the far corners of each square: its own edges cannot say that a ridge runs between their ways."""
    joined = (W != 0).astype(np.float32)
    if np.diff(W.indptr[: num_training + 1]).max() > 6:
        return sparse.coo_array(W.shape)
    paths = joined @ joined
    is_diagonal = sparse.triu((paths - paths * joined) > 1, 1)
    return sparse.coo_array(is_diagonal * W.data[: W.indptr[num_training]].mean())
