"""Exact log-likelihoods of `fit_attributes`, beside the authors' fits and the true parameters."""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import numpy as np

import gmrf
from gmrf.learning import fit_attributes, log_likelihood
from inference.protocol import load, standardised


def report(name: str, values: Any, rival: gmrf.AttributeModel) -> None:
    start = time.perf_counter()
    model = fit_attributes(rival.graph, values).model
    seconds = time.perf_counter() - start
    ours, theirs = (log_likelihood(fitted, values, "exact") for fitted in (model, rival))
    print(f"{name:<36}{ours:12.2f}{theirs:12.2f}{ours - theirs:+9.2f}{seconds:9.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the reference data sets")
    data = parser.parse_args().data
    print(f"{'':<36}{'ours':>12}{'theirs':>12}{'gain':>9}{'seconds':>9}")
    for path in sorted(data.glob("*/authors_fit.json")):
        theirs, (graph, table) = json.loads(path.read_text()), load(path.parent)
        if "induced subgraph" in theirs["fitted_on"]:
            kept = table.election.notna().to_numpy()
            graph, table = (gmrf.Graph.from_adjacency(graph.adjacency[kept][:, kept], graph.nodes[kept]), table[kept])
        rival = gmrf.AttributeModel(graph, theirs["H"], theirs["h"])
        report(path.parent.name, standardised(table[theirs["attributes"]]), rival)
    for path in sorted(data.glob("synthetic/*.npz")):
        arrays = np.load(path)
        truth = gmrf.AttributeModel(gmrf.Graph.from_edges(arrays["edges"]), arrays["H"], arrays["h"])
        report(f"{path.stem}, one draw", arrays["samples"][0], truth)
        report(f"{path.stem}, ten draws", arrays["samples"], truth)


if __name__ == "__main__":
    main()
