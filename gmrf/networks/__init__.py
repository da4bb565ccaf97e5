"""Neural base predictors. Each is an estimator, whose `build` gives a plain Equinox module."""

from gmrf.networks.estimator import NetworkEstimator
from gmrf.networks.layers import Convolution, Dense, Layer, MessagePassing
from gmrf.networks.neighbourhood import Neighbourhood
from gmrf.networks.network import Network
from gmrf.networks.spatial import GCN, GIN, MLP, SGC, GraphSAGE
from gmrf.networks.spectral import ChebNet, SpectralNet

__all__ = [
    "GCN",
    "GIN",
    "MLP",
    "SGC",
    "ChebNet",
    "Convolution",
    "Dense",
    "GraphSAGE",
    "Layer",
    "MessagePassing",
    "Neighbourhood",
    "Network",
    "NetworkEstimator",
    "SpectralNet",
]
