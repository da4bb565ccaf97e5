"""What the regressor asks of the Gaussian model inside it. Values are warped, standardised labels."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from gmrf.estimators.default.model import Problem


class Belief(NamedTuple):
    """Of a label at some nodes. The variance includes the `noise` that was learned, and any known error."""

    mean: np.ndarray
    variance: np.ndarray
    noise: Any = 0.0


class Route(Protocol):
    """A model whose parameters have been learned, and that conditions on any labels."""

    @property
    def warp(self) -> Any: ...

    @property
    def blend(self) -> dict[str, float]:
        """The share of each of its models in the mean."""
        ...

    def far_factors(self, found: np.ndarray) -> np.ndarray:
        """On the variance far from any label, given those that were `found` on held-out regions."""
        ...

    def belief(self, problem: Problem) -> Belief:
        """At every node, given all the labels."""
        ...

    def held_out(self, problem: Problem, folds: np.ndarray) -> list[Belief]:
        """At the labels in each of the (labels, folds) masks, given the other labels."""
        ...


class Learned(NamedTuple):
    """A route, and what came with learning it.

    Attributes:
        folds: (labels, folds) random masks, which may leave some labels out. `held_out` is at all the others, in order.
        alone: for "features" and "graph", (labels,) predictions from that source alone, not warped.
        freedom: the effective number of parameters that saw the held-out labels.
        shares: of the labels' variance, by source.
        weighed: some labelled nodes, and a function that multiplies columns there by the residuals' precision.
    """

    route: Route
    name: str
    belief: Belief
    folds: np.ndarray
    held_out: Belief
    alone: dict[str, np.ndarray]
    freedom: float
    shares: pd.Series
    weighed: tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]
