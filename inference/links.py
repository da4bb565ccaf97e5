"""Link prediction beside the published figures of SEAL (Zhang and Chen, 2018).

    python -m inference.links DATA

Each run hides a tenth of the edges, and scores them against as many non-edges. All methods see the same splits.
Times are the median processor seconds to fit and to score, which leaves out the first run's compilation.
"""

import time

import pandas as pd

import gmrf
from gmrf.tasks import EdgeSplit, split_edges
from gmrf.tasks.links import METHODS
from inference.protocol import load, parser

PUBLISHED_SEAL = {"usair": 96.62, "netscience": 98.85, "polblogs": 94.72}


def trial(split: EdgeSplit, method: str, seed: int) -> dict:
    start = time.process_time()
    auc = gmrf.LinkPredictor(method, seed=seed).fit(split.graph).auc(split.hidden, split.non_edges)
    return {"method": method, "auc": 100 * auc, "seconds": time.process_time() - start}


def main() -> None:
    arguments = parser(__doc__).parse_args()
    for name, published in PUBLISHED_SEAL.items():
        graph, _ = load(arguments.data / "links" / name)
        splits = [split_edges(graph, seed=seed) for seed in range(arguments.splits)]
        trials = pd.DataFrame(trial(split, method, seed) for seed, split in enumerate(splits) for method in METHODS)
        table = trials.groupby("method", sort=False).agg(
            auc=("auc", "mean"), deviation=("auc", "std"), seconds=("seconds", "median")
        )
        print(f"{name}: {arguments.splits} runs; SEAL's published AUC is {published}")
        print(table.round(3).to_string(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
