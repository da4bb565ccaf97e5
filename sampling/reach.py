"""Does a sweep change the homophily as asked, and nothing else?

For each graph, the worst over the seeds and levels: the miss in homophily, the miss in a class's share, and how far
the score of a regression on the features alone moves along one sweep. Then the range that a refusal gives, at seed 0.
"""

import re

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression, LogisticRegression

import gmrf
from gmrf import synthetic
from inference.protocol import load, parser

CLASS_LEVELS = np.arange(10, 95, 5) / 100
NUMBER_LEVELS = (-0.3, 0, 0.3, 0.6, 0.8, 0.9)
SHARES = {"equal": np.full(5, 0.2), "unequal": np.array([0.3, 0.25, 0.2, 0.15, 0.1])}


def regression_score(data: synthetic.Benchmark) -> float:
    model, train = LogisticRegression() if data.num_classes else LinearRegression(), data.splits["train"]
    return data.score(model.fit(data.X[train], data.y[train]).predict(data.X))


def worst(graph: gmrf.Graph, knob: str, levels: np.ndarray, seeds: int, **options: object) -> dict[str, object]:
    rows, refused = [], []
    for seed, level in ((seed, level) for seed in range(seeds) for level in levels):
        try:
            data = synthetic.generate(graph, seed=seed, feature_signal=0.5, **{knob: level}, **options)
        except ValueError:
            refused.append(level)
            continue
        shares = np.bincount(data.y) / len(data.y) - options["class_shares"] if data.num_classes else np.nan
        rows.append([seed, abs(getattr(data, knob) - level), np.max(np.abs(shares)), regression_score(data)])
    table = pd.DataFrame(rows, columns=["seed", "miss", "share miss", "LR"])
    moves = table.groupby("seed").LR.agg(np.ptp).max()
    return {**table[["miss", "share miss"]].max(), "LR moves": moves, "refused": " ".join(map(str, refused))}


def reach(graph: gmrf.Graph, **impossible: object) -> str:
    try:
        synthetic.generate(graph, feature_signal=0.5, **impossible)
    except ValueError as refusal:
        return re.search(r"from (\S+ to \S+)\.", str(refusal))[1]
    return "all"


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=10)
    arguments.add_argument("--nodes", type=int, default=3000)
    options = arguments.parse_args()
    graphs = {
        "cora": load(options.data / "cora")[0],
        "spatial_power_law": synthetic.spatial_power_law(options.nodes),
        "nearest_neighbours": synthetic.nearest_neighbours(options.nodes),
    }
    rows = {}
    for name, graph in graphs.items():
        levels = CLASS_LEVELS[:-1] if name == "cora" else CLASS_LEVELS
        for kind, shares in SHARES.items():
            rows[name, kind] = worst(graph, "class_homophily", levels, options.seeds, class_shares=shares)
        rows[name, "numbers"] = worst(graph, "homophily", np.array(NUMBER_LEVELS), options.seeds)
    print(pd.DataFrame(rows).T.infer_objects().round(3).to_string())

    graphs["grid"] = synthetic.grid(round(options.nodes**0.5))
    graphs |= {build.__name__: build(options.nodes) for build in (synthetic.watts_strogatz, synthetic.barabasi_albert)}
    for name, graph in graphs.items():
        classes, numbers = reach(graph, num_classes=5, class_homophily=1), reach(graph, homophily=-0.9999)
        print(f"{name:<20} five classes {classes}; numbers {numbers}")


if __name__ == "__main__":
    main()
