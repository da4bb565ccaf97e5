"""Random graphs, Ising fields, and benchmarks that know their best possible score."""

from gmrf.synthetic.benchmark import Benchmark
from gmrf.synthetic.generator import generate, random_model
from gmrf.synthetic.graphs import barabasi_albert, block_model, geometric, grid, nearest_neighbours, watts_strogatz
from gmrf.synthetic.homophily import edge_correlation
from gmrf.synthetic.ising import ising, ising_grid
from gmrf.synthetic.lookalikes import lookalike

__all__ = [
    "Benchmark",
    "barabasi_albert",
    "block_model",
    "edge_correlation",
    "generate",
    "geometric",
    "grid",
    "ising",
    "ising_grid",
    "lookalike",
    "nearest_neighbours",
    "random_model",
    "watts_strogatz",
]
