"""A model's terms on a table, with its labels: everything that the solvers need, for any θ."""

from collections import Counter
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from scipy import sparse

from gmrf.latent.blocks import Block, DenseBlock, product
from gmrf.latent.parameters import Parameters, setting
from gmrf.latent.precision import Precision
from gmrf.latent.rows import Rows
from gmrf.latent.terms import VAGUE, Linear, Slopes, Term

LEAST_NOISE = 1e-4  # of the outcome's spread: no noise at all would be an infinite precision
WEAK = 2.5  # the prior scale of a std, in units of the outcome's


class Part(NamedTuple):
    """A block, with the full names of its std and its other parameters."""

    name: str
    block: Block | DenseBlock
    parameters: list[str]


class Targets(NamedTuple):
    """Quantities `offsets` + `matrix` @ x, where x is all the latent values."""

    matrix: sparse.csr_array
    offsets: np.ndarray

    def at(self, rows: Any) -> "Targets":
        return Targets(self.matrix[rows], self.offsets[rows])


class Noise(NamedTuple):
    """The setting of the noise's std; and, if that is 1, the (rows,) errors that are known."""

    std: Any
    known: np.ndarray | None


class Problem:
    """y = `predictor` + noise at the `labelled` rows. The first part has the intercept and all the slopes.

    The coefficients at a point θ are those of each part in turn, and last the precision of the noise.
    """

    def __init__(self, term: Term, rows: Rows, y: np.ndarray, noise: Noise, has_intercept: bool) -> None:
        self.labelled, self._seen, self._settings = np.flatnonzero(~np.isnan(y)), Counter[str](), dict[str, Any]()
        linear = [summand for summand in term.summands if isinstance(summand, Linear)]
        if any(summand.std is not None for summand in linear):
            raise ValueError("Linear has a std only in a product. Set the prior of its slopes with slopes.")
        slopes = [summand.on(rows) for summand in linear]
        first, offsets, self.slopes, self.slope_names = _slopes(slopes, rows, np.nanmean(y) if has_intercept else None)
        others = [self._part(summand, rows) for summand in term.summands if not isinstance(summand, Linear)]
        self.parts = [Part("Linear", first, []), *others]
        self.predictor = Targets(sparse.hstack([part.block.design for part in self.parts], "csr"), offsets)
        self.slopes.matrix.resize(len(self.slope_names), self.predictor.matrix.shape[1])
        self.design, self.residuals = self.predictor.matrix[self.labelled], y[self.labelled] - offsets[self.labelled]

        self._settings["noise.std"] = setting("noise_std", noise.std, dist.HalfNormal(WEAK * rows.scale))
        least = LEAST_NOISE * rows.scale
        known = np.ones(len(y)) if noise.known is None else np.maximum(noise.known, least)
        self.variances, self._least_noise = known[self.labelled] ** 2, least if noise.known is None else 0.0
        self.parameters = Parameters(self._settings)
        self._cuts = np.cumsum([len(c) for c in jax.eval_shape(self._by_part, np.zeros(len(self.parameters.names)))])
        self._coefficients = jax.jit(self._joined)
        self._jacobian = jax.jit(jax.jacfwd(self._joined))

    def coefficients(self, point: np.ndarray) -> np.ndarray:
        return np.asarray(self._coefficients(point))

    def directions(self, point: np.ndarray) -> np.ndarray:
        """(parameters, coefficients) derivatives."""
        return np.asarray(self._jacobian(point)).T

    def by_part(self, coefficients: np.ndarray) -> list[np.ndarray]:
        """The coefficients of each part, without that of the noise."""
        return np.split(coefficients, self._cuts[:-1], axis=-1)[:-1]

    def columns(self) -> list[slice]:
        """Where each part's values lie among all the latent values."""
        ends = np.cumsum([0, *(part.block.design.shape[1] for part in self.parts)])
        return list(map(slice, ends[:-1], ends[1:]))

    def effect(self, name: str) -> Targets:
        """What one part adds to each row."""
        if name not in (names := [part.name for part in self.parts]):
            raise ValueError(f"There is no term {name!r}. The terms are {', '.join(names)}.")
        designs = [part.block.design * (part.name == name) for part in self.parts]
        (matrix := sparse.hstack(designs, "csr")).eliminate_zeros()
        return Targets(matrix, self.predictor.offsets * (name == "Linear"))

    def _part(self, summand: Term, rows: Rows) -> Part:
        names = [factor.name or type(factor).__name__ for factor in summand.factors]
        stds = [term.std for term in summand.factors if term.std is not None]
        if stds[1:]:
            raise ValueError(f"The product {'*'.join(names)} has one std, so give it to only one of its factors.")
        name, blocks = self._distinct("*".join(names)), [factor.block(rows) for factor in summand.factors]
        for own, block in zip(names, blocks, strict=True):
            prefix = name if len(blocks) == 1 else self._distinct(own) if block.parameters else ""
            block.parameters = {f"{prefix}.{key}": value for key, value in block.parameters.items()}
        block = reduce(product, blocks)
        # Where a column multiplies the values, as with a slope that varies, their scale is in its units too.
        sizes = [abs(b.design[: len(rows.fitted)]).max(axis=1).mean() or 1 for b in blocks]
        std = setting(f"{name}'s std", stds[0] if stds else None, dist.HalfNormal(WEAK * rows.scale / np.prod(sizes)))
        self._settings |= {f"{name}.std": std, **block.parameters}
        return Part(name, block, [f"{name}.std", *block.parameters])

    def _distinct(self, name: str) -> str:
        self._seen[name] += 1
        return name if self._seen[name] == 1 else f"{name}#{self._seen[name]}"

    def _by_part(self, point: jax.Array) -> list[jax.Array]:
        values = self.parameters.values(point)
        parts = [
            part.block.coefficients(*map(values.get, part.parameters) if part.parameters else [1.0])
            for part in self.parts
        ]
        return [*parts, jnp.array([1 / jnp.hypot(values["noise.std"], self._least_noise) ** 2])]

    def _joined(self, point: jax.Array) -> jax.Array:
        return jnp.concatenate(self._by_part(point))


def _slopes(parts: list[Slopes], rows: Rows, level: float | None) -> tuple[Block, np.ndarray, Targets, list[str]]:
    """Their block and its prior mean at each row; and the slopes and the intercept as they are reported.

    The values are the slopes' standardised departures from their prior means. With an intercept, whose prior mean is
    the labels' `level`, the columns are centred, so that its prior holds in the middle of the data.
    """
    prior = (0.0, 0.0) if level is None else (level, VAGUE * rows.scale)
    ones = Slopes(["intercept"], sparse.csr_array(np.ones((len(rows), 1))), *np.array([0, *prior])[:, None])
    names = [name for part in (ones, *parts) for name in part.names]
    if len(set(names)) < len(names):
        raise ValueError(f"Two slopes have the same name, among {names}.")
    columns = sparse.hstack([part.columns for part in (ones, *parts)], "csr")
    centres, means, spreads = np.hstack([part[2:] for part in (ones, *parts)])
    reported = np.eye(len(names))
    reported[0] -= centres * (level is not None)
    columns, shown = columns @ sparse.csr_array(reported), slice(level is None, None)
    block = Block(columns * spreads, replace(Precision.of([sparse.eye_array(len(names))]), num_wide=len(names)))
    return (
        block,
        columns @ means,
        Targets(sparse.csr_array(reported * spreads), reported @ means).at(shown),
        names[shown],
    )
