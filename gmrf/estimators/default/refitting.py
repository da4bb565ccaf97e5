"""A default estimator that was saved with another model inside keeps its predictions, and refits for any others."""

import warnings
from functools import cached_property
from typing import Self

import numpy as np
from sklearn.base import clone

from gmrf.estimators.base import GraphEstimator
from gmrf.estimators.data import NodeData


class DefaultEstimator(GraphEstimator):
    def _is_training(self, data: NodeData) -> bool:
        return data.has_inputs_of(self.data_) and np.array_equal(data.y, self.data_.y, equal_nan=True)

    def _answering(self, data: NodeData) -> Self:
        """Itself; or its refit, if `data` is new and its file's shortcut went unread."""
        return self if hasattr(self, "model_") or self._is_training(data) else self._refit

    @cached_property
    def _refit(self) -> Self:
        warnings.warn(
            f"This {type(self).__name__} was saved by a version of gmrf with another model, so it is being fitted "
            "again, on its stored data, to answer for new data. Its own predictions stay as they were.",
            stacklevel=2,
        )
        return clone(self).fit_data(self.data_)
