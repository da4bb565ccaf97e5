"""Parameters θ: each is fixed, or has a prior and moves on the whole real line."""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution, biject_to

FAR = 60.0  # on the real line, where any bounded parameter has reached its bound


def setting(name: str, given: Any, usual: Distribution, closed: bool = True) -> Any:
    """The `usual` prior; or the number or prior that was given, if it keeps within that one's range.

    A number may be 0 at the lower end of the range only if that is `closed`.
    """
    if given is None:
        return usual
    low, high = getattr(usual.support, "lower_bound", -np.inf), getattr(usual.support, "upper_bound", np.inf)
    if isinstance(given, Real) and (low < float(given) < high or (closed and given == low and high < np.inf)):
        return float(given)
    if isinstance(given, Distribution) and not given.shape() and not given.is_discrete:
        first, last = sorted(biject_to(given.support)(np.array([-FAR, FAR])).tolist())
        if low <= first and last <= high:
            return given
    raise ValueError(f"{name} must be a number between {low:g} and {high:g}, or a NumPyro prior within that range.")


class Parameters:
    """A point has one real number for each of `names`, the parameters that have a prior."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.fixed = {name: value for name, value in settings.items() if not isinstance(value, Distribution)}
        self.priors = {name: prior for name, prior in settings.items() if name not in self.fixed}
        self._transforms = {name: biject_to(prior.support) for name, prior in self.priors.items()}
        self.names = list(self.priors)

    def values(self, points: Any) -> dict[str, Any]:
        """By name, for (..., parameters) points."""
        return self.fixed | {name: self._transforms[name](points[..., k]) for k, name in enumerate(self.names)}

    def log_priors(self, points: Any) -> jax.Array:
        """(..., parameters) log densities on the real line."""
        values, parts = self.values(points), []
        for place, (name, prior) in enumerate(self.priors.items()):
            stretch = self._transforms[name].log_abs_det_jacobian(points[..., place], values[name])
            parts.append(prior.log_prob(values[name]) + stretch)
        return jnp.stack(parts, axis=-1) if parts else points

    def starts(self, log_priors: Callable[[np.ndarray], np.ndarray]) -> list[np.ndarray]:
        """The priors' peak, with each std a quarter of it; and, if some are bounded, the same near either bound.

        Args:
            log_priors: ours, compiled for one point.
        """
        # A grid about the prior's mean, where it has one, moves with the units of the outcome.
        centres = np.array([self._transforms[name].inv(_mean(prior)) for name, prior in self.priors.items()])
        grid = np.linspace(-FAR, FAR, 241)[:, None] + np.where(np.isfinite(centres), centres, 0)
        heights = np.array([log_priors(point) for point in grid])
        peak = grid[np.where(np.isfinite(heights), heights, -np.inf).argmax(axis=0), np.arange(len(centres))]
        peak -= [1.5 * name.endswith(".std") for name in self.names]
        is_bounded = np.array([hasattr(prior.support, "upper_bound") for prior in self.priors.values()])
        # Parameters that could swap places, as a field's alphas can, would never part if they started together.
        peak += [-1.0 * (int(name[-1]) - 2) if name[:-1].endswith(".alpha") else 0 for name in self.names]
        return [peak + shift * is_bounded for shift in ((0, 3, -3) if is_bounded.any() else (0,))]


def _mean(prior: Distribution) -> Any:
    try:
        return prior.mean
    except NotImplementedError:
        return np.nan
