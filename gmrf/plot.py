"""Pictures. Each function draws on the Matplotlib axes that it is given, or on new ones, and returns them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from scipy.sparse.csgraph import dijkstra
from scipy.special import chdtri, ndtri

from gmrf.atomic import atomic_write
from gmrf.estimators.data import holds_classes
from gmrf.graph import Graph
from gmrf.graph.points import longitude_and_latitude
from gmrf.inference import lgc_response, sgc_response
from gmrf.learning import CorrelationFit
from gmrf.synthetic import generate

# Okabe and Ito's palette, which colour-blind readers can tell apart, as they can the two colour maps.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#000000")
VALUE_MAP, UNCERTAINTY_MAP, GREY = "viridis", "cividis", "#999999"
MAX_DRAWN_EDGES = 30_000
LINE_COLOURS = COLOURS[:6] + COLOURS[7:]  # a yellow line is lost on white
LINE_STYLES = ("-", "--", ":", "-.")


def values(
    graph: Graph, y: Any, positions: Any = None, ax: Axes | None = None, *, title: Any = None, **style: Any
) -> Axes:
    """Numbers or classes on a graph or a map. Unknown ones are grey.

    Args:
        positions: (nodes, 2) coordinates, or a GeoSeries of shapes. By default, `layout(graph)`.
        style: `cmap`, `vmin`, `vmax`, and `colorbar=False` to leave out the key.
    """
    ax, y, has_key = _axes(ax), graph.align(y, "y"), style.pop("colorbar", True)
    title, classes = getattr(y, "name", None) if title is None else title, None
    if holds_classes(y):
        codes, classes = pd.factorize(pd.Series(y), sort=True)
        y, count = np.where(codes < 0, np.nan, codes), len(classes)
        colours = ListedColormap(COLOURS[:count]) if count <= len(COLOURS) else VALUE_MAP
        style = {"cmap": colours, "vmin": -0.5, "vmax": count - 0.5} | style
    style["cmap"] = plt.get_cmap(style.get("cmap", VALUE_MAP)).with_extremes(bad="#dddddd")
    drawn = _draw(ax, graph, np.asarray(y, float), positions, style)
    if has_key:
        key = ax.figure.colorbar(drawn, ax=ax, shrink=0.7)
        if classes is not None and len(classes) <= 20:
            key.set_ticks(range(len(classes)), labels=list(map(_text, classes)))
    ax.set_title(_text("" if title is None else title))
    ax.set_axis_off()
    return ax


def uncertainty(graph: Graph, std: Any, positions: Any = None, ax: Axes | None = None, **style: Any) -> Axes:
    """Standard deviations on a graph or a map, from zero up. The arguments are those of `values`."""
    return values(
        graph, std, positions, ax, **{"title": "standard deviation", "cmap": UNCERTAINTY_MAP, "vmin": 0} | style
    )


def draws(
    graph: Graph, levels: Sequence[float] = (-0.3, 0, 0.3, 0.6), positions: Any = None, axes: Any = None, seed: int = 0
) -> Any:
    """An outcome at each level of homophily, which is its correlation across edges. One of `axes` for each."""
    positions = layout(graph) if positions is None else positions
    axes = panels(len(levels)) if axes is None else axes
    for level, ax in zip(levels, axes, strict=True):
        y = generate(graph, 0, level, seed=seed).y
        low, high = np.quantile(y, [0.03, 0.97])  # or a few extremes would wash out the pattern
        values(graph, y, positions, ax, title=f"homophily {level:g}", vmin=low, vmax=high, colorbar=False)
    return axes


def likelihood(fit: CorrelationFit, ax: Axes | None = None, label: str | None = None) -> Axes:
    """The profile log-likelihood over α, less its peak. Values above the dotted line form the 95% interval."""
    ax, t = _axes(ax), np.linspace(-5, 5, 2001)
    heights = fit.profile(np.tanh(t)) - fit.log_likelihood
    ax.plot(t, heights, label=label, **_next_style(ax))
    ax.hlines(-chdtri(1, 0.05) / 2, -5, 5, GREY, ":")
    ticks = [-0.999, -0.9, 0, 0.9, 0.999]
    ax.set_xticks(np.arctanh(ticks), labels=[f"{tick:g}".replace("-", "−") for tick in ticks])
    ax.set(xlabel="α", ylabel="log-likelihood, less its maximum", xlim=(-5, 5), ylim=(max(heights.min() - 1, -40), 1))
    return _with_legend(ax)


def filters(
    alphas: Sequence[float] = (0.5, 0.9), depths: Sequence[int] = (1, 2), degree: float = 6, ax: Axes | None = None
) -> Axes:
    """The responses of LGC and SGC to each eigenvalue of N, on a graph whose nodes have this degree."""
    ax, eigenvalues = _axes(ax), np.linspace(0, 2, 200)
    curves = {f"LGC, α = {alpha:g}": lgc_response(eigenvalues, alpha) for alpha in alphas}
    curves |= {f"SGC, K = {depth}": sgc_response(eigenvalues, depth, degree) for depth in depths}
    for name, response in curves.items():
        ax.plot(eigenvalues, response, label=name, **_next_style(ax))
    ax.hlines(0, 0, 2, GREY, linewidth=0.5)
    ax.set(xlabel="eigenvalue of N (smooth to rough)", ylabel="response")
    return _with_legend(ax)


def smoothing(curve: pd.DataFrame, ax: Axes | None = None, label: str | None = None) -> Axes:
    """The test error against α or depth, from `gmrf.validation_curve`, with its spread over the splits."""
    ax, steps = _axes(ax), np.arange(len(curve))
    (line,) = ax.plot(steps, curve["error"], marker="o", label=label, **_next_style(ax))
    low, high = curve["error"] - curve["std"], curve["error"] + curve["std"]
    ax.fill_between(steps, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    ax.set_xticks(steps, labels=list(map(_text, curve.index)))
    ax.set(xlabel="α" if curve.index.name == "alpha" else _text(curve.index.name), ylabel="test error")
    return _with_legend(ax)


def calibration(y: Any, mean: Any, std: Any, ax: Axes | None = None, label: str | None = None) -> Axes:
    """How often normal intervals of each level hold the held-out values `y`. Honest ones follow the diagonal."""
    ax, levels = _axes(ax), np.linspace(0, 0.99, 100)
    scores = np.asarray(abs(y - mean) / std, float)
    coverage = (scores[np.isfinite(scores), None] <= ndtri((1 + levels) / 2)).mean(axis=0)
    ax.add_collection(LineCollection([[(0, 0), (1, 1)]], colors=GREY, linestyles=":"))
    ax.plot(levels, coverage, label=label, **_next_style(ax))
    ax.set(xlabel="level of the interval", ylabel="share of values inside", xlim=(0, 1), ylim=(0, 1), aspect=1)
    return _with_legend(ax)


def comparison(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Each method's mean score and its spread over the splits, from `gmrf.compare`."""
    ax, table = _axes(ax), table.sort_values("mean")
    ax.errorbar(table["mean"], range(len(table)), xerr=table["std"].fillna(0), fmt="o", color=COLOURS[0], capsize=3)
    ax.set_yticks(range(len(table)), labels=list(map(_text, table.index)))
    ax.set_xlabel(f"test {table.attrs.get('score', 'score')}")
    ax.grid(axis="y", color="#eeeeee")
    return ax


def gaps(runs: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """How far each method is from the oracle along `gmrf.synthetic.sweep`, with the standard error over its seeds."""
    ax, has_classes = _axes(ax), runs["class_homophily"].notna().any()
    for name, own in runs.groupby("method", sort=False):
        levels = own.groupby("level")
        x, gap = levels["class_homophily" if has_classes else "homophily"].mean(), levels["gap"].agg(["mean", "sem"])
        (line,) = ax.plot(x, gap["mean"], marker="o", markersize=4, label=_text(name), **_next_style(ax))
        low, high = gap["mean"] - gap["sem"], gap["mean"] + gap["sem"]
        ax.fill_between(x, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    ax.hlines(0, 0, 1, GREY, linewidth=0.8, transform=ax.get_yaxis_transform())
    ax.set_xlabel("share of edges within a class" if has_classes else "correlation across edges")
    ax.set_ylabel(f"gap to the oracle's {'accuracy' if has_classes else 'R²'}")
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def layout(graph: Graph) -> np.ndarray:
    """(nodes, 2) positions that roughly keep distances in hops, by pivot MDS (Brandes and Pich, 2006)."""
    rng = np.random.default_rng(0)
    hops = dijkstra(graph.adjacency, indices=rng.integers(graph.num_nodes, size=30), unweighted=True).T
    farthest = hops[np.isfinite(hops)].max() + 1
    squares = np.where(np.isfinite(hops), hops, farthest * rng.uniform(0.7, 1, hops.shape)) ** 2
    squares -= squares.mean(axis=0) + squares.mean(axis=1, keepdims=True) - squares.mean()
    positions = squares @ np.linalg.eigh(squares.T @ squares)[1][:, [-1, -2]]
    return positions / (positions.std() or 1) + rng.normal(scale=0.01, size=positions.shape)  # parts twins


def panels(count: int, size: float = 3.2) -> Any:
    """A row of new axes, each `size` inches high."""
    return plt.subplots(1, count, figsize=(size * count, size), layout="constrained", squeeze=False)[1][0]


def save(ax: Any, path: str | Path) -> None:
    """Write the figure that holds these axes, whole or not at all, in the format of the extension."""
    with atomic_write(path) as draft:
        np.ravel(ax)[0].figure.savefig(draft, dpi=150)


def _draw(ax: Axes, graph: Graph, colours: np.ndarray, positions: Any, style: dict[str, Any]) -> Any:
    positions = layout(graph) if positions is None else graph.align(positions, "positions")
    if hasattr(positions, "geometry"):
        style = {"vmin": np.nanmin(colours), "vmax": np.nanmax(colours)} | style
        key = plt.cm.ScalarMappable(plt.Normalize(style["vmin"], style["vmax"]), style["cmap"])
        positions.geometry.plot(ax=ax, color=key.to_rgba(colours), edgecolor="white", linewidth=0.2)
        return key
    if isinstance(positions, pd.DataFrame):
        positions = positions[longitude_and_latitude(positions) or positions.columns]
    points = np.asarray(positions, float)
    if graph.num_edges <= MAX_DRAWN_EDGES:
        ax.add_collection(LineCollection(list(points[graph.edges()]), colors="#cccccc", linewidths=0.3, zorder=0))
    ax.set_aspect("equal")
    size = np.clip(30_000 / graph.num_nodes, 0.5, 100)
    return ax.scatter(
        points[:, 0], points[:, 1], s=size, c=colours, linewidths=0, plotnonfinite=True, rasterized=True, **style
    )


def _axes(ax: Axes | None) -> Axes:
    return plt.subplots(figsize=(5, 3.6), layout="constrained")[1] if ax is None else ax


def _next_style(ax: Axes) -> dict[str, Any]:
    """Lines differ in pattern as well as in colour."""
    count = len(ax.lines)
    return {"color": LINE_COLOURS[count % len(LINE_COLOURS)], "linestyle": LINE_STYLES[count % len(LINE_STYLES)]}


def _with_legend(ax: Axes) -> Axes:
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False)
    return ax


def _text(value: Any) -> str:
    return str(value).replace("$", r"\$")  # or Matplotlib would read it as a formula
