"""LGC's coefficients for the counties' election margin, beside the published ones."""

import pandas as pd

import gmrf
from inference import published
from inference.protocol import parser, real_problem, split


def main() -> None:
    options = parser(__doc__).parse_args()
    for year, theirs in published.ELECTION.iterrows():
        graph, X, y = real_problem(options.data, f"us_counties_{year}", "election")
        labels = (y.where(split(len(y), seed)[0]) for seed in range(options.splits))
        ours = pd.DataFrame(
            [gmrf.LinearGraphConvolution().fit(graph, X, known).coef_ for known in labels], columns=X.columns
        )
        table = pd.DataFrame({"ours": ours.mean(), "spread over splits": ours.std(), "published": theirs})
        large = table[table[["ours", "published"]].abs().max(axis=1) > 0.2]
        print(f"{year}\n{table.round(2)}")
        print(f"{(large.ours * large.published > 0).sum()} of {len(large)} coefficients over 0.2 agree in sign.\n")


if __name__ == "__main__":
    main()
