"""Many small graphs, packed into padded batches of one shape, for the networks' training loop."""

from dataclasses import replace
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from gmrf.estimators.data import NodeData
from gmrf.graph import Graph
from gmrf.graph.operators import normalized_adjacency
from gmrf.linalg.padding import bucket, grown
from gmrf.networks.labels import errors, hold_out, scaled_targets
from gmrf.networks.neighbourhood import Neighbourhood
from gmrf.networks.training import Schedule, polished_weights, train

BATCH_NODES, BATCH_GRAPHS = 1024, 128


class GraphSet(NamedTuple):
    """A disjoint union, without weights. Graph g has the rows from `starts[g]` up to `starts[g + 1]`."""

    adjacency: csr_array
    starts: np.ndarray
    features: np.ndarray  # (nodes, features) float32

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)


class Batch(eqx.Module):
    """Up to BATCH_GRAPHS graphs as one.

    Attributes:
        owners: (size,) the graph of each row; BATCH_GRAPHS in the padding.
        leading: (BATCH_GRAPHS, 2) the rows of each graph's first two nodes.
        targets, is_real: (BATCH_GRAPHS,).
    """

    graph: Neighbourhood
    rows: Any
    owners: Any
    leading: Any
    targets: Any
    is_real: Any

    def pool(self, rows: jax.Array) -> jax.Array:
        """(BATCH_GRAPHS, columns) sums over each graph's nodes."""
        return jax.ops.segment_sum(rows, self.owners, BATCH_GRAPHS)


class BatchLoss(eqx.Module):
    """A step takes the next of the first `num_training` batches; those from `held_out[0]` to `[1]` are judges."""

    stack: Batch
    num_training: int
    held_out: tuple[int, int]
    graphs_per_batch: float

    def loss(self, module: Any, step: jax.Array) -> jax.Array:
        return self._total(module, step % self.num_training) / self.graphs_per_batch

    def held_out_loss(self, module: Any) -> jax.Array:
        return jax.lax.fori_loop(*self.held_out, lambda at, total: total + self._total(module, at), jnp.float32(0))

    def _total(self, module: Any, position: jax.Array) -> jax.Array:
        batch = jax.tree.map(lambda leaf: leaf[position], self.stack)
        return errors(module(batch), batch.targets).sum(where=batch.is_real)


def graph_labels(y: Any, task: str) -> NodeData:
    """One label for each graph, checked and encoded as those of nodes with no neighbours would be."""
    return NodeData.prepare(Graph.from_edges([], nodes=range(len(y))), None, y, task)


def fit_weights(module: Any, graphs: GraphSet, labels: NodeData, schedule: Schedule, seed: int) -> list[np.ndarray]:
    """Train `module(batch)` towards the classes, or the standardised values, of `graph_labels`."""
    rng, targets = np.random.default_rng(seed), scaled_targets(labels)
    training, held_out = hold_out(labels, seed)
    first, second = (_batches(graphs, rng.permutation(np.flatnonzero(mask)), targets) for mask in (training, held_out))
    total = len(first) + len(second)
    with jax.enable_x64(False):
        objective = BatchLoss(
            _stacked(first + second), len(first), (len(first), total), float(training.sum() / len(first))
        )
        every = max(schedule.check_every, len(first))  # checks should cost a small part of the training
        schedule = schedule._replace(check_every=every, patience=max(schedule.patience, 3 * every))
        trained = train(module, objective, schedule)
        return polished_weights(trained, replace(objective, num_training=total), schedule)


def outputs(module: Any, graphs: GraphSet) -> np.ndarray:
    """(graphs, outputs) of `module(batch)`."""
    count = len(graphs.sizes)
    with jax.enable_x64(False):
        batches = _batches(graphs, np.arange(count), np.zeros(count, np.float32))
        return np.concatenate([np.asarray(_apply(module, batch), float)[batch.is_real] for batch in batches])


@jax.jit
def _apply(module: Any, batch: Batch) -> jax.Array:
    return module(batch)


def _batches(graphs: GraphSet, order: np.ndarray, targets: np.ndarray) -> list[Batch]:
    size, sizes = bucket(max(BATCH_NODES, graphs.sizes.max())), graphs.sizes[order]
    starts, batches, first = np.r_[0, np.cumsum(sizes)], [], 0
    rows = np.arange(starts[-1]) + np.repeat(graphs.starts[order] - starts[:-1], sizes)
    adjacency = graphs.adjacency[rows][:, rows]
    while first < len(order):
        last = min(first + BATCH_GRAPHS, int(np.searchsorted(starts, starts[first] + size, side="right")) - 1)
        span = slice(starts[first], starts[last])
        members = GraphSet(adjacency[span, span], starts[first : last + 1] - starts[first], graphs.features[rows[span]])
        batches.append(_batch(members, targets[order[first:last]], size))
        first = last
    return batches


def _batch(members: GraphSet, targets: np.ndarray, size: int) -> Batch:
    members.adjacency.resize(size, size)
    graph = Graph(pd.RangeIndex(size), members.adjacency)
    layout, spare = normalized_adjacency(graph), BATCH_GRAPHS - len(targets)
    rows = np.pad(members.features, [(0, size - len(members.features)), (0, 0)])
    owners = np.repeat([*range(len(targets)), BATCH_GRAPHS], [*members.sizes, size - members.starts[-1]])
    leading = layout.slots.take(np.pad(members.starts[:-1], (0, spare))[:, None] + [0, 1], mode="clip")
    is_real = np.arange(BATCH_GRAPHS) < len(targets)
    return Batch(
        Neighbourhood.of(graph),
        layout.enter(rows),
        layout.enter(owners.astype(np.int32)),
        leading,
        np.pad(targets, (0, spare)),
        is_real,
    )


def _stacked(batches: list[Batch]) -> Batch:
    """With room for a power of two of batches, so that another fold compiles nothing."""
    room = max(8, 1 << (len(batches) - 1).bit_length())

    def stack(*leaves: Any) -> Any:
        shape = np.max([leaf.shape for leaf in leaves], axis=0)  # only the sparse matrices differ
        stacked = np.zeros((room, *shape), leaves[0].dtype)
        for place, leaf in enumerate(leaves):
            stacked[place] = grown(leaf, shape)
        return jax.device_put(stacked)

    return jax.tree.map(stack, *batches)
