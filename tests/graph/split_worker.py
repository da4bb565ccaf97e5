"""Run by `test_split.py`, since the number of devices is fixed when JAX starts. Arguments: file [address rank]."""

import sys

import jax
import numpy as np
import pandas as pd

import gmrf
from gmrf.graph.coupling import unit_precision
from gmrf.graph.operators import normalized_adjacency
from gmrf.latent.noise import incidences, precision_noise
from gmrf.linalg.boundary import boundary
from gmrf.linalg.cg import conjugate_gradients
from gmrf.linalg.lanczos import lanczos_start, lanczos_step


def whole_graph():
    return gmrf.synthetic.barabasi_albert(900, 3)


def answers(graph):
    draw = gmrf.sampling.sample(gmrf.ResidualModel(graph, 0.9, 1.0), method="lanczos", tolerance=1e-6)
    many, few = (np.where(np.arange(900) % step, np.nan, draw) for step in (2, 20))
    base = np.random.default_rng(0).dirichlet([1, 1], 900)
    fits = [gmrf.learning.fit_correlation(graph, y, "stochastic") for y in (many, few)]
    return {
        "draw": draw,
        "rough draw": gmrf.sampling.sample(gmrf.ResidualModel(graph, 0.9, 1.0), method="lanczos", tolerance=0.5),
        "propagated": gmrf.inference.label_propagation(graph, many, 0.9),
        "classes": gmrf.inference.correct_and_smooth(graph, base, np.where(np.isnan(many), np.nan, draw > 0), 0.8, 0.8),
        "fits": [[fit.alpha, fit.beta, fit.log_likelihood] for fit in fits],
    }


def answers_in_one_process(graph):
    rng = np.random.default_rng(0)
    x, values = rng.normal(size=900), np.where(rng.random((900, 2)) < 0.5, rng.normal(size=(900, 2)), np.nan)
    posterior = gmrf.inference.condition(gmrf.AttributeModel(graph, [[2, -1], [-1, 2]], [3, 5]), values)
    model = gmrf.LatentModel(gmrf.terms.Field(graph, order=2, alpha=[0.6, 0.3], std=1.0))
    fit = model.fit(pd.DataFrame({"y": values[:, 0]}), "y", method="matrix-free")
    return {
        "gradient": jax.grad(lambda alpha: gmrf.inference.label_propagation(graph, values[:, 0], alpha) @ x)(0.5) / 100,
        "conditional mean": posterior.mean,
        "conditional std": posterior.std("stochastic"),
        "latent fit": [fit.log_evidence / 900, *fit.parameters["mean"]],
    }


@boundary
def bytes_on_a_device(graph):
    """What a solve, a Lanczos step and the noise of a draw each need for 32 columns, with the matrices."""
    rows, precision = normalized_adjacency(graph).enter(np.ones((graph.num_nodes, 32))), unit_precision(graph, 0.9)
    programs = [
        conjugate_gradients.lower(precision, rows, 1e-8, 100),
        jax.jit(lanczos_step).lower(precision, lanczos_start(rows)),
        precision_noise.lower(incidences(graph, 1), np.ones((1, 32)), jax.random.key(0)),
    ]
    sizes = [program.compile().memory_analysis() for program in programs]
    return np.array([s.argument_size_in_bytes + s.temp_size_in_bytes + s.output_size_in_bytes for s in sizes])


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
    results = answers(graph)
    if not cluster:
        a_map = gmrf.synthetic.nearest_neighbours(40_000)
        results |= answers_in_one_process(graph)
        results["shares"] = bytes_on_a_device(gmrf.split_graph(a_map)) / bytes_on_a_device(a_map)
    np.savez(output, held=held, **results)
