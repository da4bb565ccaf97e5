"""A model's terms on a table, with its labels: everything that the solvers need, for any θ."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from scipy import sparse

from gmrf.latent.blocks import Block, DenseBlock, product
from gmrf.latent.outcomes import Outcomes
from gmrf.latent.parameters import Parameters, setting
from gmrf.latent.precision import Precision
from gmrf.latent.rows import Rows
from gmrf.latent.terms import Linear, Slopes, Term

# The functions of θ are tiny, so compiling them is all that they cost.
QUICK_TO_COMPILE = {"xla_backend_optimization_level": 0}


class Part(NamedTuple):
    """A block, with the full names of its std and its other parameters."""

    name: str
    block: Block | DenseBlock
    parameters: list[str]
    factors: Sequence[Block | DenseBlock] = ()


class Targets(NamedTuple):
    """Quantities `offsets` + `matrix` @ x, where x is all the latent values."""

    matrix: sparse.csr_array
    offsets: np.ndarray

    def at(self, rows: Any) -> "Targets":
        return Targets(self.matrix[rows], self.offsets[rows])


class Problem:
    """`y` follows the `family` given the `predictor`, at the `labelled` rows. The first part has all the slopes.

    The coefficients at a point θ are those of each part in turn, and last the precision of the noise.

    Attributes:
        y, sizes, design, offsets: the outcomes, their sizes and the predictor, at the labelled rows alone.
        mesh: the devices of the first term on a split graph, which the matrix-free route then uses; or None.
    """

    def __init__(self, term: Term, rows: Rows, outcomes: Outcomes, has_intercept: bool) -> None:
        self.labelled, self.family, self.level = np.flatnonzero(~np.isnan(outcomes.y)), outcomes.family, outcomes.level
        self.y, self.sizes, self.scale = outcomes.y[self.labelled], outcomes.sizes[self.labelled], rows.scale
        self._seen, self._settings, self._least_noise = Counter[str](), dict[str, Any](), outcomes.least_noise
        linear = [summand for summand in term.summands if isinstance(summand, Linear)]
        if any(summand.std is not None for summand in linear):
            raise ValueError("Linear has a std only in a product. Set the prior of its slopes with slopes.")
        slopes = [summand.on(rows) for summand in linear]
        first, offsets, self.slopes, self.slope_names = _slopes(slopes, rows, self.level if has_intercept else None)
        others = [self._part(summand, rows) for summand in term.summands if not isinstance(summand, Linear)]
        self.parts = [Part("Linear", first, []), *others]
        meshes = (getattr(factor, "mesh", None) for summand in term.summands for factor in summand.factors)
        self.mesh = next((mesh for mesh in meshes if mesh is not None), None)
        self.predictor = Targets(sparse.hstack([part.block.design for part in self.parts], "csr"), offsets)
        self.slopes.matrix.resize(len(self.slope_names), self.predictor.matrix.shape[1])
        self.design, self.offsets = self.predictor.at(self.labelled)

        self._settings["noise.std"] = setting("noise_std", outcomes.noise_std, dist.HalfNormal(rows.weak * rows.scale))
        self.parameters = Parameters(self._settings)
        self.parameter_names = list(self._settings)[: None if self._least_noise else -1]
        self._at = jax.jit(self._with_derivatives, compiler_options=QUICK_TO_COMPILE)
        self._cuts = np.cumsum([len(part) for part in self._at(np.zeros(len(self.parameters.names))).coefficients])

    def coefficients(self, point: np.ndarray) -> np.ndarray:
        return np.concatenate(self._at(point).coefficients)

    def directions(self, point: np.ndarray) -> np.ndarray:
        """(parameters, coefficients) derivatives."""
        return np.concatenate(self._at(point).jacobians).T

    def log_priors(self, point: np.ndarray) -> np.ndarray:
        return np.asarray(self._at(point).log_priors)

    def log_prior(self, point: np.ndarray) -> float:
        return float(self.log_priors(point).sum())

    def prior_slope(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient of `log_prior`, and the diagonal of its Hessian."""
        up, here, down = (self.log_priors(point + step) for step in (1e-3, 0, -1e-3))
        return (up - down) / 2e-3, (up - 2 * here + down) / 1e-6

    def coefficients_of(self, values: dict[str, Any]) -> list[jax.Array]:
        """By part and then for the noise, in JAX, from the parameters' values by name."""
        parts = [
            part.block.coefficients(*map(values.get, part.parameters) if part.parameters else [1.0])
            for part in self.parts
        ]
        return [*parts, jnp.array([1 / jnp.hypot(values["noise.std"], self._least_noise) ** 2])]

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
        usual = dist.HalfNormal(rows.weak * rows.scale / np.prod(sizes))
        std = setting(f"{name}'s std", stds[0] if stds else None, usual)
        self._settings |= {f"{name}.std": std, **block.parameters}
        return Part(name, block, [f"{name}.std", *block.parameters], blocks)

    def _distinct(self, name: str) -> str:
        self._seen[name] += 1
        return name if self._seen[name] == 1 else f"{name}#{self._seen[name]}"

    def _with_derivatives(self, point: jax.Array) -> "_AtPoint":
        def twice(point: jax.Array) -> tuple[list[jax.Array], list[jax.Array]]:
            return (coefficients := self.coefficients_of(self.parameters.values(point))), coefficients

        jacobians, coefficients = jax.jacfwd(twice, has_aux=True)(point)
        return _AtPoint(jacobians, coefficients, self.parameters.log_priors(point))


class _AtPoint(NamedTuple):
    jacobians: list[jax.Array]
    coefficients: list[jax.Array]
    log_priors: jax.Array


def _slopes(parts: list[Slopes], rows: Rows, level: float | None) -> tuple[Block, np.ndarray, Targets, list[str]]:
    """Their block and its prior mean at each row; and the slopes and the intercept as they are reported.

    The values are the slopes' standardised departures from their prior means. With an intercept, whose prior mean is
    the labels' `level`, the columns are centred, so that its prior holds in the middle of the data.
    """
    prior = (0.0, 0.0) if level is None else (level, rows.vague * rows.scale)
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
