"""How close the stochastic `fit_correlation` comes to the exact one, and how often its intervals cover.

Each cell is a graph of about 5000 nodes, a share of labels and a planted α. The cells of one graph and share
have the same labelled nodes, so that the exact route's work is shared.
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd
from scipy.sparse import eye_array

import gmrf
from gmrf.graph.operators import normalized_adjacency
from gmrf.latent.curve.exact import exact_terms
from gmrf.latent.curve.terms import Terms
from gmrf.learning.profile import Profile
from gmrf.linalg.cholesky import cholesky
from gmrf.synthetic.graphs import barabasi_albert, grid, nearest_neighbours

ALPHAS, SHARES = (-0.95, -0.9, -0.5, 0, 0.5, 0.9, 0.99, 0.999), (0.005, 0.02, 0.3, 1)


def trials(graph: gmrf.Graph, share: float, repeats: int, rng: np.random.Generator) -> list[dict]:
    adjacency, size = normalized_adjacency(graph), graph.num_nodes
    observed = rng.permutation(size) < share * size
    factors = (cholesky(eye_array(size) - alpha * adjacency.to_scipy()) for alpha in ALPHAS)
    draws = np.hstack([factor.correlate(rng.normal(size=(size, repeats))) for factor in factors])
    terms, rows = exact_terms(adjacency, observed, draws * observed[:, None]), []
    for seed, (alpha, draw) in enumerate(zip(np.repeat(ALPHAS, repeats), draws.T, strict=True)):
        exact = Profile(Terms(terms.log_det, terms.quadratic[[seed]]).profile(observed.sum()))
        fit = gmrf.learning.fit_correlation(graph, np.where(observed, draw, np.nan), "stochastic", seed=seed)
        (low, high), (exact_low, exact_high) = fit.alpha_interval, exact.interval(0.95)
        rows.append(
            {
                "alpha": alpha,
                "shortfall": float(exact.fall(np.arctanh(fit.alpha))),
                "covers": low <= alpha <= high,
                "exact covers": exact_low <= alpha <= exact_high,
                "end shift": max(abs(low - exact_low), abs(high - exact_high)) / (exact_high - exact_low),
            }
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats, rng = parser.parse_args().repeats, np.random.default_rng(0)
    graphs = {"grid": grid(71), "nearest-neighbour": nearest_neighbours(5000), "power-law": barabasi_albert(5000)}
    results = pd.DataFrame(
        {"graph": name, "share": share, **row}
        for name, share in product(graphs, SHARES)
        for row in trials(graphs[name], share, repeats, rng)
    )
    print("The largest shortfall of the exact log-likelihood from its maximum:")
    print(results.pivot_table("shortfall", ["graph", "share"], "alpha", "max").round(3).to_string())
    covers = results[["covers", "exact covers"]].mean()
    print(f"\nOf {len(results)} 95% intervals, {covers.iloc[0]:.1%} cover; exact route: {covers.iloc[1]:.1%}.")
    print("The larger shift of an interval's ends from the exact route's, as a share of its width:")
    print(results["end shift"].quantile([0.5, 0.95, 0.99, 1]).round(3).to_string())


if __name__ == "__main__":
    main()
