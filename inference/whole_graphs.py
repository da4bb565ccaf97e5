"""Graph classification by plain cross-validation: nothing is chosen on the test fold.

    python -m inference.whole_graphs DATA

`--splits` is the number of stratified folds. The published GIN figures (Xu et al., 2019) take the best epoch on
the test folds, so they are optimistic beside these.
"""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold

import gmrf
from inference.protocol import load, parser

PUBLISHED = {"mutag": {"wl": 0.904, "gin": 0.894}, "proteins": {"wl": 0.750, "gin": 0.762}}


def load_graphs(folder: Path) -> tuple[pd.Series, pd.Series, pd.Series]:
    """The graphs, the categorical labels of their nodes, and their classes."""
    union, table = load(folder)
    members = pd.Series(table.groupby("graph").indices)
    graphs = members.map(lambda rows: gmrf.Graph.from_adjacency(union.adjacency[rows][:, rows]))
    classes = pd.read_csv(folder / "graphs.csv", index_col="graph")["class"]
    return graphs, members.map(table.label.to_numpy().take), classes[members.index]


def main() -> None:
    arguments = parser(__doc__).parse_args()
    for name, published in PUBLISHED.items():
        graphs, labels, y = load_graphs(arguments.data / "graphs" / name)
        for method in ("auto", "gin"):
            start, accuracies = time.process_time(), []
            for train, test in StratifiedKFold(arguments.splits, shuffle=True, random_state=0).split(y, y):
                model = gmrf.WholeGraphClassifier(method).fit(graphs[train], labels[train], y[train])
                accuracies.append(np.mean(model.predict(graphs[test], labels[test]) == y[test]))
            seconds = (time.process_time() - start) / len(accuracies)
            print(
                f"{name}, {method} ({model.method_}): {np.mean(accuracies):.3f} ± {np.std(accuracies):.3f} "
                f"(published {published[model.method_]}), {seconds:.1f} s a fold",
                flush=True,
            )


if __name__ == "__main__":
    main()
