"""Random graphs, Ising fields, and benchmarks that know their best possible score."""

from .graphs import barabasi_albert, block_model, geometric, grid, nearest_neighbours, watts_strogatz
from .ising import ising, ising_grid

__all__ = [
    "barabasi_albert",
    "block_model",
    "geometric",
    "grid",
    "ising",
    "ising_grid",
    "nearest_neighbours",
    "watts_strogatz",
]
