"""The law of an outcome y given its predictor η.

Every method works cell by cell. `sizes` are the rows' exposures, trials or relative errors, and `precision` is that of
the noise. A count of 0 with a size of 0 says nothing about η, and stands for a row with no outcome.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.nn import sigmoid
from scipy.special import betainc, betaln, expit, gammaln, logit, pdtr, xlogy

HIGHEST = 200.0  # of a log rate, so that a wild step gives a poor likelihood and no overflow
LARGEST_DRAW = 9e18  # NumPy's limit, which a prior's far tail can pass


class Family:
    """Attributes:
    size: the keyword of `fit` that gives the sizes.
    """

    size: str
    has_noise = False

    def log_kernel(self, y: Any, sizes: Any, eta: Any, precision: Any) -> np.ndarray:
        """The part of the log density that depends on η."""
        raise NotImplementedError

    def log_constant(self, y: Any, sizes: Any, precision: Any) -> np.ndarray:
        """The rest."""
        raise NotImplementedError

    def moments(self, sizes: Any, eta: Any, precision: Any) -> tuple[np.ndarray, np.ndarray]:
        """The outcome's mean and variance."""
        raise NotImplementedError

    def in_numpyro(self, sizes: Any, eta: Any, precision: Any) -> tuple[Any, dist.Distribution]:
        """The rate, and the outcome's law."""
        raise NotImplementedError

    def log_density(self, y: Any, sizes: Any, eta: Any, precision: Any) -> np.ndarray:
        return self.log_kernel(y, sizes, eta, precision) + self.log_constant(y, sizes, precision)


class Normal(Family):
    size, has_noise = "noise_std", True

    def log_kernel(self, y: Any, sizes: Any, eta: Any, precision: Any) -> np.ndarray:
        return -precision * ((y - eta) / sizes) ** 2 / 2

    def log_constant(self, y: Any, sizes: Any, precision: Any) -> np.ndarray:
        return np.log(precision / (2 * np.pi * sizes**2)) / 2

    def moments(self, sizes: Any, eta: Any, precision: Any) -> tuple[np.ndarray, np.ndarray]:
        return eta, sizes**2 / precision

    def in_numpyro(self, sizes: Any, eta: Any, precision: Any) -> tuple[Any, dist.Distribution]:
        return eta, dist.Normal(eta, sizes / jnp.sqrt(precision))


class Counts(Family):
    """The mean is size · rate. The log density is concave in η, so the latent values have one mode."""

    size = "exposure"

    def rate(self, eta: Any) -> np.ndarray:
        return np.exp(np.minimum(eta, HIGHEST))

    def link(self, rate: Any) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(rate, 0))

    def derivatives(self, y: Any, sizes: Any, eta: Any, precision: Any) -> np.ndarray:
        """In η: the log density's slope; its weight, which is minus its curvature; and the weight's slope."""
        raise NotImplementedError

    def cdf(self, count: Any, sizes: Any, eta: Any, precision: Any) -> np.ndarray:
        """At a whole `count` of 0 or more."""
        raise NotImplementedError

    def draw(self, rng: np.random.Generator, sizes: Any, eta: Any, precision: Any) -> np.ndarray:
        raise NotImplementedError


class Poisson(Counts):
    def log_kernel(self, y: Any, sizes: Any, eta: Any, precision: Any) -> np.ndarray:
        return y * eta - sizes * self.rate(eta)

    def log_constant(self, y: Any, sizes: Any, precision: Any) -> np.ndarray:
        return xlogy(y, sizes) - gammaln(y + 1)

    def derivatives(self, y: Any, sizes: Any, eta: Any, precision: Any) -> np.ndarray:
        mean = sizes * self.rate(eta)
        return np.array([y - mean, mean, mean])

    def moments(self, sizes: Any, eta: Any, precision: Any) -> tuple[np.ndarray, np.ndarray]:
        return (mean := sizes * self.rate(eta)), mean

    def cdf(self, count: Any, sizes: Any, eta: Any, precision: Any) -> np.ndarray:
        return pdtr(count, sizes * self.rate(eta))

    def draw(self, rng: np.random.Generator, sizes: Any, eta: Any, precision: Any) -> np.ndarray:
        return rng.poisson(np.minimum(sizes * self.rate(eta), LARGEST_DRAW))

    def in_numpyro(self, sizes: Any, eta: Any, precision: Any) -> tuple[Any, dist.Distribution]:
        return (rate := jnp.exp(eta)), dist.Poisson(sizes * rate)


class NegativeBinomial(Counts):
    """Poisson, with each row's rate multiplied by gamma noise of mean 1 and variance 1 / precision."""

    has_noise = True

    def log_kernel(self, y: Any, sizes: Any, eta: Any, precision: Any) -> np.ndarray:
        return y * eta - (y + precision) * np.log1p(sizes / precision * self.rate(eta))

    def log_constant(self, y: Any, sizes: Any, precision: Any) -> np.ndarray:
        return xlogy(y, sizes / precision) - betaln(y + 1, precision) - np.log(y + precision)

    def derivatives(self, y: Any, sizes: Any, eta: Any, precision: Any) -> np.ndarray:
        mean = sizes * self.rate(eta)
        return _logistic_derivatives(y, precision, mean / (mean + precision), precision / (mean + precision))

    def moments(self, sizes: Any, eta: Any, precision: Any) -> tuple[np.ndarray, np.ndarray]:
        return (mean := sizes * self.rate(eta)), mean + mean**2 / precision

    def cdf(self, count: Any, sizes: Any, eta: Any, precision: Any) -> np.ndarray:
        return betainc(precision, count + 1, precision / (precision + sizes * self.rate(eta)))

    def draw(self, rng: np.random.Generator, sizes: Any, eta: Any, precision: Any) -> np.ndarray:
        return rng.poisson(np.minimum(rng.gamma(precision, sizes * self.rate(eta) / precision), LARGEST_DRAW))

    def in_numpyro(self, sizes: Any, eta: Any, precision: Any) -> tuple[Any, dist.Distribution]:
        return (rate := jnp.exp(eta)), dist.NegativeBinomial2(sizes * rate, precision)


class Binomial(Counts):
    size = "trials"

    def rate(self, eta: Any) -> np.ndarray:
        return expit(eta)

    def link(self, rate: Any) -> np.ndarray:
        return logit(np.clip(rate, 0, 1))

    def log_kernel(self, y: Any, sizes: Any, eta: Any, precision: Any) -> np.ndarray:
        return y * eta - sizes * (np.maximum(eta, 0) + np.log1p(np.exp(-np.abs(eta))))

    def log_constant(self, y: Any, sizes: Any, precision: Any) -> np.ndarray:
        return -betaln(y + 1, sizes - y + 1) - np.log1p(sizes)

    def derivatives(self, y: Any, sizes: Any, eta: Any, precision: Any) -> np.ndarray:
        return _logistic_derivatives(y, sizes - y, expit(eta), expit(-eta))

    def moments(self, sizes: Any, eta: Any, precision: Any) -> tuple[np.ndarray, np.ndarray]:
        return (mean := sizes * expit(eta)), mean * expit(-eta)

    def cdf(self, count: Any, sizes: Any, eta: Any, precision: Any) -> np.ndarray:
        return np.where(count >= sizes, 1, betainc(np.maximum(sizes - count, 1), count + 1, expit(-eta)))

    def draw(self, rng: np.random.Generator, sizes: Any, eta: Any, precision: Any) -> np.ndarray:
        return rng.binomial(sizes.astype(np.int64), expit(eta))

    def in_numpyro(self, sizes: Any, eta: Any, precision: Any) -> tuple[Any, dist.Distribution]:
        return sigmoid(eta), dist.BinomialLogits(eta, sizes)


def _logistic_derivatives(successes: Any, failures: Any, chance: Any, rest: Any) -> np.ndarray:
    weight = (successes + failures) * chance * rest
    return np.array([successes * rest - failures * chance, weight, weight * (rest - chance)])


FAMILIES = {"normal": Normal(), "poisson": Poisson(), "binomial": Binomial(), "negative_binomial": NegativeBinomial()}
