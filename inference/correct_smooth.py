"""Test accuracy of `CorrectAndSmooth` over logistic regression, with the train and val nodes labelled."""

import numpy as np
import pandas as pd

import gmrf
from inference.protocol import load, parser


def main() -> None:
    options, rows = parser(__doc__).parse_args(), []
    for name in ("cora", "citeseer", "wisconsin", "minesweeper"):
        (graph, table), X = (load(options.data / name), gmrf.read_features(options.data / name / "features.npz"))
        for _, roles in table.filter(like="split").iloc[:, : options.splits].items():
            model = gmrf.CorrectAndSmooth().fit(graph, X, table["class"].where(roles.isin(["train", "val"])))
            test = (roles == "test") & table["class"].notna()
            stages = {"base": model.base_.predict(), "C&S": model.predict()}
            rows.append({"data": name} | {stage: np.mean((p == table["class"])[test]) for stage, p in stages.items()})
    print(pd.DataFrame(rows).groupby("data", sort=False).mean().round(3))


if __name__ == "__main__":
    main()
