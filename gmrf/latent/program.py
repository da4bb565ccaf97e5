"""A `Problem` as a NumPyro model. It shares the terms' matrices with a fit, and none of its approximations."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy import sparse
from scipy.linalg import null_space

from gmrf.latent.blocks import Block, DenseBlock
from gmrf.latent.precision import ANCHOR
from gmrf.latent.problem import Part, Problem


def as_program(problem: Problem) -> Callable[[], None]:
    first, *parts = problem.parts
    terms = [_SparseTerm(problem, part) if isinstance(part.block, Block) else _dense_term(part) for part in parts]
    # NUTS starts within ±2, so the slopes are given units in which that is a modest effect.
    units = np.sqrt((first.block.design**2).mean(axis=0)).clip(1e-3 * problem.scale) / problem.scale

    def program() -> None:
        values = {name: numpyro.sample(name, prior) for name, prior in problem.parameters.priors.items()}
        values |= problem.parameters.fixed
        for name in problem.parameters.fixed.keys() & problem.parameter_names:
            numpyro.deterministic(name, jnp.asarray(values[name]))
        slopes = numpyro.sample("Linear.raw", dist.Normal(0, units).to_event(1)) / units
        reported = problem.slopes.offsets + _times(problem.slopes.matrix[:, : len(units)], slopes)
        for name, value in zip(problem.slope_names, reported, strict=True):
            numpyro.deterministic(name, value)

        eta = problem.predictor.offsets + _times(first.block.design, slopes) + sum(term(values) for term in terms)
        precision, rows = problem.coefficients_of(values)[-1][0], problem.labelled
        numpyro.deterministic("predictor", eta)
        numpyro.deterministic("rate", problem.family.in_numpyro(1, eta, precision)[0])
        numpyro.sample("outcome", problem.family.in_numpyro(problem.sizes, eta[rows], precision)[1], obs=problem.y)

    return program


class _SparseTerm:
    """The sampler sees each value in units of its std given the others, which spares it the funnel of a small std."""

    def __init__(self, problem: Problem, part: Part) -> None:
        assert isinstance(part.block, Block)
        self._part, precision = part, part.block.precision.expanded
        entries, self._constraints = precision.entries, precision.constraints.toarray()
        self._data = np.where(precision.is_anchor, 0, entries.data)
        # An anchor of any size only adds a constant to the log-determinant, and a large one survives float32.
        anchored = np.where(precision.is_anchor, entries.data / ANCHOR, entries.data)
        self._precision = replace(precision, entries=sparse.coo_array((anchored, entries.coords), entries.shape))
        points = np.random.default_rng(0).uniform(-1, 1, (2, len(problem.parameters.names)))
        one, other = (np.asarray(self._scaled(problem.parameters.values(point))[1]) for point in points)
        self._has_fixed_shape = np.allclose(one, other, rtol=1e-9, atol=0)

    def __call__(self, values: dict[str, Any]) -> jax.Array:
        """What the term adds to each row."""
        precision, name, (units, scales) = self._precision, self._part.name, self._scaled(values)
        law = dist.Normal(0, 1).expand([precision.size]).to_event(1)
        raw = kept = numpyro.sample(f"{name}.raw", law.mask(False))
        if len(C := self._constraints * units):  # what would break a constraint is set aside, as a standard normal
            kept = raw - C.T @ jnp.linalg.solve(C @ C.T, C @ raw)
        rows, columns = precision.entries.coords
        log_density = -(jnp.sum(self._data * scales * kept[rows] * kept[columns]) + jnp.sum((raw - kept) ** 2)) / 2
        if not self._has_fixed_shape:
            factor = precision.pattern.factor(precision.entries.data * scales)
            log_density += factor.log_det / 2
            if len(C):
                log_density += (jnp.linalg.slogdet(C @ factor.solve(C.T))[1] - jnp.linalg.slogdet(C @ C.T)[1]) / 2
        numpyro.factor(f"{name}.prior", log_density)
        return _times(self._part.block.design, units * kept)

    def _scaled(self, values: dict[str, Any]) -> tuple[jax.Array, jax.Array]:
        """The values' units, and what multiplies each entry in the precision that has those units."""
        (rows, columns), owners = self._precision.entries.coords, self._precision.owners
        coefficients, on = self._part.block.coefficients(*map(values.get, self._part.parameters)), rows == columns
        diagonal = jax.ops.segment_sum(self._data[on] * coefficients[owners[on]], rows[on], self._precision.size)
        units = diagonal**-0.5
        return units, coefficients[owners] * units[rows] * units[columns]


def _dense_term(part: Part) -> Callable[[dict[str, Any]], jax.Array]:
    size = part.block.design.shape[0]

    def effect(values: dict[str, Any]) -> jax.Array:
        K = jnp.ones((size, size))
        for factor in part.factors:
            coefficients = factor.coefficients(1.0, *map(values.get, factor.parameters))
            K *= (
                factor.among_rows(coefficients) if isinstance(factor, DenseBlock) else _among_rows(factor, coefficients)
            )
        root = jnp.linalg.cholesky(K + 100 * jnp.finfo(K.dtype).eps * K.max() * size**0.5 * jnp.eye(size))
        return values[part.parameters[0]] * root @ numpyro.sample(f"{part.name}.raw", dist.Normal().expand([size]))

    return effect


def _among_rows(block: Block, coefficients: Any) -> jax.Array:
    precision = block.precision.expanded
    Q = jnp.zeros(precision.entries.shape).at[precision.entries.coords].add(precision.values(coefficients))
    free = null_space(precision.constraints.toarray()) if precision.constraints.nnz else np.eye(precision.size)
    return (reach := block.design @ free) @ jnp.linalg.solve(free.T @ Q @ free, reach.T)


def _times(matrix: sparse.csr_array, vector: jax.Array) -> jax.Array:
    entries = matrix.tocoo()
    return jax.ops.segment_sum(entries.data * vector[entries.col], entries.row, matrix.shape[0], True)
