"""Random graphs, Ising fields, and benchmarks that know their best possible score."""

from .benchmark import Benchmark
from .generator import generate, random_model
from .graphs import barabasi_albert, block_model, geometric, grid, nearest_neighbours, watts_strogatz
from .homophily import edge_correlation
from .ising import ising, ising_grid
from .lookalikes import lookalike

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
