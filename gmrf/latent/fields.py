"""Terms on a graph, and terms in time."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from scipy import sparse

from gmrf.checks import check_counts
from gmrf.graph import Graph
from gmrf.graph.operators import normalized_adjacency
from gmrf.graph.split import unsplit
from gmrf.latent.blocks import Block, Walk
from gmrf.latent.gaussian import Factored
from gmrf.latent.intrinsic import scaling
from gmrf.latent.parameters import setting
from gmrf.latent.precision import Precision, Unmultiplied
from gmrf.latent.rows import Rows, one_hot
from gmrf.latent.terms import Term

FREE_LINE = 1e-4  # the precision at the two ends of a second-order walk: the vague prior of its line


@dataclass(frozen=True, eq=False)
class GraphTerm(Term):
    """One value for each node. A row's node is in the column `over`, or else in the table's index."""

    graph: Graph
    over: Any = None

    @property
    def mesh(self) -> Any:
        return normalized_adjacency(self.graph).mesh


@dataclass(frozen=True, eq=False)
class Field(GraphTerm):
    """Precision Πᵢ (I − αᵢS) / std², with `order` factors. Order 1 is the residual model, with β = 1 / std².

    Args:
        alpha: in (−1, 1): the setting of each factor's own α, or a list with one for each.
    """

    order: int = 1
    alpha: Any = None

    def block(self, rows: Rows) -> Block:
        check_counts(order=self.order)
        given = self.alpha if isinstance(self.alpha, list | tuple) else [self.alpha] * self.order
        if self.order > 3 or len(given) != self.order:
            raise ValueError("order must be 1, 2 or 3, and a list of alphas must be that long.")
        design, S = rows.nodes(self.graph, self.over), normalized_adjacency(self.graph).to_scipy()
        names = ["alpha"] if self.order == 1 else [f"alpha{number + 1}" for number in range(self.order)]
        alphas = {
            name: setting("alpha", value, dist.Uniform(-1, 1), closed=False)
            for name, value in zip(names, given, strict=True)
        }
        powers = [sparse.eye_array(S.shape[0]), S, Unmultiplied((S, S)), Unmultiplied((S, S, S))][: self.order + 1]
        return Block(design, powers, lambda *values: jnp.poly(jnp.array(values)), alphas)


@dataclass(frozen=True, eq=False)
class Leroux(GraphTerm):
    """Precision (correlation · L + (1 − correlation) · I) / std², where L = D − W."""

    correlation: Any = None

    def block(self, rows: Rows) -> Block:
        design = rows.nodes(self.graph, self.over)
        matrices = _laplacian(self.graph), sparse.eye_array(self.graph.num_nodes)
        correlation = setting("correlation", self.correlation, dist.Uniform(0, 1))
        return Block(design, matrices, lambda value: [value, 1 - value], {"correlation": correlation})


@dataclass(frozen=True, eq=False)
class ICAR(GraphTerm):
    """Precision ∝ D − W. In each component the values sum to zero, and their variances' geometric mean is std².

    An island is independent.
    """

    def block(self, rows: Rows) -> Block:
        return Block(rows.nodes(self.graph, self.over), _intrinsic(self.graph))


@dataclass(frozen=True, eq=False)
class BYM2(GraphTerm):
    """std · (√share · ICAR + √(1 − share) · an independent value for each node), after Riebler et al. (2016)."""

    share: Any = None

    def block(self, rows: Rows) -> Block:
        design, share = (
            rows.nodes(self.graph, self.over),
            setting("share", self.share, dist.Uniform(0, 1), closed=False),
        )
        parts = _intrinsic(self.graph), Precision.of([sparse.eye_array(self.graph.num_nodes)])
        both = sparse.hstack([design, design]), Precision.side_by_side(parts)
        return Block(*both, lambda value: [1 / value, 1 / (1 - value)], {"share": share})


@dataclass(frozen=True, eq=False)
class AR1(Term):
    """Covariance std² · correlation^gap between the values of the column `over`. Dates count as days.

    Args:
        stationary: False makes std that of the first value and of what each unit of time adds, as CARBayesST has it.
    """

    over: Any
    correlation: Any = None
    stationary: bool = True

    def block(self, rows: Rows) -> Block:
        design, times, is_fitted = rows.times(self.over)
        steps = np.diff(times[is_fitted])
        # The sign shows only across an odd gap. By default, the correlation across the usual gap is uniform.
        is_signed = not (steps % 1).any() and (steps == 1).any()
        usual = dist.Uniform(-1, 1) if is_signed or not len(steps) else dist.Beta(np.median(steps), 1)
        allowed = usual if (steps % 1).any() else dist.Uniform(-1, 1)
        correlation = setting(
            "correlation", usual if self.correlation is None else self.correlation, allowed, closed=False
        )

        gaps, kinds = np.unique(np.diff(times), return_inverse=True)
        later, earlier = (one_hot(np.arange(len(kinds)) + shift, len(times)) for shift in (1, 0))
        matrices = [sparse.eye_array(len(times))]
        for kind in range(len(gaps)):
            ends = later[kinds == kind], earlier[kinds == kind]
            matrices += [ends[0].T @ ends[0] + ends[1].T @ ends[1], ends[0].T @ ends[1] + ends[1].T @ ends[0]]

        def weights(value: Any) -> Any:
            carried = value ** (gaps if (gaps % 1).any() else gaps.astype(int))
            return jnp.append(1.0, jnp.stack([carried**2, -carried], axis=1) / (1 - carried[:, None] ** 2))

        def from_rest(value: Any) -> Any:
            return jnp.append((1 - value**2) * weights(value), value**2)

        if self.stationary:
            return Block(design, matrices, weights, {"correlation": correlation})
        if not is_fitted[0]:
            raise ValueError(f"An AR1 that is not stationary has no values before the first fitted {self.over!r}.")
        return Block(design, [*matrices, _ends(is_fitted, 1)], from_rest, {"correlation": correlation})


@dataclass(frozen=True, eq=False)
class RandomWalk(Term):
    """Independent steps between the values of the column `over`, or at order 2 independent changes of slope.

    Their variance grows with the gap. Over the fitted values the walk sums to zero, and its variances' geometric mean
    is std²; at order 2, that is about a straight line, which is left free.
    """

    over: Any
    order: int = 1

    def block(self, rows: Rows) -> Block:
        design, times, is_fitted = rows.times(self.over)
        if self.order not in (1, 2) or is_fitted.sum() <= self.order:
            raise ValueError(f"order must be 1 or 2, and less than the {is_fitted.sum()} values in {self.over!r}.")
        fitted = (times := (times - times[is_fitted].mean()) / np.ptp(times[is_fitted]))[is_fitted]
        # The scale comes from the walk that is pinned at its ends, less its straight line.
        pinned = Factored(
            Precision.of([self._roughness(fitted) + _ends(np.ones(len(fitted), bool), self.order)]), np.ones(1)
        )
        line = np.linalg.qr(np.vander(fitted, self.order))[0]
        spread = pinned.spread(line)
        own = pinned.variances(sparse.eye_array(len(fitted), format="csr"))
        scale = np.exp(np.log(own + np.sum(line * (line @ (line.T @ spread) - 2 * spread), axis=1)).mean())
        matrix, first = scale * self._roughness(times), [is_fitted.argmax()]
        matrix, anchors = (matrix, first) if self.order == 1 else (matrix + FREE_LINE * _ends(is_fitted, 2), [])
        return Walk(design, Precision.of([matrix], is_fitted[None] * 1.0, anchors))

    def _roughness(self, times: np.ndarray) -> sparse.csr_array:
        gaps, identity = np.diff(times), sparse.eye_array(len(times), format="csr")
        changes, variances = identity[1:] - identity[:-1], gaps
        if self.order == 2:
            slopes = sparse.diags_array(1 / gaps) @ changes
            changes, variances = slopes[1:] - slopes[:-1], (gaps[1:] + gaps[:-1]) / 2
        return changes.T @ sparse.diags_array(1 / variances) @ changes


def _ends(is_fitted: np.ndarray, count: int) -> sparse.dia_array:
    """A 1 at the first fitted value and, for two, at the last."""
    return sparse.diags_array(np.isin(np.arange(len(is_fitted)), np.flatnonzero(is_fitted)[[0, -1][:count]]) * 1.0)


def _laplacian(graph: Graph) -> sparse.csr_array:
    return sparse.diags_array(graph.degrees) - unsplit(graph).adjacency


def _intrinsic(graph: Graph) -> Precision:
    facts = scaling(unsplit(graph))
    components = facts.components
    matrix = sparse.diags_array(facts.variances) @ _laplacian(graph) + sparse.diags_array((components.sizes == 1) * 1.0)
    sums = one_hot(components.labels, components.count).T.tocsr()[np.bincount(components.labels) > 1]
    return Precision.of([matrix], sums, np.flatnonzero(~components.is_free))
