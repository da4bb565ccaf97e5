"""A small fit of each estimator. Run as a module to keep a file of a new format version."""

from pathlib import Path

import numpy as np
import numpyro.distributions as dist
import pandas as pd
from sklearn.base import clone

import gmrf
from gmrf import terms
from gmrf.estimators.saving import VERSION
from gmrf.latent.model import LatentFit
from tests import dense

FOLDER = Path(__file__).parent
GRAPH = gmrf.Graph.from_adjacency(dense.grid(6), nodes=[f"{node:03}" for node in range(36)])
ESTIMATORS = {
    "LP": gmrf.LabelPropagation(),
    "LGC/RP": gmrf.ResidualPropagation(),
    "GCN/RP": gmrf.ResidualPropagation(gmrf.networks.GCN(width=4), "cv"),
    "C&S": gmrf.CorrectAndSmooth(),
    "binary": gmrf.BinaryClassifier(),
    "regressor": gmrf.GraphRegressor(),
    "classifier": gmrf.GraphClassifier(),
}


def new_data(seed=1):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"size": rng.normal(size=36), "soil": rng.choice(["clay", "sand", None], 36)}, GRAPH.nodes)
    return GRAPH, X


def fitted(name):
    estimator, (graph, X) = clone(ESTIMATORS[name]), new_data(seed=0)
    y = X["size"] + np.sin(np.arange(36) / 6)
    y = y.gt(0).map({True: "high", False: "low"}) if estimator.task == "classification" else y
    return estimator.fit(graph, X, y.where(np.arange(36) % 3 > 0))


def latent_fit():
    table = new_data(seed=0)[1].fillna("peat").assign(year=np.arange(36) % 4)
    table["y"] = (table["size"] + np.sin(np.arange(36) / 6)).where(np.arange(36) % 3 > 0)
    field = terms.BYM2(GRAPH, std=dist.HalfNormal(2)) + terms.Field(GRAPH, alpha=0.5) * terms.AR1("year")
    return gmrf.LatentModel(terms.Linear(["size", "soil"]) + field).fit(table, "y")


def outputs(estimator):
    """On the training data, and on features that follow from it."""
    if isinstance(estimator, LatentFit):
        return np.array([estimator.predict(table) for table in (None, estimator.table.assign(year=5))])
    predict = estimator.predict_proba if estimator.task == "classification" else estimator.predict
    return np.array([predict(), predict(X=estimator.data_.X.assign(size=estimator.data_.X["size"].abs()))])


if __name__ == "__main__":
    fits = {name: fitted(name) for name in ESTIMATORS}
    fits["latent"] = latent_fit()
    X = new_data(seed=0)[1].assign(lon=np.arange(36) % 6, lat=np.arange(36) // 6 + np.arange(36) ** 2 / 5000)
    on_points = gmrf.Graph.from_coordinates(X[["lon", "lat"]])
    fits["points"] = gmrf.ResidualPropagation().fit(on_points, X, np.sin(X["lon"]).where(np.arange(36) % 3 > 0))
    gmrf.save({name: (fit, outputs(fit)) for name, fit in fits.items()}, FOLDER / f"version-{VERSION}.gmrf")
