"""How much of the prediction each fitted process gives."""

import numpy as np
import pandas as pd
from scipy.optimize import nnls
from scipy.special import softmax

from gmrf.estimators.default.likelihood import ProcessFit

SPREAD = 0.15  # of a share about its prior value
LEAST_SHARE = 0.01  # a smaller one is not worth its solve


def blend(fits: dict[str, ProcessFit], errors: pd.DataFrame) -> dict[str, float]:
    """Shares that sum to 1. They start from the evidence, and move as far as the held-out `errors` justify.

    The flexible process takes half of the full one's prior share. Its own evidence is not used: that rewards
    a good account of the noise, which need not make the mean any better.
    """
    evidence = pd.Series({name: fit.evidence for name, fit in fits.items() if name != "flexible"})
    prior = pd.Series(softmax(evidence), evidence.index)
    prior["flexible"] = prior["full"] = prior["full"] / 2

    scaled = errors[prior.index].to_numpy() / np.sqrt((errors**2).mean().min())
    summed = 100 * np.sqrt(len(errors))  # the weight of the row that asks for a sum of 1
    design = np.vstack([scaled, np.eye(len(prior)) / SPREAD, np.full(len(prior), summed)])
    shares = pd.Series(nnls(design, np.r_[np.zeros(len(errors)), prior / SPREAD, summed])[0], prior.index)
    shares = shares[shares > LEAST_SHARE]
    return (shares / shares.sum()).to_dict()
