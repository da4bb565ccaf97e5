"""`GraphRegressor()` on the large public benchmarks: a satellite image, house prices and a web graph."""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import norm

import gmrf

# The folder, the outcome, the column that splits it, and the features.
CASES = [
    ("heaton_satellite", "temp", "split", lambda table: table[["lon", "lat"]]),
    ("california_housing", "log_value", "split", lambda table: table.drop(columns=["log_value", "split"])),
    *(("wiki_crocodile", "log_traffic", f"split_hide{share}", lambda _: None) for share in (20, 60, 95)),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data, rows = parser.parse_args().data, {}
    for name, outcome, split, features in CASES:
        table = gmrf.read_nodes(data / name / "nodes.csv")
        graph, y, is_test = (
            gmrf.read_graph(data / name / "edges.csv", table.index),
            table[outcome],
            table[split] == "test",
        )
        start = time.perf_counter()
        fitted = gmrf.GraphRegressor().fit(graph, features(table), y.where(table[split] == "train"))
        seconds, (mean, std) = time.perf_counter() - start, fitted.predict(return_std=True)
        z = ((y - mean) / std)[is_test]
        rows[name, split] = {
            "RMSE": np.sqrt(np.mean((y - mean)[is_test] ** 2)),
            "CRPS": np.mean(std[is_test] * (z * (2 * norm.cdf(z) - 1) + 2 * norm.pdf(z) - np.pi**-0.5)),
            "95% cover": y.between(*fitted.predict_interval(level=0.95))[is_test].mean(),
            "seconds": seconds,
        }
    print(pd.DataFrame(rows).T.round(3))


if __name__ == "__main__":
    main()
