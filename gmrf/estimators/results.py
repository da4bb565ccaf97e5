"""All that an estimator says of each node, as the columns of a table."""

from typing import Any

import numpy as np
import pandas as pd


def result_columns(estimator: Any, level: float, **given: Any) -> dict[str, np.ndarray]:
    """Each is (nodes,), or (nodes, outcomes). `given` has the arguments of `predict`."""
    if hasattr(estimator, "classes_"):
        values = estimator.predict(**given), estimator.predict_proba(**given).max(axis=1)
        return dict(zip(["prediction", "probability"], map(np.asarray, values), strict=True))
    if not hasattr(estimator, "predict_interval"):
        return {"prediction": np.asarray(estimator.predict(**given))}
    values = *estimator.predict(**given, return_std=True), *estimator.predict_interval(**given, level=level)
    return dict(zip(["prediction", "std", "lower", "upper"], map(np.asarray, values), strict=True))


def result_table(estimator: Any, columns: dict[str, np.ndarray], nodes: pd.Index) -> pd.DataFrame:
    """Several outcomes get a row each for every node, and a column that names the target."""
    if not (targets := list(outcomes(estimator))):
        return pd.DataFrame(columns, nodes)
    flat = {name: values.ravel() for name, values in columns.items()}
    return pd.DataFrame({"target": targets * len(nodes)} | flat, nodes.repeat(len(targets)))


def outcomes(estimator: Any) -> dict[Any, Any]:
    """The regressor of each outcome by name, if there are several."""
    return several.regressors if (several := getattr(estimator, "outcomes_", None)) else {}
