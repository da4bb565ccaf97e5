"""The cost of starting up: `gmrf predict` on the county data, `gmrf --help`, and a hundred small graphs."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np

import gmrf
from benchmarks.harness import timed
from gmrf.synthetic.graphs import nearest_neighbours


def command(data: Path, folder: Path) -> None:
    table = gmrf.read_nodes(data / "nodes.csv")
    table["election"] = table.election.where(np.random.default_rng(0).random(len(table)) < 0.3)
    gmrf.write_table(table, folder / "nodes.csv")
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(folder / "cache")}

    def python(*arguments: object, repeats: int = 3) -> float:
        line = [sys.executable, *map(str, arguments)]
        return timed(lambda: subprocess.run(line, check=True, capture_output=True, env=environment), repeats)[0]

    predict = "-m", "gmrf", "predict", data / "edges.csv", folder / "nodes.csv", "--target", "election"
    first, second = python(*predict, repeats=1), python(*predict)
    imports = python("-c", "import jax, numba, pandas, sklearn")
    graph, X = gmrf.read_graph(data / "edges.csv", table.index), table.drop(columns="election")
    fit = timed(lambda: gmrf.GraphRegressor().fit(graph, X, table.election).predict(return_std=True), 3)[0]
    print(f"predict: first run {first:.2f} s, later {second:.2f} s; warm fit {fit:.2f} s, imports {imports:.2f} s")
    print(f"a later run takes {second / (fit + 2 * imports):.2f} of the warm fit plus twice the imports")
    print(f"--help: {python('-m', 'gmrf', '--help'):.2f} s")


def many_graphs() -> None:
    events, rng = [], np.random.default_rng(0)
    jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: events.append(event))

    def loop() -> None:
        for size in range(50, 2050, 20):
            graph, y = (nearest_neighbours(size), np.where(rng.random(size) < 0.3, rng.normal(size=size), np.nan))
            gmrf.inference.label_propagation(graph, y, gmrf.learning.fit_correlation(graph, y).alpha)

    seconds = timed(loop)[0]
    compilations = sum(event.endswith("backend_compile_duration") for event in events)
    print(f"learn and propagate on 100 graphs of 50 to 2030 nodes: {seconds:.1f} s, {compilations} compilations")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the reference data sets")
    many_graphs()
    with tempfile.TemporaryDirectory() as folder:
        command(parser.parse_args().data / "us_counties_2016", Path(folder))


if __name__ == "__main__":
    main()
