"""A Poisson disease map under NUTS, with our CAR and with NumPyro's in its sparse mode.

Each run has a process of its own, and its CPU time counts set-up, compilation, warm-up and sampling. A third run has
independent risks in place of a CAR: its time is about what NUTS itself costs.
"""

import multiprocessing
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS
from scipy.sparse import csr_matrix

import gmrf
from benchmarks.harness import GRAPHS, parser, peak_gib
from inference.protocol import load


def model(car: type, W: csr_matrix, counts: np.ndarray) -> None:
    correlation = numpyro.sample("correlation", dist.Uniform(0, 1))
    precision = numpyro.sample("precision", dist.Gamma(2, 1))
    risk = numpyro.sample("risk", car(0.0, correlation, precision, W, is_sparse=True))
    numpyro.sample("counts", dist.Poisson(30 * jax.numpy.exp(risk)), obs=counts)


def independent(loc: float, correlation: Any, precision: Any, W: csr_matrix, is_sparse: bool) -> dist.Distribution:
    return dist.Normal(loc, (precision * (2 - correlation)) ** -0.5).expand([W.shape[0]]).to_event()


def run(name: str, W: csr_matrix, counts: np.ndarray, warmup: int, samples: int, depth: int) -> tuple[float, float]:
    """The effective samples of the median node's risk, and the CPU seconds taken."""
    numpyro.enable_x64()
    start, busy = time.perf_counter(), time.process_time()
    car = gmrf.distributions.CAR if name == "gmrf" else dist.CAR if name == "numpyro" else independent
    mcmc = MCMC(NUTS(model, max_tree_depth=depth), num_warmup=warmup, num_samples=samples, progress_bar=False)
    mcmc.run(jax.random.key(0), car, W, counts, extra_fields=["num_steps"])
    draws = jax.device_get(mcmc.get_samples())
    seconds, busy = time.perf_counter() - start, time.process_time() - busy
    draws["risk"] = draws["risk"][:, :: len(counts) // 1000 + 1]
    sizes = {site: np.median(effective_sample_size(values[None])) for site, values in draws.items()}
    steps, correlation = mcmc.get_extra_fields()["num_steps"].mean(), draws["correlation"]
    print(
        f"  {name:<8}{seconds:7.1f} s ({busy:.1f} s of CPU)  {peak_gib():.1f} GiB  {steps:.0f} steps a draw",
        f" correlation {correlation.mean():.3f} ± {correlation.std():.3f}  effective:",
        ", ".join(f"{site} {size:.0f}" for site, size in sizes.items()),
        flush=True,
    )
    return sizes["risk"], busy


def race(job: tuple, patience: float) -> None:
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        size, seconds = pool.apply(run, ("gmrf", *job))
        pool.apply(run, ("no CAR", *job))
        if not patience:
            return
        try:
            their_size, their_seconds = pool.apply_async(run, ("numpyro", *job)).get(patience)
            print(f"  {size / seconds / (their_size / their_seconds):.1f}× the effective samples a second")
        except multiprocessing.TimeoutError:
            print(f"  numpyro had not finished after {patience:.0f} s, and we took {seconds:.0f} s of CPU")


def main() -> None:
    arguments = parser(__doc__, [10_000], ["map"])
    arguments.add_argument("--folder", type=Path, help="a reference data set, whose graph replaces the random ones")
    arguments.add_argument("--warmup", type=int, default=200)
    arguments.add_argument("--samples", type=int, default=400)
    arguments.add_argument("--depth", type=int, default=10, help="the deepest tree")
    arguments.add_argument("--patience", type=float, default=3600, help="seconds for NumPyro; 0 skips it")
    options = arguments.parse_args()
    random = (GRAPHS[kind](size) for size in options.nodes for kind in options.graphs)
    for graph in [load(options.folder)[0]] if options.folder else random:
        connected = graph.degrees > 0  # NumPyro's CAR takes no islands
        W = csr_matrix(graph.adjacency[connected][:, connected])
        risk = gmrf.sampling.sample(gmrf.ResidualModel(graph, 0.9, 1.0))[connected] / np.sqrt(graph.degrees[connected])
        job = (W, np.random.default_rng(0).poisson(30 * np.exp(risk)), options.warmup, options.samples, options.depth)
        print(f"{connected.sum():,} nodes", flush=True)
        race(job, options.patience)


if __name__ == "__main__":
    main()
