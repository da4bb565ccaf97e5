"""Random graphs, Ising fields, and benchmarks that know their best possible score."""

from gmrf.synthetic.benchmark import Benchmark
from gmrf.synthetic.generator import generate
from gmrf.synthetic.graphs import (
    barabasi_albert,
    block_model,
    geometric,
    grid,
    nearest_neighbours,
    spatial_power_law,
    watts_strogatz,
)
from gmrf.synthetic.ising import ising, ising_grid
from gmrf.synthetic.lookalikes import lookalike
from gmrf.synthetic.measurement import edge_correlation, measures
from gmrf.synthetic.oracle import BayesOracle
from gmrf.synthetic.published import random_model
from gmrf.synthetic.sweeps import sweep

__all__ = [
    "BayesOracle",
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
    "measures",
    "nearest_neighbours",
    "random_model",
    "spatial_power_law",
    "sweep",
    "watts_strogatz",
]
