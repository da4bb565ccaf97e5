"""Fit on one set of values and predict another, with none of its labels and with 30% of them.

No published figures for these runs are at hand. Each of ours stands beside that of a fit to the second
set's own labels, and the published figure for such a fit.
"""

from collections.abc import Iterable

import pandas as pd
from sklearn.metrics import r2_score

import gmrf
from inference import published
from inference.protocol import Problem, parser, real_problem, split, synthetic_problems

METHODS = ["LR", "LGC", "SGC", "GCN", "LGC/RP"]


def transfer(pairs: Iterable[tuple[Problem, Problem]], splits: int) -> pd.DataFrame:
    rows = []
    for (source, (graph, X, y)), seed in ((pair, seed) for pair in pairs for seed in range(splits)):
        train, test = split(len(y), seed)
        for name, model in gmrf.standard_methods(names=METHODS).items():
            model.fit(source.graph, source.X, source.y.where(train))
            predictions = {"no labels": model.predict(graph, X), "30% labels": model.predict(graph, X, y.where(train))}
            predictions["refitted"] = model.fit(graph, X, y.where(train)).predict()
            rows.append({"method": name} | {use: r2_score(y[test], p[test]) for use, p in predictions.items()})
    return pd.DataFrame(rows).groupby("method", sort=False).mean()


def main() -> None:
    options = parser(__doc__).parse_args()
    for shift in (0, 2):
        draws = zip(*(synthetic_problems(options.data, shift, sample) for sample in (1, 0)), strict=True)
        table = transfer(draws, options.splits).assign(published=published.SYNTHETIC.loc[10**shift])
        print(f"One synthetic draw to another, h₀ = {10**shift}\n{table.round(2)}\n")
    years = tuple(real_problem(options.data, f"us_counties_{year}", "election") for year in (2012, 2016))
    table = transfer([years], options.splits).assign(published=published.REAL.loc["us_counties_2016", "election"])
    print(f"The counties' election margin, 2012 to 2016\n{table.round(2)}")


if __name__ == "__main__":
    main()
