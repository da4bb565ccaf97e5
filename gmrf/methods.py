"""The usual methods by their published names, ready for `gmrf.compare`."""

from collections.abc import Iterable
from typing import Any

from gmrf.estimators.bases import Logistic
from gmrf.estimators.convolution import LinearGraphConvolution
from gmrf.estimators.correct_smooth import CorrectAndSmooth
from gmrf.estimators.default.classifier import GraphClassifier
from gmrf.estimators.default.regressor import GraphRegressor
from gmrf.estimators.propagation import LabelPropagation, ResidualPropagation
from gmrf.networks import GCN, MLP, SGC

NEED_NO_FEATURES = ("LP", "C&S", "default")


def standard_methods(
    task: str = "regression", names: Iterable[str] | None = None, has_features: bool = True
) -> dict[str, Any]:
    """Unfitted estimators by name: all that apply, or only `names`, in any letter case.

    For regression: LP; LR, LGC, SGC and GCN, each also with residual propagation (as in LGC/RP); and default.
    For classification: LR (logistic), MLP, SGC, GCN, C&S (over LR), MLP/C&S and default.
    """
    methods = _regressors() if task == "regression" else _classifiers()
    if names is None:
        return {name: method for name, method in methods.items() if has_features or name in NEED_NO_FEATURES}
    spelled = {name.casefold(): name for name in methods}
    for name in (names := list(names)):
        if name.casefold() not in spelled:
            raise ValueError(f"There is no {task} method {name!r}. Choose from {', '.join(methods)}.")
    return {spelled[name.casefold()]: methods[spelled[name.casefold()]] for name in names}


def _regressors() -> dict[str, Any]:
    bases = {
        "LR": LinearGraphConvolution(alpha=0.0),
        "LGC": LinearGraphConvolution(),
        "SGC": SGC(depth="cv"),
        "GCN": GCN(depth="cv"),
    }
    propagated = {f"{name}/RP": ResidualPropagation(base, alpha="cv") for name, base in bases.items()}
    return {"LP": LabelPropagation(), **bases, **propagated, "default": GraphRegressor()}


def _classifiers() -> dict[str, Any]:
    return {
        "LR": Logistic(),
        "MLP": MLP(task="classification"),
        "SGC": SGC(task="classification", depth="cv"),
        "GCN": GCN(task="classification", depth="cv"),
        "C&S": CorrectAndSmooth(),
        "MLP/C&S": CorrectAndSmooth(MLP()),
        "default": GraphClassifier(),
    }
