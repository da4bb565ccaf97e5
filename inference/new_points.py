"""`predict_new` at points that the fit never saw, beside a new fit on the graph of all the points."""

import argparse
from pathlib import Path

import pandas as pd
from sklearn.metrics import r2_score

import gmrf
from gmrf.graph.points import longitude_and_latitude

CASES = {"california_housing": "log_value", "heaton_satellite": "temp"}
NUM_FITTED, NUM_NEW, NUM_SAMPLES = 400, 1600, 3


def scores(table: pd.DataFrame, outcome: str) -> dict[str, float]:
    old, new, place = table[:NUM_FITTED], table[NUM_FITTED:], longitude_and_latitude(table)
    features = table.columns.difference([*place, outcome, "split", "row", "col"])
    found = (
        gmrf.GraphRegressor().fit(gmrf.Graph.from_coordinates(old[place]), old[features], old[outcome]).predict_new(new)
    )
    refit = gmrf.GraphRegressor().fit(gmrf.Graph.from_coordinates(table[place]), table[features], old[outcome])
    return {
        "R²": r2_score(new[outcome], found.prediction),
        "inside 90% intervals": new[outcome].between(found.lower, found.upper).mean(),
        "R² of a new fit": r2_score(new[outcome], refit.predict()[new.index]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data, rows = parser.parse_args().data, {}
    for name, outcome in CASES.items():
        table = gmrf.read_nodes(data / name / "nodes.csv").dropna(subset=outcome)
        samples = (table.sample(NUM_FITTED + NUM_NEW, random_state=seed) for seed in range(NUM_SAMPLES))
        rows[name] = pd.DataFrame([scores(sample, outcome) for sample in samples]).mean()
    print(pd.DataFrame(rows).T.round(3))


if __name__ == "__main__":
    main()
