"""Does look-alike data behave like the real thing?

For each column as the outcome, and each of the four classic methods: the test R² on the real table and on look-alikes.
"""

import numpy as np
import pandas as pd

import gmrf
from gmrf.learning.expected import CASES
from inference.protocol import load, parser, standardised

TABLES = ["london_2016", "us_counties_2016", "county_adjacency_2016", "cdc_climate_2008"]


def scores(graph: gmrf.Graph, table: pd.DataFrame, splits: int) -> pd.DataFrame:
    table, methods = standardised(table), gmrf.standard_methods(names=CASES)
    results = {y: gmrf.compare(graph, table.drop(columns=y), table[y], methods, num_splits=splits) for y in table}
    return pd.DataFrame({y: result["mean"] for y, result in results.items()}).T


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--names", nargs="+", default=TABLES, help="the data sets")
    arguments.add_argument("--seeds", type=int, default=3, help="the number of look-alikes of each")
    options = arguments.parse_args()
    for name in options.names:
        graph, table = load(options.data / name)
        drawn = [gmrf.synthetic.lookalike(graph, table, seed) for seed in range(options.seeds)]
        real, *alike = (scores(graph, each, options.splits) for each in [table, *drawn])
        both = pd.concat({"real": real, "first look-alike": alike[0]}, axis=1)
        distances = [np.abs(each - real).mean(axis=None) for each in alike]
        outside = sum(((each < table.min()) | (each > table.max())).sum(axis=None) for each in drawn)
        print(name, both.to_string(float_format="{:.2f}".format), sep="\n")
        print("Mean distance from real:", *(f"{distance:.3f}" for distance in distances))
        print(f"Values outside their column's range: {np.sum(outside)}\n", flush=True)


if __name__ == "__main__":
    main()
