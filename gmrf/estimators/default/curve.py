"""One smooth function of the features, which takes the place of a kernel where labels are too many for one."""

from dataclasses import dataclass, replace

import numpy as np

from gmrf.estimators.default.inputs import Inputs, chunks
from gmrf.estimators.default.likelihood import maximise
from gmrf.estimators.default.links import by_smoothness
from gmrf.estimators.default.process import starting_processes
from gmrf.estimators.default.terms import Matern, matern

NUM_PILOT = 1200  # labels that the lengths are learned from
NUM_CENTRES = 256
MAX_LABELS = 100_000


@dataclass(frozen=True)
class Curve:
    """Σ coefficient · kernel(x, centre), on the `features` that are not coordinates, which the field follows."""

    features: list[int]
    kernel: Matern
    centres: np.ndarray
    coefficients: np.ndarray

    @classmethod
    def learn(cls, inputs: Inputs, labelled: np.ndarray, errors: np.ndarray, seed: int) -> "Curve | None":
        """Through `errors` at the labels, which the field must have been taken out of. None with no such feature."""
        if not (features := by_smoothness(inputs)[2]):
            return None
        chosen = np.random.default_rng(seed).permutation(len(labelled))[:MAX_LABELS]
        nodes, Y = labelled[chosen], (errors[chosen, None] / (errors.std() or 1)).clip(-6, 6)
        pilot = inputs.at(nodes[:NUM_PILOT])
        pilot |= {name: pilot[name][:, features] for name in ("own", "tamed")}
        start = starting_processes(replace(inputs, columns=pilot), ())["features"]
        no_fields = np.empty((0, *[len(pilot["one"])] * 2), pilot["one"].dtype)
        fit = maximise(replace(start, terms=start.terms[-1:]), pilot, no_fields, Y[:NUM_PILOT], warps=False)
        (kernel,) = fit.process.terms
        assert isinstance(kernel, Matern)
        curve = cls(features, kernel, kernel.scaled(pilot)[:NUM_CENTRES].astype(float), np.zeros(0))

        # The subset of regressors (Smola and Bartlett, 2001), on all the chosen labels.
        gram, pull = fit.error * matern(curve.centres, curve.centres, kernel.theta[-1])[0], np.zeros(len(curve.centres))
        for part in chunks(len(nodes), NUM_CENTRES):
            columns = curve._columns(inputs, nodes[part])
            gram, pull = gram + columns.T @ columns, pull + columns.T @ Y[part, 0]
        return replace(curve, coefficients=np.linalg.lstsq(gram, pull, rcond=1e-12)[0])

    def __call__(self, inputs: Inputs) -> np.ndarray:
        """(nodes,)."""
        parts = chunks(inputs.num_nodes, NUM_CENTRES)
        return np.concatenate([self._columns(inputs, part) @ self.coefficients for part in parts])

    def _columns(self, inputs: Inputs, nodes: np.ndarray | slice) -> np.ndarray:
        points = self.kernel.scaled({"tamed": inputs.columns["tamed"][nodes][:, self.features]})
        return matern(points.astype(float), self.centres, self.kernel.theta[-1])[0]
