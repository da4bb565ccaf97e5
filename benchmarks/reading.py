"""Time `read_graph` on an edge CSV with text ids, beside pandas.read_csv, factorize and a SciPy CSR matrix.

`read_nodes` is timed too, on a long and a wide table of numbers, beside pandas.read_csv with and without its index_col,
as recent versions use several threads only without.

python -m benchmarks.reading [--edges 10000000] [--nodes 1000000] [--repeats 1]
"""

import argparse
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from scipy import sparse

from benchmarks.harness import race, relative_error
from gmrf import GraphWarning, read_graph, read_nodes


def write_edges(path, num_edges, num_nodes):
    rng = np.random.default_rng(0)
    ids = pa.array([f"user{number}" for number in rng.choice(10**8, num_nodes, replace=False)])
    columns = {name: ids.take(rng.integers(0, num_nodes, num_edges)) for name in ("source", "target")}
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))


def with_pandas(path):
    table = pd.read_csv(path, dtype=str, keep_default_na=False)
    codes, nodes = pd.factorize(pd.concat([table["source"], table["target"]]))
    W = sparse.csr_array((np.ones(len(table)), codes.reshape(2, -1)), shape=(len(nodes), len(nodes)))
    return nodes, W + W.T


def with_gmrf(path):
    with warnings.catch_warnings(action="ignore", category=GraphWarning):
        graph = read_graph(path)
    return graph.nodes, graph.adjacency


def check_same_graph(ours, theirs):
    (our_nodes, our_W), (their_nodes, their_W) = ours, theirs
    marks = pd.Series(np.random.default_rng(1).random(len(our_nodes)), our_nodes)
    their_marks = marks[their_nodes].to_numpy()
    their_sums = their_W.sign() @ their_marks - their_W.diagonal().astype(bool) * their_marks
    np.testing.assert_allclose(pd.Series(our_W @ marks.to_numpy(), our_nodes)[their_nodes], their_sums)


def table_error(ours, theirs):
    return relative_error(ours.to_numpy(), theirs.to_numpy())


def race_tables(path):
    for shape in [(200_000, 30), (5_000, 1_000)]:
        table = pd.DataFrame(np.random.default_rng(0).normal(size=shape).round(5))
        table.add_prefix("x").rename_axis("node").to_csv(path)
        peers = {"index_col": lambda: pd.read_csv(path, index_col=0), "bare": lambda: pd.read_csv(path).iloc[:, 1:]}
        for name, peer in peers.items():
            race(
                f"{shape[0]:,} rows of {shape[1]:,} numbers, {name}",
                lambda: read_nodes(path),
                peer,
                table_error,
                repeats=7,
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", type=int, default=10_000_000)
    parser.add_argument("--nodes", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=1)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        race_tables(Path(folder, "nodes.csv"))
        path = Path(folder, "edges.csv")
        write_edges(path, arguments.edges, arguments.nodes)
        print(f"{arguments.edges:,} edges among {arguments.nodes:,} ids, {path.stat().st_size / 1e6:.0f} MB")
        for _ in range(arguments.repeats):
            results, seconds = [], []
            for read in (with_gmrf, with_pandas):
                start = time.perf_counter()
                results.append(read(path))
                seconds.append(time.perf_counter() - start)
            check_same_graph(*results)
            print(f"gmrf {seconds[0]:.2f} s, pandas and SciPy {seconds[1]:.2f} s: {seconds[1] / seconds[0]:.1f}×")


if __name__ == "__main__":
    main()
