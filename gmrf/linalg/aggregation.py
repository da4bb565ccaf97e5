"""Compiled passes that merge the nodes of a weighted graph. Each takes (indptr, indices, weights) with no diagonal."""

from typing import Any

import numpy as np

from gmrf.linalg.numba_cache import compiled

WEAK = 0.4  # a tie below this share of a node's strongest makes no pair


@compiled
def _entries(indptr: Any, row: int) -> Any:
    return range(np.uint64(indptr[row]), np.uint64(indptr[row + 1]))


@compiled
def scaled_entries(graph: Any, scale: Any) -> tuple[Any, Any]:
    """The entries of diag(scale) · `graph` · diag(scale), and its row sums."""
    indptr, indices, weights = graph
    scaled, sums = np.empty(indptr[-1]), np.zeros(len(scale))
    for row in range(len(scale)):
        total = 0.0
        for entry in _entries(indptr, row):
            scaled[entry] = weights[entry] * (scale[row] * scale[np.uint64(indices[entry])])
            total += scaled[entry]
        sums[row] = total
    return scaled, sums


@compiled
def grow_groups(graph: Any, degrees: Any, size: int) -> tuple[Any, int]:
    """Each node's group, or −1 if it has no neighbour; and the number of groups.

    A group takes in the free node that it is most strongly tied to, until it has `size` members or no strong tie is
    left. Nodes that stay alone then join a neighbour, so that a hub's leaves are merged too.
    """
    indptr, indices, weights = graph
    groups, count = np.full(len(degrees), -1, np.int32), 0
    pull, candidates, closest = np.zeros(len(degrees)), np.empty(len(degrees), np.uint32), groups.copy()
    for seed in range(len(groups)):
        if groups[seed] >= 0:
            continue
        strongest = 0.0
        for entry in _entries(indptr, seed):
            tie = _tie(weights[entry], degrees[seed], degrees[np.uint64(indices[entry])])
            if tie > strongest:
                closest[seed], strongest = indices[entry], tie
        newest, members, degree, found = seed, 0, 0.0, 0
        while newest >= 0:
            groups[newest], members, degree = count, members + 1, degree + degrees[newest]
            if members == size:
                break
            for entry in _entries(indptr, newest):
                other = np.uint32(indices[entry])
                is_free = (groups[other] < 0) & (weights[entry] > 0)
                candidates[found] = other
                found += is_free & (pull[other] == 0)
                pull[other] += weights[entry] * is_free
            newest, best = -1, WEAK * strongest
            for place in range(found):
                other = candidates[place]
                tie = _tie(pull[other], degree, degrees[other]) * (groups[other] < 0)
                if tie > best:
                    newest, best = int(other), tie
        for place in range(found):
            pull[candidates[place]] = 0
        if members > 1:
            count += 1
        else:
            groups[seed] = -1
    for node in np.flatnonzero((groups < 0) & (closest >= 0)):
        groups[node] = groups[closest[node]]
    return groups, count


@compiled
def _tie(weight: float, first: float, second: float) -> float:
    """The energy of the one function that merging two nodes of these degrees loses. Without a degree, it is NaN."""
    return weight / first + weight / second


@compiled
def contract(graph: Any, groups: Any, count: int) -> Any:
    """The graph among the groups, in which the weights between two of them add up."""
    indptr, indices, weights = graph
    first, following = np.full(count, -1, np.int32), np.empty(len(groups), np.int32)
    for node in range(len(groups) - 1, -1, -1):
        if groups[node] >= 0:
            following[node], first[groups[node]] = first[groups[node]], node
    starts, others, totals = np.zeros(count + 1, np.int32), np.empty(indptr[-1], np.int32), np.empty(indptr[-1])
    places, written = np.full(count, -1, np.int32), 0
    for group in range(count):
        node = first[group]
        while node >= 0:
            for entry in _entries(indptr, node):
                other = groups[np.uint64(indices[entry])]
                if other < 0 or other == group:
                    continue
                if places[other] < starts[group]:
                    places[other], others[written], totals[written] = written, other, 0
                    written += 1
                totals[np.uint64(places[other])] += weights[entry]
            node = following[node]
        starts[group + 1] = written
    return starts, others[:written], totals[:written]


@compiled
def depth_within(indptr: Any, indices: Any, inside: Any) -> int:
    """The most steps that it takes to leave the mask `inside`, from the nodes where that can be done."""
    reached, queue = ~inside, np.empty(len(inside), np.int64)
    head, tail, depth = 0, reached.sum(), -1
    queue[:tail] = np.flatnonzero(reached)
    while head < tail:
        level = queue[head:tail]
        head, depth = tail, depth + 1
        for node in level:
            for entry in _entries(indptr, node):
                other = np.uint64(indices[entry])
                if not reached[other]:
                    reached[other], queue[tail] = True, other
                    tail += 1
    return max(depth, 0)
