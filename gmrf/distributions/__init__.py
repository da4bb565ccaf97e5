"""NumPyro distributions on graphs. They follow JAX's precision, and never form a dense nodes × nodes matrix."""

from gmrf.distributions.attributes import AttributeNormal
from gmrf.distributions.car import CAR
from gmrf.distributions.intrinsic import IntrinsicCAR
from gmrf.distributions.normal import GraphNormal

__all__ = ["CAR", "AttributeNormal", "GraphNormal", "IntrinsicCAR"]
