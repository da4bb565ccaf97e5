"""The outcome's conditional mean in closed form: four classic methods, by what is given."""

from typing import Any

import numpy as np
import pandas as pd

from gmrf.graph.values import node_columns
from gmrf.inference.conditioning import condition, in_model_order
from gmrf.inference.propagation import residual_propagation, smooth_features
from gmrf.models import AttributeModel, Model, ResidualModel, checked_model


def conditional_mean(model: Model, X: Any = None, y: Any = None) -> Any:
    """(nodes,) E[y | X, y_L], where y is the model's last attribute. With M = I + ωN, and a zero mean:

    1. X, on a graph with no edges: X b, which is linear regression.
    2. y_L, in a model with no features: −M_UU⁻¹ M_UL y_L, which is label propagation.
    3. X: ȳ = M⁻¹ X b, which is linear graph convolution.
    4. X and y_L: ȳ_U − M_UU⁻¹ M_UL (y_L − ȳ_L), which adds residual propagation.

    Features that exist but are not all given have no closed form, and go through `condition`.

    Args:
        X: (nodes, q − 1), NaN where unknown.
        y: (nodes,), NaN where unknown. If X or y is from pandas, the result is a Series.
    """
    values = _table(checked_model(model), X, y)
    features, labels = values[:, :-1] - model.mean[:-1], values[:, -1]
    if isinstance(model, AttributeModel | ResidualModel) and not np.isnan(features).any():
        mean = np.full(len(labels), model.mean[-1])
        if features.size:
            mean += smooth_features(model.graph, features @ model.b, model.alpha)  # type: ignore[union-attr]
        if y is not None:
            mean = residual_propagation(model.graph, mean, labels, model.alpha)
    else:
        mean = condition(model, values).mean[:, -1]
    if isinstance(X, pd.DataFrame | pd.Series) or isinstance(y, pd.Series):
        return pd.Series(mean, model.graph.nodes, name=getattr(y, "name", None))
    return mean


def _table(model: Model, X: Any, y: Any) -> np.ndarray:
    values = np.full((model.graph.num_nodes, len(model.mean)), np.nan)
    if isinstance(X, pd.DataFrame) and (columns := getattr(model, "columns", None)):
        if columns[-1] in X:
            raise ValueError(f"X holds the outcome, {columns[-1]!r}. To predict another, use model.with_outcome.")
        X = in_model_order(model, X).iloc[:, :-1]
    for name, given, target in [("X", X, values[:, :-1]), ("y", y, values[:, -1:])]:
        if given is not None:
            given = node_columns(model.graph, given, name, allow_missing=True)
            if given.shape != target.shape:
                raise ValueError(f"{name} has {given.shape[1]} columns, but the model needs {target.shape[1]}.")
            target[:] = given
    return values
