"""The terms of a `LatentModel`. Add them with +, and multiply their covariances with *."""

from gmrf.latent.blocks import Block
from gmrf.latent.fields import AR1, BYM2, ICAR, Field, Leroux, RandomWalk
from gmrf.latent.rows import Rows
from gmrf.latent.terms import Independent, Kernel, Linear, Term

__all__ = [
    "AR1",
    "BYM2",
    "ICAR",
    "Block",
    "Field",
    "Independent",
    "Kernel",
    "Leroux",
    "Linear",
    "RandomWalk",
    "Rows",
    "Term",
]
