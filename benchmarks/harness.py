"""What the benchmarks share: graphs of several kinds, a stopwatch, and rows printed as they finish."""

import argparse
import resource
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from scipy.sparse import csr_array, diags_array

import gmrf
from gmrf.synthetic import graphs


def communities(size: int, blocks: int = 40, degree: float = 14, inside: float = 0.8) -> tuple[gmrf.Graph, np.ndarray]:
    """A block model in random order, and each node's block."""
    rng, block_size = np.random.default_rng(0), size // blocks
    chance = degree * (inside / block_size * np.eye(blocks) + (1 - inside) / size)
    ordered = graphs.block_model([block_size] * blocks, chance)
    order = rng.permutation(ordered.num_nodes)
    return gmrf.Graph.from_adjacency(ordered.adjacency[order][:, order]), order // block_size


def skewed_edges(nodes: int, edges: int, rng: np.random.Generator) -> np.ndarray:
    """Pairs with heavy-tailed degrees and no locality, which is the hardest case for the cache."""
    pairs = np.empty((edges, 2), np.int64)
    for part in np.array_split(pairs, 20):
        part[:, 0] = nodes * rng.random(len(part)) ** 2
        part[:, 1] = (part[:, 0] + rng.integers(1, nodes, len(part))) % nodes
    return pairs


GRAPHS: dict[str, Callable[[int], gmrf.Graph]] = {
    "map": graphs.nearest_neighbours,
    "grid": lambda size: graphs.grid(round(size**0.5)),
    "power-law": lambda size: graphs.barabasi_albert(size, 5),
    "small-world": graphs.watts_strogatz,
    "communities": lambda size: communities(size, inside=0.95)[0],
}


def parser(
    description: str | None, nodes: list[int], kinds: Any = GRAPHS, choices: Any = GRAPHS
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--nodes", type=int, nargs="+", default=nodes)
    parser.add_argument("--graphs", nargs="+", choices=choices, default=list(kinds))
    return parser


def timed(
    job: Callable[[], Any], repeats: int = 1, clock: Callable[[], float] = time.perf_counter
) -> tuple[float, Any]:
    """The least time of `repeats` runs, and the result."""
    seconds = []
    for _ in range(repeats):
        start = clock()
        result = job()
        seconds.append(clock() - start)
    return min(seconds), result


def cpu_timed(job: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """`timed`, in CPU seconds of all threads. Pin the process to one core, so that each side has the same."""
    return timed(job, repeats, time.process_time)


def race(
    name: str, ours: Callable[[], Any], peer: Callable[[], Any], error: Callable[..., str], repeats: int = 1
) -> None:
    """Print our first and warm times beside the peer's, and `error(our result, theirs)`."""
    first, (warm, result), (theirs, expected) = timed(ours)[0], timed(ours, max(2, repeats)), timed(peer, repeats)
    print(
        f"{name:<44} first {first:6.2f} s  warm {warm:7.3f} s  peer {theirs:7.3f} s  {theirs / warm:6.1f}×  "
        + error(result, expected),
        flush=True,
    )


def relative_error(actual: np.ndarray, expected: np.ndarray) -> str:
    return f"differ by {np.linalg.norm(actual - expected) / np.linalg.norm(expected):.0e}"


def peer_adjacency(graph: gmrf.Graph) -> csr_array:
    """S, as a user of SciPy would build it."""
    scale = diags_array(np.where(graph.degrees > 0, graph.degrees, np.inf) ** -0.5)
    return csr_array(scale @ graph.adjacency @ scale).sorted_indices()


def device_peak_gib() -> float | None:
    """None on a CPU, which keeps no count."""
    statistics = jax.local_devices()[0].memory_stats()
    return statistics["peak_bytes_in_use"] / 2**30 if statistics else None


def peak_gib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
