"""A Gaussian process on the nodes, and the ones that the default regressor starts from."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from gmrf.estimators.default.fields import Field
from gmrf.estimators.default.inputs import Columns, Inputs
from gmrf.estimators.default.terms import Derivatives, Linear, Matern, Noise, Ridge, Term, Varying
from gmrf.estimators.default.warp import Logarithm, Warp

INTERCEPT_VARIANCE = 4.0
MAX_SEPARATE_WEIGHTS = 128  # features, past which a block of features shares one weight

# The times of the fields of each kind, on each view of the graph.
TIMES: dict[str, dict[str, tuple[int, ...]]] = {
    "graph": {"agree": (1, 4, 16, 48, 144), "disagree": (2, 16), "balance": (8,)},
    "alike": {"agree": (1, 4, 16)},
    "type": {"agree": (1, 4, 16), "disagree": (2,)},
    "flipped": {"agree": (3, 24), "disagree": (3, 24)},
}
SLOPE_TIMES = (4, 48)


@dataclass(frozen=True)
class Process:
    """warp(y) = intercept + the terms + noise."""

    terms: tuple[Term, ...]
    noise: Noise
    warp: Warp | Logarithm = field(default_factory=Warp)

    def among(
        self, columns: Columns, fields: np.ndarray, intercept: float = INTERCEPT_VARIANCE
    ) -> tuple[np.ndarray, list[Derivatives]]:
        """The float64 covariance of labels at some nodes, and the derivatives of each term and the noise."""
        noise, last = self.noise.covariance(columns, columns, fields)
        K, derivatives = np.full((len(noise), len(noise)), float(intercept)), []
        for term in self.terms:
            part, derivative = term.covariance(columns, columns, fields)
            K += part
            derivatives.append(derivative)
        # The factor allows for rounding at nodes with extreme features.
        np.fill_diagonal(K, K.diagonal() * (1 + 8 * np.finfo(fields.dtype).eps) + noise)
        return K, [*derivatives, last]

    def between(self, left: Columns, right: Columns, fields: np.ndarray) -> Any:
        """The covariance without the noise."""
        start = np.full(fields.shape[1:], INTERCEPT_VARIANCE, fields.dtype)
        return sum((term.covariance(left, right, fields)[0] for term in self.terms), start)

    def variance(self, columns: Columns, fields: np.ndarray) -> Any:
        return INTERCEPT_VARIANCE + sum(term.variance(columns, fields) for term in (*self.terms, self.noise))


def starting_fields(inputs: Inputs) -> tuple[Field, ...]:
    return tuple(
        Field(view, kind, time, np.nan)
        for view in inputs.views
        for kind, times in TIMES[view.split()[0]].items()
        for time in times
    )


def starting_processes(inputs: Inputs, fields: tuple[Field, ...]) -> dict[str, Process]:
    """The models at their prior means: "full", "features" alone and "graph" alone.

    There are also "flexible", whose noise varies by node and whose labels get a warp, and
    "ridge", which is hard to beat when features are many and labels few.
    """
    width = inputs.columns["own"].shape[1]
    is_separate = "wide" not in inputs.columns and width <= MAX_SEPARATE_WEIGHTS

    def weights(means: dict[str, float], apart: float, together: float) -> tuple[Any, ...]:
        """A block's weights sum to about exp(mean). Their logs vary on their own, and as one."""
        widths = {name: count for name in means if (count := inputs.columns[name].shape[1])}
        counts = [np.ones(count, int) if is_separate else np.array([count]) for count in widths.values()]
        theta = [
            np.full(len(part), means[name] - np.log(part.sum())) for name, part in zip(widths, counts, strict=True)
        ]
        prior = block_diag(*(apart**2 * np.eye(len(part)) + together**2 for part in counts))
        return tuple(widths), np.concatenate(counts), np.concatenate(theta), prior

    def followed(first: tuple[Any, ...], theta: Any, spread: float) -> tuple[Any, Any, Any, Any]:
        return (first[0], first[1], np.r_[first[2], theta], block_diag(first[3], spread**2 * np.eye(np.size(theta))))

    def varying(carriers: tuple[Any, ...], places: list[int], mean: float) -> Varying:
        means = [mean if fields[place].kind == "agree" else mean - 2 for place in places]
        return Varying(*followed(carriers, means, 3), np.array(places, int))

    def kernel(means: dict[str, float]) -> Matern:
        return Matern(*followed(weights(means, 0.8, 1.2), -1, 2))

    def noise(spreads: dict[str, float]) -> Noise:
        each = np.concatenate([np.full(inputs.columns[name].shape[1], spread) for name, spread in spreads.items()])
        return Noise(tuple(spreads), np.ones(len(each), int), np.r_[-2.5, np.zeros(len(each) - 1)], np.diag(each**2))

    def field_on(views: set[str]) -> Varying:
        carriers = ("one", "root degree"), np.ones(2, int), np.array([0.0, -2.0]), np.diag([0.5, 2]) ** 2
        return varying(carriers, [place for place, field in enumerate(fields) if field.view in views], -4)

    wide: list[Term] = (
        [Ridge(("wide",), np.ones(1, int), np.array([-1.5]), np.array([[9.0]]))] if "wide" in inputs.columns else []
    )
    shared = [*wide, Linear(*weights({"own": -2, "degree": -5, "neighbours": -4, "far": -4}, 0.7, 3))]
    shared.append(field_on(set(inputs.views)))
    if width and is_separate:
        slopes = [
            place
            for place, field in enumerate(fields)
            if (field.view, field.kind) == ("graph", "agree") and field.time in SLOPE_TIMES
        ]
        shared.append(varying(weights({"tamed": 0}, 1, 0.1), slopes, -4.5))
    alone = [*wide, Linear(*weights({"own": -2}, 0.7, 3)), kernel({"tamed": -1})] if width else []
    may_vary = width and is_separate and not inputs.columns["known"].any()  # known errors say how it varies
    slopes_of_noise = {"tamed": 0.2 * min(1, np.sqrt(8 / width))} if may_vary else {}
    even, uneven = noise({"one": 3}), noise({"one": 3, "degree": 0.3} | slopes_of_noise)
    processes = {
        # Their kernels look different distances, so that their blend gains more.
        "full": Process((*shared, kernel({"own": -1, "degree": -4.5, "distant": -2.5})), even),
        "flexible": Process((*shared, kernel({"tamed": -1, "degree": -4.5, "near": -2.5})), uneven),
        "features": Process(tuple(alone), even),
        "graph": Process((field_on(set(inputs.views) - {"alike"}),), even),
    }
    if width:
        ridge = wide or [Linear(("own",), np.array([width]), np.array([-1 - np.log(width)]), np.array([[9.0]]))]
        processes["ridge"] = Process(tuple(ridge), even)
    return processes
