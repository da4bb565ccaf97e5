"""The protocol by which a base predictor trains together with the correlation of its residuals."""

from typing import Any, Protocol, runtime_checkable

from gmrf.estimators.data import NodeData


@runtime_checkable
class TrainsJointly(Protocol):
    """What `ResidualPropagation(base, joint=True)` asks of its base."""

    def fit_jointly(self, data: NodeData, alpha: Any = None) -> tuple[Any, float]:
        """Fit as `fit_data` does, but by the marginal likelihood of the residuals, and return α and β.

        α is a number, or a dict by edge type. If it is given, it is held fixed. β is in the units of y.
        """
        ...
