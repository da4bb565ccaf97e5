"""The CPU time and the peak memory of a benchmark with five classes, its graph included, as it grows.

A small one is drawn first, so that imports and the first compilations count against neither size.
"""

import argparse
import time

from benchmarks.harness import peak_gib
from gmrf import synthetic


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--graph", default="spatial_power_law", help="a function of gmrf.synthetic")
    parser.add_argument("--class-homophily", type=float, default=0.8)
    options = parser.parse_args()
    for size in [20_000, *options.nodes]:
        start = time.process_time()
        graph = getattr(synthetic, options.graph)(size)
        built = time.process_time()
        data = synthetic.generate(graph, num_classes=5, class_homophily=options.class_homophily)
        print(
            f"{size:>10,} nodes  graph {built - start:5.1f} s  in all {time.process_time() - start:5.1f} s  "
            f"peak {peak_gib():.2f} GiB  class homophily {data.class_homophily:.3f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
