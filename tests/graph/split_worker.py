"""Run by `test_split.py`, since the number of devices is fixed when JAX starts. Arguments: file [address rank]."""

import sys

import jax
import numpy as np

import gmrf
from gmrf.graph.operators import normalized_adjacency


def whole_graph():
    return gmrf.synthetic.barabasi_albert(900, 3)


def answers(graph):
    draw = gmrf.sampling.sample(gmrf.ResidualModel(graph, 0.9, 1.0), method="lanczos", tolerance=1e-6)
    many, few = (np.where(np.arange(900) % step, np.nan, draw) for step in (2, 20))
    fits = [gmrf.learning.fit_correlation(graph, y, "stochastic") for y in (many, few)]
    return {
        "draw": draw,
        "propagated": gmrf.inference.label_propagation(graph, many, 0.9),
        "fits": [[fit.alpha, fit.beta, fit.log_likelihood] for fit in fits],
    }


if __name__ == "__main__":
    output, *cluster = sys.argv[1:]
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 1 if cluster else 4)
    if cluster:
        address, rank = cluster[0], int(cluster[1])
        jax.distributed.initialize(address, 2, rank, coordinator_bind_address=address, initialization_timeout=120)
        graph = gmrf.split_graph(whole_graph().adjacency[[slice(200), slice(200, 900)][rank]])
    else:
        graph = gmrf.split_graph(whole_graph())
    held = [
        np.count_nonzero(shard.data) for shard in normalized_adjacency(graph).matrix.pieces.values.addressable_shards
    ]
    np.savez(output, held=held, **answers(graph))
