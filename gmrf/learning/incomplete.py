"""The maximum of the likelihood when cells are missing.

Expected statistics give both the likelihood's gradient (Fisher's identity) and the step of
expectation–maximisation. EM alone crawls when most of a column is missing, so its step serves as the
preconditioner of a quasi-Newton ascent (Jamshidian and Jennrich, 1997), which needs no log-determinant.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gmrf.learning.newton import Maximiser, Parameters
from gmrf.learning.statistics import Statistics
from gmrf.linalg.solver import ConvergenceError

MAX_STEPS = 400
MAX_TRIALS = 12
HISTORY = 40
SETTLED = 1e-5  # nats that the next step promises


class _Point(NamedTuple):
    """Each is stacked as the rows of H, then h, then the mean."""

    position: np.ndarray
    gradient: np.ndarray
    em_step: np.ndarray


def ascend(
    expect: Callable[[Parameters], Statistics], maximiser: Maximiser, start: Parameters, size: int
) -> Parameters:
    """`expect` gives the expected statistics, for each of `size` nodes, under some parameters."""

    def visit(position: np.ndarray) -> _Point:
        parameters = _unstacked(position)
        statistics = expect(parameters)
        em_step = np.vstack(maximiser(statistics, parameters)) - position
        return _Point(position, -size / 2 * np.vstack(maximiser.gradient(parameters, statistics)), em_step)

    point = visit(np.vstack(start))
    while np.vdot(point.gradient, point.em_step) > 1e-3 * size:  # far from the top, EM's own step is best
        point = visit(point.position + point.em_step)
    path = [point]
    for _ in range(MAX_STEPS):
        point, step = path[-1], _quasi_newton_step(path)
        if (em_promise := np.vdot(point.gradient, point.em_step)) > np.vdot(point.gradient, step):
            path, step = [point], point.em_step  # missing cells can only lengthen the step
        if np.vdot(point.gradient, step) < SETTLED + 1e-10 * size and (len(path) > 1 or em_promise < 1e-3 * SETTLED):
            return _unstacked(point.position + point.em_step)
        path = [*path[-HISTORY:], _line_search(visit, point, step)]
    raise ConvergenceError(
        f"The fit had not settled after {MAX_STEPS} steps: the known cells say too little about some column."
    )


def _quasi_newton_step(path: list[_Point]) -> np.ndarray:
    """L-BFGS's two loops, in which a change of gradient is preconditioned by the change in EM's step."""
    changes = [
        (new.position - old.position, old.gradient - new.gradient, old.em_step - new.em_step)
        for old, new in pairwise(path)
    ]
    changes = [(move, fall, em_fall) for move, fall, em_fall in changes if np.vdot(move, fall) > 0]
    position, gradient, step = path[-1]
    is_pinned = (position[-2] == 0) & (step[-2] <= 0)
    weights = []
    for move, fall, em_fall in reversed(changes):
        weights.append(np.vdot(move, gradient) / np.vdot(move, fall))
        gradient, step = gradient - weights[-1] * fall, step - weights[-1] * em_fall
    for (move, fall, _), weight in zip(changes, reversed(weights), strict=True):
        step = step + (weight - np.vdot(fall, step) / np.vdot(move, fall)) * move
    step = step.copy()
    step[-2, is_pinned | ((position[-2] == 0) & (step[-2] < 0))] = 0
    return step


def _line_search(visit: Callable[[np.ndarray], _Point], start: _Point, step: np.ndarray) -> _Point:
    """A point along `step` where the slope has flattened, or where an h reaches 0."""
    h, falling = start.position[-2], step[-2] < 0
    longest = np.min(-h[falling] / step[-2, falling], initial=np.inf)
    slope, best = np.vdot(start.gradient, step), None
    low, high, length = 0.0, np.inf, min(1.0, longest)
    for _ in range(MAX_TRIALS):
        position = start.position + length * step
        position[-2, position[-2] < 1e-12 * h] = 0
        # H may not lose most of itself in any direction: near singular, the slope says little.
        if np.linalg.eigvalsh(position[:-2] - 0.1 * start.position[:-2])[0] <= 0:
            high = length
        else:
            point = visit(position)
            left = np.vdot(point.gradient, step) / slope
            if abs(left) <= 0.8 or (left > 0 and length == longest):
                return point
            low, high, best = (length, high, point) if left > 0 else (low, length, best)
        length = min(4 * length, longest) if high == np.inf else (low + high) / 2
        if best and high < 1.3 * low:
            break
    return best or visit(start.position + start.em_step)


def _unstacked(position: np.ndarray) -> Parameters:
    return Parameters(position[:-2], position[-2].clip(0), position[-1])
