"""Graphs of polygons and of points, beside libpysal: python -m benchmarks.maps"""

import argparse
import time
import warnings

import geopandas
import numpy as np
import shapely
from libpysal import graph, weights

import gmrf


def cpu_seconds(job, repeats):
    """The least of some runs, and the result."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        result = job()
        seconds.append(time.process_time() - start)
    return min(seconds), result


def race(name, ours, peers, repeats):
    seconds, found = cpu_seconds(ours, repeats)
    print(f"{name}: gmrf {seconds:.3f} s")
    for peer, job in peers.items():
        theirs, expected = cpu_seconds(job, repeats)
        differences = ((expected.sparse + expected.sparse.T > 0) != (found.adjacency > 0)).nnz // 2
        print(f"  {peer:<22} {theirs:7.3f} s  {theirs / seconds:5.1f}×  {differences} edges differ", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")

    places = np.random.default_rng(0).uniform(0, 1e5, (arguments.nodes, 2))
    points = geopandas.GeoSeries.from_xy(*places.T, crs=32617)
    cells = geopandas.GeoSeries(shapely.voronoi_polygons(shapely.multipoints(places)).geoms, crs=32617).to_frame(
        "geometry"
    )
    for name, older in {"queen": weights.Queen, "rook": weights.Rook}.items():
        peers = {
            "Graph": lambda name=name: graph.Graph.build_contiguity(cells, name == "rook"),
            "Graph, strict": lambda name=name: graph.Graph.build_contiguity(cells, name == "rook", strict=True),
            "W": lambda older=older: older.from_dataframe(cells, use_index=False),
        }
        race(name, lambda name=name: gmrf.Graph.from_geometries(cells, name), peers, arguments.repeats)
    peers = {
        "Graph": lambda: graph.Graph.build_knn(points, 8),
        "W": lambda: weights.KNN.from_dataframe(points.to_frame("geometry"), k=8),
    }
    race("points", lambda: gmrf.Graph.from_geometries(points), peers, arguments.repeats)


if __name__ == "__main__":
    main()
