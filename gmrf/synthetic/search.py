"""The search for the smoothness at which a draw, with its noise held fixed, has a wanted homophily."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.optimize import brentq

from gmrf.graph import Graph

CLOSE_ENOUGH, TOLERANCE = 0.003, 0.02
# Coarse steps come first, because one of them nearly always brackets the answer.
H0_LADDER = (1e-3, 1, 10, 100, 1e3, 1e4, 3, 30, 300, 3e3)
TIME_LADDERS = {1: (0, 1, 3, 9, 27, 80, 45, 60, 110, 36, 150, 16, 400), -1: (0, 1, 3, 10, 5, 7, 4)}
# On a small graph the reach varies from draw to draw, so a target this near to it earns other draws.
WORTH_RETRYING, MAX_DRAWS, MAX_RETRIED_NODES = 0.05, 16, 100_000


class OutOfReach(ValueError):
    """A homophily that is refused, with the `low` and `high` ends of what was reached."""

    def __init__(self, name: str, wanted: float, reached: Sequence[float]) -> None:
        self.low, self.high = np.ceil(100 * np.nanmin(reached)) / 100, np.floor(100 * np.nanmax(reached)) / 100
        super().__init__(
            f"A {name} of {wanted} is out of reach: on this graph, with this seed, it can be from {self.low:.2f} to "
            f"{self.high:.2f}. Graphs whose edges are local, such as spatial_power_law, reach higher, and nearly "
            "bipartite ones lower."
        )

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return ValueError, self.args  # so that it can come back from a worker process


class _Trials:
    """The values of a function at every setting tried."""

    def __init__(self, measure: Callable[[float], float], wanted: float) -> None:
        self.measure, self.wanted = measure, wanted
        self.values: dict[float, float] = {}

    def miss(self, setting: float) -> float:
        if setting not in self.values:
            self.values[setting] = self.measure(setting)
        return self.values[setting] - self.wanted

    def climb(self, sign: int, ladder: Sequence[float]) -> float | None:
        """The setting of this sign at which the wanted value is first passed, if some rung of the ladder passes it."""

        def excess(strength: float) -> float:
            miss = sign * self.miss(sign * float(f"{strength:.6g}"))
            return 0.0 if abs(miss) < CLOSE_ENOUGH else miss  # an exact zero ends the search

        if excess(ladder[0]) >= 0:  # chance alone gave this much
            return sign * ladder[0]
        for tried, strength in enumerate(ladder):
            if excess(strength) >= 0:
                weaker = max(other for other in ladder[:tried] if other < strength)
                root = brentq(lambda t: excess(np.expm1(t)), np.log1p(weaker), np.log1p(strength), xtol=1e-4)
                return sign * float(f"{np.expm1(root):.6g}")
        return None


def calibrated_h0(correlation_at: Callable[[float], float], wanted: float) -> float:
    """The h₀, of the sign of `wanted`, at which the continuous function `correlation_at` gives `wanted`."""
    trials = _Trials(correlation_at, wanted)
    if (h0 := trials.climb(1 if wanted >= 0 else -1, H0_LADDER)) is not None:
        return h0
    reached = [wanted + trials.miss(sign * strength) for sign in (-1, 1) for strength in H0_LADDER]
    raise OutOfReach("homophily", wanted, reached)


def calibrated_time(
    graph: Graph, measure: Callable[[int, float], float], wanted: float, name: str
) -> tuple[int, float]:
    """The number of a draw, and a diffusion time, at which `measure` of the two is within TOLERANCE of `wanted`."""
    # A small graph has long since evened out by a later time, which would only make the oracle's chains stiff.
    longest = max(3, graph.num_nodes / 4)
    ladders = {sign: [time for time in ladder if time <= longest] for sign, ladder in TIME_LADDERS.items()}
    one_edge, draws, found = 1 / graph.num_edges, [], []
    for draw in range(np.clip(MAX_RETRIED_NODES // graph.num_nodes, 1, MAX_DRAWS)):
        draws.append(trials := _Trials(partial(measure, draw), wanted))
        sign = 1 if trials.miss(0) < 0 else -1
        passed = trials.climb(sign, ladders[sign]) is not None
        found += [(abs(value - wanted), draw, time) for time, value in trials.values.items()]
        miss = min(found)[0]
        if miss <= max(2 * CLOSE_ENOUGH, one_edge / 2) or (miss > WORTH_RETRYING + 3 * one_edge and not passed):
            break
    if miss <= max(TOLERANCE, one_edge):
        return min(found)[1:]
    reached = [wanted + draws[0].miss(sign * time) for sign, ladder in ladders.items() for time in ladder]
    raise OutOfReach(name, wanted, reached)
