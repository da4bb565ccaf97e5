"""Values that are known exactly on L: the conditional mean on the rest U, and the Schur form.

The mean is the x that has the least energy xᵀΓx among those that agree on L, and that least energy is the form.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import jax

from gmrf.linalg.blocks import Block
from gmrf.linalg.operators import Operator, Shifted


class Hidden(Protocol):
    """The way between all the values and those in U."""

    def restrict(self, values: Any) -> Any: ...

    def extend(self, values: Any) -> Any: ...


def conditional_mean(precision: Any, hidden: Hidden, known: Any, solve: Callable[[Any], Any]) -> Any:
    """E[x | x_L]: `known`, which is zero on U, with −Γ_UU⁻¹ Γ_UL x_L there. `solve` applies Γ_UU⁻¹."""
    pull, merge = _COMPILED if isinstance(hidden, Block) else (_pull, _merge)
    return merge(hidden, known, solve(pull(precision, hidden, known)))


def propagated(precision: Shifted, hidden: Block, known: Any, solver: Callable[[Operator, Any], Any]) -> jax.Array:
    """`conditional_mean` for a field on the device."""
    return conditional_mean(precision, hidden, known, partial(solver, replace(precision, matrices=hidden.matrices)))


def energy(precision: Any, values: Any) -> Any:
    """(columns,) xᵀΓx."""
    return (values * (precision @ values)).sum(axis=0)


@partial(jax.custom_jvp, nondiff_argnums=(3,))
def schur_form(
    precision: Shifted, hidden: Block, known: jax.Array, solver: Callable[[Operator, Any], Any]
) -> jax.Array:
    """(columns,) x_Lᵀ(Γ_LL − Γ_LU Γ_UU⁻¹ Γ_UL) x_L."""
    return energy(precision, propagated(precision, hidden, known, solver))


@schur_form.defjvp
def _schur_form_jvp(solver: Any, primals: Any, tangents: Any) -> Any:
    # At a minimum, x_U may be held fixed, which spares the backward pass a second solve.
    precision, hidden, known = primals
    filled = propagated(precision, hidden, known, solver) - known

    def held_fixed(alphas: Any, known: jax.Array) -> jax.Array:
        return energy(replace(precision, weights=alphas), known + filled)

    return jax.jvp(held_fixed, (precision.weights, known), (tangents[0].weights, tangents[2]))


def _pull(precision: Any, hidden: Hidden, known: Any) -> Any:
    return -hidden.restrict(precision @ known)


def _merge(hidden: Hidden, known: Any, filled: Any) -> Any:
    return known + hidden.extend(filled)


_COMPILED: Any = jax.jit(_pull), jax.jit(_merge)
