"""Neural base predictors. Each is an estimator, whose `build` gives a plain Equinox module."""

from gmrf.networks.estimator import NetworkEstimator
from gmrf.networks.layers import Convolution, Dense, MessagePassing
from gmrf.networks.neighbourhood import Neighbourhood
from gmrf.networks.network import Network
from gmrf.networks.spatial import GCN, GIN, MLP, SGC, GraphSAGE

__all__ = [
    "GCN",
    "GIN",
    "MLP",
    "SGC",
    "Convolution",
    "Dense",
    "GraphSAGE",
    "MessagePassing",
    "Neighbourhood",
    "Network",
    "NetworkEstimator",
]
