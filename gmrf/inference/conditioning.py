"""A model, given any of its cells: the hidden ones U are Gaussian with precision Γ_UU."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import eye_array

from gmrf.checks import METHODS, checked_choice
from gmrf.graph.values import node_columns, shaped_like
from gmrf.inference.hidden import HiddenCells
from gmrf.latent.conditional import conditional_mean
from gmrf.latent.iterative import STD_ERROR, most_draws
from gmrf.latent.precision import Precision
from gmrf.linalg.boundary import boundary, is_traced
from gmrf.models import Model, checked_model
from gmrf.sampling.draws import SAMPLERS, checked_count


class Posterior:
    """What `condition` returns. Each result is worked out when it is first asked for.

    Attributes:
        values: (nodes, q) what was given, NaN where unknown.
        hidden: the unknown cells and their precision; None if there are none.
    """

    def __init__(self, model: Model, values: Any, layout: Precision | None = None) -> None:
        if is_traced(values):
            raise TypeError("condition cannot be traced. Under jit or grad, use residual_propagation.")
        self.model, self._given = checked_model(model), in_model_order(model, values)
        self.values = node_columns(model.graph, self._given, "values", allow_missing=True).copy()
        if self.values.shape[1] != len(model.mean):
            raise ValueError(f"The model has {len(model.mean)} attributes, but values has {self.values.shape[1]}.")
        self.precision, self.unknown = model.precision, np.isnan(self.values)
        self.hidden = HiddenCells(self.precision, self.unknown, layout) if self.unknown.any() else None

    @property
    def mean(self) -> Any:
        """Known cells stay, and the rest become mean_U − Γ_UU⁻¹ Γ_UL (values_L − mean_L)."""
        return shaped_like(self.model.graph, self._given, self._filled())

    def _filled(self) -> np.ndarray:
        return np.where(self.unknown, self.model.mean + self.deviations, self.values)

    @cached_property
    @boundary
    def deviations(self) -> np.ndarray:
        """(nodes, q) the posterior mean less the model's."""
        known = np.nan_to_num(self.values - self.model.mean)
        if not (self.hidden and known.any()):
            return known
        return conditional_mean(self.precision, self.hidden, known, self.hidden.law(1).spread)

    @boundary
    def std(self, method: str = "auto", *, return_error: bool = False, rtol: float = STD_ERROR, seed: int = 0) -> Any:
        """Each cell's standard deviation, which is 0 where it is known.

        Args:
            method: "exact", from a sparse factor; "stochastic", from draws; or "auto", the cheaper.
            return_error: also return each estimate's standard error, which is 0 if it is exact.
            rtol: the largest standard error of a stochastic estimate, as a share of that estimate.
        """
        checked_choice("method", method, METHODS)
        if not 0.001 <= rtol < 1:
            raise ValueError(f"rtol must lie between 0.001 and 1, not {rtol}.")
        variances, error = np.zeros((2, *self.values.shape))
        if self.hidden:
            if method == "exact" or (method == "auto" and self.hidden.favours_factor(most_draws(rtol))):
                variances[self.unknown] = self.hidden.exact_variances()
            else:
                cells, rng = eye_array(int(self.unknown.sum()), format="csr"), np.random.default_rng(seed)
                variances[self.unknown], error[self.unknown] = self.hidden.iterative.variances(cells, rng, rtol)
        std, error = (shaped_like(self.model.graph, self._given, part) for part in (np.sqrt(variances), error))
        return (std, error) if return_error else std

    @boundary
    def sample(self, seed: int = 0, num_samples: int | None = None, method: str = "auto") -> np.ndarray:
        """Joint draws, as arrays in the shape of `mean`. The arguments are those of `gmrf.sampling.sample`."""
        checked_choice("method", method, SAMPLERS)
        count = checked_count(num_samples)
        draws = np.tile(self._filled(), (count, 1, 1))
        if self.hidden:
            by_factor = method == "cholesky" or (method == "auto" and self.hidden.favours_factor(count))
            law = self.hidden.factored if by_factor else self.hidden.iterative
            draws[:, self.unknown] += law.draws(np.random.default_rng(seed), count).T
        draws = draws[..., 0] if np.ndim(self._given) == 1 else draws
        return draws[0] if num_samples is None else draws


def condition(model: Model, values: Any) -> Posterior:
    """The model given `values`: (nodes, q), or (nodes,) for one attribute, with NaN in each unknown cell.

    If the model's columns have names, a DataFrame is matched by them, and any that it lacks are unknown.
    """
    return Posterior(model, values)


def in_model_order(model: Model, values: Any) -> Any:
    columns = getattr(model, "columns", None)
    if columns is None or not isinstance(values, pd.DataFrame):
        return values
    if strangers := [name for name in values.columns if name not in columns]:
        raise ValueError(f"The model has no columns {strangers}: its columns are {list(columns)}.")
    return values.reindex(columns=list(columns))
