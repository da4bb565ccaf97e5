"""What a term is, how terms add and multiply, and those that need no graph and no time."""

from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import numpyro.distributions as dist
import pandas as pd
from scipy import sparse

from gmrf.graph.ids import examples
from gmrf.latent.blocks import Block, DenseBlock, matern
from gmrf.latent.parameters import setting
from gmrf.latent.rows import Rows

MAX_SLOPES = 1000


@dataclass(frozen=True, kw_only=True, eq=False)
class Term:
    """A zero-mean Gaussian effect on the rows of a table. A subclass writes `block`.

    Args:
        std: its scale. Like any parameter, it is left out, a number, or a NumPyro prior.
        name: what results call it; by default, its class.
    """

    std: Any = None
    name: str | None = None

    def block(self, rows: Rows) -> Block | DenseBlock:
        """The term's latent values on these rows, with std taken as 1."""
        raise NotImplementedError

    @property
    def summands(self) -> tuple["Term", ...]:
        return (self,)

    @property
    def factors(self) -> tuple["Term", ...]:
        return (self,)

    def __add__(self, other: "Term") -> "Term":
        return Sum(self.summands + other.summands) if isinstance(other, Term) else NotImplemented

    def __mul__(self, other: "Term") -> "Term":
        if not isinstance(other, Term):
            return NotImplemented
        products = tuple(Product(a.factors + b.factors) for a in self.summands for b in other.summands)
        return Sum(products) if products[1:] else products[0]


@dataclass(frozen=True, eq=False)
class Sum(Term):
    terms: tuple[Term, ...]

    @property
    def summands(self) -> tuple[Term, ...]:
        return self.terms


@dataclass(frozen=True, eq=False)
class Product(Term):
    terms: tuple[Term, ...]

    @property
    def factors(self) -> tuple[Term, ...]:
        return self.terms


class Slopes(NamedTuple):
    """The rows get `columns` @ slopes. Each slope has a Gaussian prior, which fixes it if its spread is 0."""

    names: list[str]
    columns: sparse.csr_array
    centres: np.ndarray  # of the columns
    means: np.ndarray
    spreads: np.ndarray


@dataclass(frozen=True, eq=False)
class Linear(Term):
    """A slope for each column. Text has one for each level but the first, or but the one in `reference`.

    Args:
        slopes: a NumPyro `Normal`, or a number, for all of them; or a mapping that has one for some columns.
        reference: by column, the level that the others are measured against.
    """

    columns: Any
    slopes: Any = None
    reference: dict[Any, Any] = field(default_factory=dict)

    def block(self, rows: Rows) -> Block:
        """In a product, whose std scales the slopes."""
        columns = self.on(rows).columns
        return Block(columns, [sparse.eye_array(columns.shape[1])])

    def on(self, rows: Rows) -> Slopes:
        chosen, parts = _listed(self.columns), []
        by_column = self.slopes if isinstance(self.slopes, dict) else dict.fromkeys(chosen, self.slopes)
        if strangers := [name for name in (*by_column, *self.reference) if name not in chosen]:
            raise ValueError(f"Linear has settings for {examples(strangers)}, which are not among its columns.")
        for column in chosen:
            if rows.holds_numbers(column):
                values = rows.numbers(column)
                fitted = values[: len(rows.fitted)]
                names, design, centre = [str(column)], sparse.csr_array(values[:, None]), fitted.mean()
                spread = fitted.std() if np.ptp(fitted) else 1.0
            else:
                (names, design), centre, spread = self._contrasts(rows, column), 0.0, 1.0
            prior = _gaussian(by_column.get(column), rows.vague * rows.scale / spread)
            parts.append((names, design, np.tile([centre, *prior], (len(names), 1))))
        all_names, designs, facts = zip(*parts, strict=True)
        return Slopes([name for part in all_names for name in part], sparse.hstack(designs, "csr"), *np.vstack(facts).T)

    def _contrasts(self, rows: Rows, column: Any) -> tuple[list[str], sparse.csr_array]:
        (design, found), levels = rows.levels(column), Rows(rows.fitted).levels(column)[1]
        if len(new := found.difference(levels)):
            raise ValueError(f"Column {column!r} has levels that the fit never saw: {examples(new)}.")
        if len(levels) > MAX_SLOPES:
            raise ValueError(f"Column {column!r} has {len(levels):,} levels, too many for slopes. Use Independent.")
        if (reference := self.reference.get(column, levels[0])) not in levels:
            raise ValueError(f"Column {column!r} has no level {reference!r}, but has {examples(levels)}.")
        others = levels.drop([reference])
        return [f"{column}[{level} vs {reference}]" for level in others], design[:, found.get_indexer(others)]


@dataclass(frozen=True, eq=False)
class Independent(Term):
    """One value for each row, or for each level of the column `over`."""

    over: Any = None

    def block(self, rows: Rows) -> Block:
        design = sparse.eye_array(len(rows)) if self.over is None else rows.levels(self.over)[0]
        return Block(design, [sparse.eye_array(design.shape[1])])


@dataclass(frozen=True, eq=False)
class Kernel(Term):
    """A smooth function of some columns: Matérn-3/2, with covariance std² (1 + √3 r) exp(−√3 r).

    Args:
        lengths: the distance in a column that counts as r = 1: a setting for all, or a mapping by column.
    """

    columns: Any
    lengths: Any = None

    def block(self, rows: Rows) -> DenseBlock:
        chosen = _listed(self.columns)
        points = pd.DataFrame({column: rows.numbers(column) for column in chosen})
        given = self.lengths if isinstance(self.lengths, dict) else dict.fromkeys(chosen, self.lengths)
        if strangers := [name for name in given if name not in chosen]:
            raise ValueError(f"Kernel has lengths for {examples(strangers)}, which are not among its columns.")
        usual = points[: len(rows.fitted)].std(ddof=0).replace(0, 1) * np.sqrt(len(chosen))
        lengths = {
            f"length[{column}]": setting("lengths", given.get(column), dist.LogNormal(np.log(usual[column]), 1.5))
            for column in chosen
        }
        return matern(points.to_numpy(), lengths)


def _listed(columns: Any) -> list[Any]:
    listed = [columns] if isinstance(columns, str) else list(columns)
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(f"columns must name at least one column, and none twice, not {listed}.")
    return listed


def _gaussian(given: Any, usual_spread: float) -> tuple[float, float]:
    if given is None or isinstance(given, Real):
        return (0.0, usual_spread) if given is None else (float(given), 0.0)
    if not isinstance(given, dist.Normal) or given.batch_shape:
        raise ValueError("slopes must be a number or one NumPyro Normal, as they are integrated out exactly.")
    return float(given.loc), float(given.scale)
