"""The terms that are too wide for Φ, as operators on the device: the fields, and a ridge on thousands of features."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse import issparse

from gmrf.estimators.default.diffusion import WIDTH, widened
from gmrf.estimators.default.fields import Field, by_view
from gmrf.estimators.default.inputs import Inputs
from gmrf.estimators.default.terms import Ridge, Varying
from gmrf.linalg.operators import Chain, Operator, Outer, Sum
from gmrf.linalg.sparse import sparse_matrix

MAX_CARRIERS = 16


@dataclass(frozen=True)
class Pruned:
    """A `Varying` term with only the fields and the carriers that matter, and the variance that is left over."""

    term: Varying
    carriers: np.ndarray
    rest: np.ndarray

    @classmethod
    def of(cls, term: Varying, inputs: Inputs, negligible: float) -> "Pruned":
        carriers = term.scaled(inputs.columns)
        whole = (carriers**2).sum(axis=1) * term.mixture.sum()
        # The term depends only on ZZᵀ, so principal components can stand in for its carriers Z.
        shares, axes = np.linalg.eigh(carriers.T @ carriers / len(carriers))
        carriers = carriers @ axes[:, shares * term.mixture.sum() > negligible][:, -MAX_CARRIERS:]
        kept = term.mixture * (carriers**2).mean(axis=0).sum() > negligible
        term = replace(term, theta=term.theta[np.r_[np.ones(len(term.counts), bool), kept]], fields=term.fields[kept])
        return cls(term, carriers, (whole - (carriers**2).sum(axis=1) * term.mixture.sum()).clip(0))

    def covariance(self, inputs: Inputs, all_fields: tuple[Field, ...], outputs: int) -> Operator:
        fields, carriers = tuple(all_fields[place] for place in self.term.fields), self.carriers
        carriers = widened(carriers)[None] if carriers.shape[1] * outputs <= WIDTH else carriers.T[..., None]
        by_part = (
            inputs.views[view].covariance(
                [fields[k] for k in places], self.term.mixture[places], carriers.shape[2] * outputs
            )
            for view, places in by_view(fields).items()
        )
        return Carried(Sum(tuple(by_part)), np.array(list(map(inputs.adjacency.enter, carriers))))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Carried:
    """ZZᵀ ∘ `field`. The carriers Z are (turns, rows, carriers in a turn), which bounds the memory."""

    field: Operator
    carriers: Any

    def __matmul__(self, columns: jax.Array) -> jax.Array:
        def add(total: jax.Array, carriers: jax.Array) -> tuple[jax.Array, None]:
            carried = carriers[:, :, None] * columns[:, None]
            spread = (self.field @ carried.reshape(len(columns), -1)).reshape(carried.shape)
            # Written out, a short sum fuses with the work around it.
            return sum((carriers[:, k, None] * spread[:, k] for k in range(carriers.shape[1])), total), None

        return jax.lax.scan(add, jnp.zeros_like(columns), self.carriers)[0]


def ridge_covariance(term: Ridge, inputs: Inputs) -> Operator:
    X = inputs.adjacency.enter(term.scaled(inputs.columns))
    return Chain(tuple(sparse_matrix(side, differentiable=False) for side in (X, X.T))) if issparse(X) else Outer(X)
