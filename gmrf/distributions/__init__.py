"""NumPyro distributions on graphs. They follow JAX's precision, and keep no dense nodes × nodes matrix.

Their methods are jitted, because NumPyro first runs a model eagerly and would compile each operation apart.
"""

from gmrf.distributions.attributes import AttributeNormal
from gmrf.distributions.car import CAR
from gmrf.distributions.intrinsic import IntrinsicCAR
from gmrf.distributions.normal import GraphNormal

__all__ = ["CAR", "AttributeNormal", "GraphNormal", "IntrinsicCAR"]
