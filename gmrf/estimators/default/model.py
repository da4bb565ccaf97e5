"""The model behind the default regressor: its weights are learned once, and it conditions on any labels."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from gmrf.checks import checked_choice
from gmrf.estimators.data import NodeData
from gmrf.estimators.default.exact import ExactPosterior, is_affordable
from gmrf.estimators.default.fields import Field
from gmrf.estimators.default.inputs import Columns, Inputs
from gmrf.estimators.default.likelihood import ProcessFit, maximise
from gmrf.estimators.default.matrix_free import MatrixFreePosterior
from gmrf.estimators.default.pilot import choose_pilot
from gmrf.estimators.default.process import starting_fields, starting_processes
from gmrf.estimators.default.warp import Logarithm
from gmrf.estimators.tuning import make_folds

METHODS = ("auto", "exact", "matrix-free")
MAX_EXACT_CELLS = 50_000_000
ENOUGH_HELD_OUT = 600
FAINT = 0.1


@dataclass(frozen=True)
class Model:
    """The graph fields, and a fit of each of `starting_processes`."""

    fields: tuple[Field, ...]
    fits: dict[str, ProcessFit]


@dataclass(frozen=True)
class Pilot:
    """The labels that the weights were learned from: their places among all labels, and their inputs."""

    places: np.ndarray
    columns: Columns
    fields: np.ndarray


class Problem:
    """A graph with (labels, outputs) values Y at its `labelled` nodes, and the route for conditioning on them."""

    def __init__(self, inputs: Inputs, labelled: np.ndarray, Y: np.ndarray, method: str, seed: int) -> None:
        checked_choice("method", method, METHODS)
        if method == "exact" and inputs.num_nodes * len(labelled) > MAX_EXACT_CELLS:
            raise ValueError(
                f"{inputs.num_nodes:,} nodes by {len(labelled):,} labels is past the exact route's limit of "
                f'{MAX_EXACT_CELLS:,} cells. Use method="auto".'
            )
        self.inputs, self.labelled, self.Y, self.seed = inputs, labelled, Y, seed
        self.is_exact = is_affordable(inputs, len(labelled)) if method == "auto" else method == "exact"
        self.everything = np.ones(len(labelled), bool)
        self.prepared: dict[Any, Any] = {}  # what a route has worked out for this graph
        self._covariances: tuple[tuple[Field, ...], np.ndarray, np.ndarray] | None = None

    @classmethod
    def carried_over(
        cls,
        training: NodeData,
        known: np.ndarray,
        data: NodeData,
        values: np.ndarray,
        method: str,
        seed: int,
        unit: float = 1.0,
    ) -> "Problem":
        """For `data`, whose nodes come last. `known` and `values` are Y at the labels of the two.

        Another graph is set beside the training graph, so that what the features taught carries over.
        """
        labelled = np.flatnonzero(data.observed)
        if data.has_inputs_of(training):
            if not len(labelled):
                raise ValueError("y has no known value. Leave it out to use the training labels.")
            return cls(Inputs.build(data, unit=unit), labelled, values, method, seed)
        labelled = np.r_[np.flatnonzero(training.observed), training.graph.num_nodes + labelled]
        return cls(Inputs.build(training, data, unit), labelled, np.vstack([known, values]), method, seed)

    def learn(self) -> tuple[Model, Pilot]:
        """Every weight, by marginal likelihood."""
        places, region = choose_pilot(self.inputs.views["graph"], self.labelled, self.seed)
        nodes, fields = self.labelled[places], starting_fields(self.inputs)
        if self.is_exact:
            fields, blocks, _ = self._exact_covariances(fields)
            blocks = blocks.take(nodes, axis=1).take(places, axis=2)
        else:
            fields, blocks, variances = self.inputs.covariances(fields, nodes, nodes, region)
            # Where walks soon leave the pilot's region, it cannot weigh the wide fields, which cost the most.
            is_seen = np.median(variances, axis=1) > FAINT
            fields, blocks = tuple(compress(fields, is_seen)), blocks[is_seen]
        pilot = Pilot(places, self.inputs.at(nodes), blocks)
        starts = starting_processes(self.inputs, fields)

        may_warp = not self.inputs.columns["known"].any()  # an error is known on the labels' own scale
        if may_warp and (logarithm := Logarithm.fit(self.Y[:, 0])):
            starts["logarithmic"] = replace(starts["flexible"], warp=logarithm)

        def fit(name: str) -> ProcessFit:
            return maximise(starts[name], pilot.columns, blocks, self.Y[places], warps=may_warp and name == "flexible")

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            fits = dict(zip(starts, pool.map(fit, starts), strict=True))
        if (rival := fits.pop("logarithmic", None)) and rival.evidence > fits["flexible"].evidence:
            fits["flexible"] = rival
        return Model(fields, fits), pilot

    def posterior(self, model: Model, name: str) -> ExactPosterior | MatrixFreePosterior:
        process = model.fits[name].process
        given = process, self.inputs, self.labelled, process.warp(self.Y)
        if self.is_exact:
            return ExactPosterior(*given, *self._exact_covariances(model.fields)[1:])
        return MatrixFreePosterior(*given, model.fields, model.fits[name].error, self.seed)

    def folds(self, data: NodeData, enough: int = ENOUGH_HELD_OUT) -> np.ndarray:
        """(labels, folds) masks: all the folds on the exact route, and otherwise as few as hold `enough` labels."""
        folds = make_folds(data, self.seed)[self.labelled]
        return folds if self.is_exact else folds[:, : -(-enough * folds.shape[1] // len(folds))]

    def _exact_covariances(self, fields: tuple[Field, ...]) -> tuple[tuple[Field, ...], np.ndarray, np.ndarray]:
        if self._covariances is None:
            self._covariances = self.inputs.covariances(fields, np.arange(self.inputs.num_nodes), self.labelled)
        return self._covariances
