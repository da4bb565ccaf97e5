"""The table of Jia and Benson (KDD 2020): networks alone, with fixed propagation, and trained with α.

    python -m inference.kdd DATA

Each run labels 60% of the nodes and tests on 20%. The networks stop early on a part of those labels, so the
paper's validation nodes go unused. Scores are R², or for the Ising fields the accuracy of the sign.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score

import gmrf
from gmrf.networks import MLP, GraphSAGE
from gmrf.synthetic.ising import ising_grid
from inference import published
from inference.protocol import Problem, kdd_problem, parser, split

FIXED_ALPHA = 0.999  # the paper fixes α = 1, where the precision is singular
ALLOWED_SHORTFALL = 0.03


def methods(seed: int) -> dict:
    estimators = {"LP": gmrf.LabelPropagation(FIXED_ALPHA)}
    for name, network in {"MLP": MLP(seed=seed), "GNN": GraphSAGE(seed=seed)}.items():
        estimators[name] = network
        estimators[f"LP-{name}"] = gmrf.ResidualPropagation(network, FIXED_ALPHA, residuals="training")
        estimators[f"C-{name}"] = gmrf.ResidualPropagation(network, joint=True)
    return estimators


def ising_problem(sign: str, seed: int) -> Problem:
    graph, X, spins = ising_grid(coupling=0.35 if sign == "+" else -0.35, seed=seed)
    return Problem(graph, pd.DataFrame(X), pd.Series(spins))


def row(data: Path, name: str, outcome: str, splits: int) -> tuple[pd.Series, pd.Series]:
    """The mean score of each method, and the mean learned α of those that learn it."""
    fixed = None if name == "ising" else kdd_problem(data, name, outcome)
    scores, alphas = [], []
    for seed in range(splits):
        graph, X, y = fixed or ising_problem(outcome, seed)
        train, test = split(len(y), seed, train=0.6, test=0.2)
        fits = {label: method.fit(graph, X, y.where(train)) for label, method in methods(seed).items()}
        score = r2_score if fixed else lambda spins, predicted: np.mean(spins == np.sign(predicted))
        scores.append({label: score(y[test], fit.predict()[test]) for label, fit in fits.items()})
        alphas.append({label: fits[label].alpha_ for label in ("C-MLP", "C-GNN")})
    return pd.DataFrame(scores).mean(), pd.json_normalize(alphas, sep=" ").mean()


def main() -> None:
    arguments = parser(__doc__).parse_args()
    rows = {}
    for key in published.KDD.index:
        rows[key], alphas = row(arguments.data, *key, arguments.splits)
        print(*key, "learned α:", alphas.round(3).to_dict(), flush=True)
    scores = pd.DataFrame(rows).T
    gains = scores - published.KDD
    print(f"\nMean of {arguments.splits} runs\n{scores.round(3).to_string()}")
    print(f"\nLess the published score\n{gains.round(3).to_string()}")
    short = (gains < -ALLOWED_SHORTFALL).sum(axis=None)
    print(f"\n{short} of {gains.size} scores are more than {ALLOWED_SHORTFALL} below the published one.")


if __name__ == "__main__":
    main()
