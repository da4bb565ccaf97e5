"""Is the Bayes oracle for classes calibrated, and does any method beat it?

Five classes; our standard methods and, if it is installed, PyTorch Geometric's, which also select on the validation
split. A gap is the oracle's test accuracy less the method's.
"""

import time
from collections.abc import Iterator
from importlib.util import find_spec

import numpy as np
import pandas as pd

import gmrf
from gmrf import synthetic
from inference.protocol import load, parser

EPOCHS = 200


def our_predictions(data: synthetic.Benchmark) -> Iterator[tuple[str, np.ndarray]]:
    y = np.where(data.splits["train"], data.y, None)
    for name, method in gmrf.standard_methods("classification").items():
        yield name, method.fit(data.graph, data.X, y).predict()


def pyg_predictions(benchmark: synthetic.Benchmark) -> Iterator[tuple[str, np.ndarray]]:
    import torch
    from torch_geometric.nn import models

    torch.manual_seed(0)
    torch.set_num_threads(1)
    data = benchmark.to_pyg()
    labels, beliefs = data.y[data.train_mask], {}
    for network in (models.GCN, models.GraphSAGE, models.GAT):
        model = network(data.num_features, 32, 2, data.num_classes)
        optimiser, best = torch.optim.Adam(model.parameters(), 0.02, weight_decay=5e-4), -1.0
        for _ in range(EPOCHS):
            logits = model(data.x, data.edge_index)
            if (accuracy := (logits.argmax(1) == data.y)[data.val_mask].float().mean()) > best:
                best, beliefs[network.__name__] = accuracy, logits.detach().softmax(1)
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(logits[data.train_mask], labels).backward()
            optimiser.step()
    post, known = models.CorrectAndSmooth(50, 0.8, 50, 0.8), (labels, data.train_mask, data.edge_index)
    beliefs["GraphSAGE/C&S"] = post.smooth(post.correct(beliefs["GraphSAGE"], *known), *known)
    beliefs["LP"] = models.LabelPropagation(50, 0.9)(data.y, data.edge_index, data.train_mask)
    return ((f"PyG {name}", belief.argmax(1).numpy()) for name, belief in beliefs.items())


def calibration(chances: np.ndarray, hits: np.ndarray) -> pd.DataFrame:
    """By tenths of probability: the mean that was claimed, and how often the class was right."""
    table = pd.DataFrame({"claimed": chances, "seen": hits}).groupby(np.minimum(chances // 0.1, 9))
    return table.mean().assign(count=table.size())


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--graph", default="spatial_power_law", help="a random graph's function, or a data set")
    arguments.add_argument("--levels", type=float, nargs="+", default=[0.1, 0.3, 0.5, 0.7, 0.9])
    arguments.add_argument("--seeds", type=int, default=5)
    options = arguments.parse_args()
    build = getattr(synthetic, options.graph, None)
    graph = build(3000) if build else load(options.data / options.graph)[0]
    rows, pooled = {}, []
    for level in options.levels:
        runs, pairs = [], []
        for seed in range(options.seeds):
            data = synthetic.generate(graph, num_classes=5, class_homophily=level, seed=seed)
            start, best, hidden = time.process_time(), data.bayes_oracle(), ~data.splits["train"]
            run = {"CPU s": time.process_time() - start, "oracle": data.score(best.prediction)}
            run["expected"] = best.probabilities[data.splits["test"]].max(axis=1).mean()
            predictions = [*our_predictions(data), *(pyg_predictions(data) if find_spec("torch_geometric") else [])]
            gaps = {name: run["oracle"] - data.score(prediction) for name, prediction in predictions}
            runs.append(run | gaps | {"least gap of any run": min(gaps.values())})
            pairs.append([best.probabilities[hidden].ravel(), np.eye(5)[data.y[hidden]].ravel()])
        table, tenths = pd.DataFrame(runs), calibration(*np.hstack(pairs))
        error = np.average(abs(tenths.claimed - tenths.seen), weights=tenths["count"])
        rows[level] = {**table.mean(), "least gap of any run": table.iloc[:, -1].min(), "calibration error": error}
        pooled += pairs
    print(pd.DataFrame(rows).round(3).to_string(), calibration(*np.hstack(pooled)).round(3).to_string(), sep="\n\n")


if __name__ == "__main__":
    main()
