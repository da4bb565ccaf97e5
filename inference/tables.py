"""The eight published methods on the 14 real outcomes and on synthetic draws: ours, then (published)."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score

import gmrf
from inference import published
from inference.protocol import Problem, outcomes_in_turn, parser, real_problem, split, synthetic_problems


def scores(problem: Problem, seed: int) -> dict[str, float]:
    """Test R² of each method on one split, and the α that it chose."""
    graph, X, y = problem
    train, test = split(len(y), seed)
    methods = gmrf.standard_methods(names=["LP", "LR", "LGC", "SGC", "GCN", "LGC/RP"])
    fitted = {name: method.fit(graph, X, y.where(train)) for name, method in methods.items()}
    for name in ("LR", "SGC", "GCN"):  # their predictions are at hand, so they need not be trained again
        fitted[f"{name}/RP"] = gmrf.ResidualPropagation(fitted[name].predict(), "cv").fit(graph, None, y.where(train))
    r2 = {name: r2_score(y[test], model.predict()[test]) for name, model in fitted.items()}
    return r2 | {f"{name} α": fitted[name].alpha_ for name in ("LP", "LGC", "LGC/RP")}


def mean_scores(problems: Iterable[Problem], splits: int) -> pd.Series:
    return pd.DataFrame(scores(problem, seed) for problem in problems for seed in range(splits)).mean()


def own_draws(data: Path, shift: int) -> Iterable[Problem]:
    """Three draws from our own sampler, with the supplied graph, H and h."""
    arrays = np.load(data / "synthetic" / f"watts_strogatz_shift{shift}.npz")
    model = gmrf.AttributeModel(gmrf.Graph.from_edges(arrays["edges"]), arrays["H"], arrays["h"])
    for draw in gmrf.sampling.sample(model, num_samples=3):
        yield from outcomes_in_turn(model.graph, draw)


def report(ours: pd.DataFrame, theirs: pd.DataFrame) -> None:
    cells = ours.map("{:.2f}".format)
    cells[ours.columns[ours.columns.str.endswith("α")]] = ours.filter(like="α").map("{:.3f}".format)
    cells[theirs.columns] += theirs.map(" ({:.2f})".format)
    print(cells.to_string())
    print("\nThe least margin over the published figure:", (ours - theirs)[theirs.columns].min().round(3).to_dict())
    gains = {base: round(float((ours[f"{base}/RP"] - ours[base]).min()), 3) for base in ("LR", "LGC", "SGC", "GCN")}
    print("The least gain from residual propagation:", gains, end="\n\n")


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--table", choices=["real", "synthetic", "own"], default="real")
    options = arguments.parse_args()
    theirs = published.REAL if options.table == "real" else published.SYNTHETIC
    problems = {
        "real": lambda position: [real_problem(options.data, *theirs.index[position])],
        "synthetic": lambda shift: synthetic_problems(options.data, shift),
        "own": lambda shift: own_draws(options.data, shift),
    }[options.table]
    report(
        pd.DataFrame([mean_scores(problems(row), options.splits) for row in range(len(theirs))], theirs.index), theirs
    )


if __name__ == "__main__":
    main()
