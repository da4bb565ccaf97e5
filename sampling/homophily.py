"""The classic methods beside their oracles under `random_model`, from heterophily to strong homophily.

Each cell is a method's test R², with the oracle's for the same information in brackets.
"""

import argparse
import warnings

import numpy as np
import pandas as pd

import gmrf
from gmrf import synthetic
from gmrf.learning.expected import CASES

GRAPHS = {
    "grid": lambda size: synthetic.grid(round(size**0.5)),
    "map": synthetic.nearest_neighbours,
    "small-world": synthetic.watts_strogatz,
    "power-law": synthetic.barabasi_albert,
}


def row(data: synthetic.Benchmark, methods: list[str]) -> dict[str, object]:
    y = np.where(data.splits["train"], data.y, np.nan)
    cells: dict[str, object] = {"measured": f"{data.homophily:.3f}"}
    excesses = []
    for name, method in gmrf.standard_methods(names=methods).items():
        score = data.score(method.fit(data.graph, data.X, y).predict())
        best = data.oracle_scores[name if name in CASES else "LGC/RP"]
        cells[name] = f"{score:.3f} ({best:.3f})"
        excesses.append(score - best)
    return cells | {"most above its oracle": f"{max(excesses):+.4f}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=10_000)
    parser.add_argument("--graphs", nargs="+", choices=GRAPHS, default=list(GRAPHS))
    parser.add_argument("--homophily", type=float, nargs="+", default=[-0.6, -0.2, 0, 0.15, 0.4, 0.6, 0.8])
    parser.add_argument("--methods", nargs="+", default=list(CASES))
    options = parser.parse_args()
    warnings.filterwarnings("error", "random_model reaches only")  # this study is of that model alone
    for kind in options.graphs:
        graph, rows, refusals = GRAPHS[kind](options.nodes), {}, []
        for wanted in options.homophily:
            try:
                data = synthetic.generate(graph, homophily=wanted)
            except (ValueError, UserWarning) as refusal:
                refusals.append(str(refusal))
            else:
                rows[wanted] = row(data, options.methods)
        print(kind, pd.DataFrame(rows).T.rename_axis("asked").to_string(), *refusals, "", sep="\n", flush=True)


if __name__ == "__main__":
    main()
