"""Does look-alike data behave like the real thing?

For each outcome and each of the four classic methods: the test R² on the real table, on a look-alike from the
model fitted to it, and the R² that the model expects of the best prediction.
"""

import numpy as np
import pandas as pd

import gmrf
from gmrf.learning.expected import CASES
from inference.protocol import load, parser, standardised


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--name", default="london_2016", help="the data set")
    arguments.add_argument("--outcomes", nargs="+", help="by default, every column")
    options = arguments.parse_args()
    graph, table = load(options.data / options.name)
    real = standardised(table)
    fit = gmrf.learning.fit_attributes(graph, real)
    drawn = gmrf.synthetic.lookalike(fit.model, real)

    def scores(table: pd.DataFrame, outcome: str) -> pd.Series:
        X, methods = table.drop(columns=outcome), gmrf.standard_methods(names=CASES)
        return gmrf.compare(graph, X, table[outcome], methods, num_splits=options.splits)["mean"]

    rows = {}
    for outcome in options.outcomes or real.columns:
        rows[outcome, "real"], rows[outcome, "look-alike"] = scores(real, outcome), scores(drawn, outcome)
        rows[outcome, "expected"] = pd.Series(fit.expected_r2(outcome))
    results = pd.DataFrame(rows).T
    print(results.to_string(float_format="{:.2f}".format))
    for kind in ("look-alike", "expected"):
        gap = np.abs(results.xs(kind, level=1) - results.xs("real", level=1)).mean(axis=None)
        print(f"Mean distance of {kind} from real: {gap:.3f}")


if __name__ == "__main__":
    main()
