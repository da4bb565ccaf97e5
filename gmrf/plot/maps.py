"""Values on the nodes of a graph or a map."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap

from gmrf.estimators.data import holds_classes
from gmrf.graph import Graph
from gmrf.plot.figures import COLOURS, as_text, given_or_new, panels
from gmrf.plot.places import Places
from gmrf.synthetic import generate

VALUE_MAP, UNCERTAINTY_MAP, UNKNOWN = "viridis", "cividis", "#dddddd"
MAX_DRAWN_EDGES = 30_000
MAX_OUTLINES = 3000  # past this many shapes, their borders would hide their colours


def values(
    graph: Graph, y: Any, positions: Any = None, ax: Axes | None = None, *, title: Any = None, **style: Any
) -> Axes:
    """Numbers or classes on a graph or a map. Unknown ones are grey.

    Args:
        positions: a GeoSeries or a GeoDataFrame, or (nodes, 2) coordinates. By default, the points that the graph was
            built from, or else `layout(graph)`.
        style: `cmap`, `vmin`, `vmax`, and `colorbar=False` to leave out the key.
    """
    ax, y, has_key = given_or_new(ax), graph.align(y, "y"), style.pop("colorbar", True)
    title, classes = getattr(y, "name", None) if title is None else title, None
    if holds_classes(y):
        codes, classes = pd.factorize(pd.Series(y), sort=True)
        y, count = np.where(codes < 0, np.nan, codes), len(classes)
        colours = ListedColormap(COLOURS[:count]) if count <= len(COLOURS) else VALUE_MAP
        style = {"cmap": colours, "vmin": -0.5, "vmax": count - 0.5} | style
    style["cmap"] = plt.get_cmap(style.get("cmap", VALUE_MAP)).with_extremes(bad=UNKNOWN)
    y, places = np.asarray(y, float), Places.of(graph, positions)
    drawn = _dots(ax, graph, y, places, style) if places.shapes is None else _fill(ax, y, places.shapes, style)
    ax.set_aspect(places.aspect)
    if has_key:
        beyond = (y < drawn.norm.vmin).any() + 2 * (y > drawn.norm.vmax).any()
        side: dict[str, Any] = {"location": "bottom", "aspect": 35} if places.is_wide else {}
        key = ax.figure.colorbar(drawn, ax=ax, shrink=0.7, extend=("neither", "min", "max", "both")[beyond], **side)
        if places.is_wide:
            key.ax.locator_params(nbins=4)
        if classes is not None and len(classes) <= 20:
            key.set_ticks(range(len(classes)), labels=list(map(as_text, classes)))
    ax.set_title(as_text("" if title is None else title))
    ax.set_axis_off()
    return ax


def uncertainty(graph: Graph, std: Any, positions: Any = None, ax: Axes | None = None, **style: Any) -> Axes:
    """Standard deviations on a graph or a map, from zero up. The arguments are those of `values`."""
    return values(
        graph, std, positions, ax, **{"title": "standard deviation", "cmap": UNCERTAINTY_MAP, "vmin": 0} | style
    )


def estimate(graph: Graph, mean: Any, std: Any, positions: Any = None, axes: Any = None, title: Any = None) -> Any:
    """An estimate beside its standard deviation, on two `axes`. A few extreme values do not set the colours."""
    places = Places.of(graph, positions)
    axes = places.panels(2)[0] if axes is None else axes
    spreads = np.asarray(std, float)
    (low, high), (_, widest) = _usual_range(mean), _usual_range(spreads[spreads > 0])
    title = getattr(mean, "name", None) or "estimate" if title is None else title
    values(graph, mean, places, axes[0], title=title, vmin=low, vmax=high)
    uncertainty(graph, std, places, axes[1], vmax=widest or 1)
    return axes


def draws(
    graph: Graph, levels: Sequence[float] = (-0.3, 0, 0.3, 0.6), positions: Any = None, axes: Any = None, seed: int = 0
) -> Any:
    """An outcome at each level of homophily, which is its correlation across edges. One of `axes` for each."""
    positions = Places.of(graph, positions)
    axes = panels(len(levels)) if axes is None else axes
    for level, ax in zip(levels, axes, strict=True):
        y = generate(graph, 0, level, seed=seed).y
        low, high = np.quantile(y, [0.03, 0.97])  # or a few extremes would wash out the pattern
        values(graph, y, positions, ax, title=f"homophily {level:g}", vmin=low, vmax=high, colorbar=False)
    return axes


def _usual_range(y: Any) -> tuple[float | None, float | None]:
    """The ends of the colours: those of the values, unless they lie far beyond the middle 96%."""
    numbers = np.asarray(y, float)
    if not len(numbers := numbers[np.isfinite(numbers)]):
        return None, None
    least, low, high, most = np.quantile(numbers, [0, 0.02, 0.98, 1])
    reach = (high - low) / 4 or np.inf
    return max(least, low - reach), min(most, high + reach)


def _fill(ax: Axes, y: np.ndarray, shapes: Any, style: dict[str, Any]) -> Any:
    key = plt.cm.ScalarMappable(plt.Normalize(style.get("vmin"), style.get("vmax")), style["cmap"])
    key.norm.autoscale_None(np.ma.masked_invalid(y))
    colours, is_area = key.to_rgba(y)[shapes.index], (shapes.area > 0).to_numpy()
    border = {"edgecolor": "white", "linewidth": 0.2 * (len(y) <= MAX_OUTLINES), "antialiased": len(y) <= MAX_OUTLINES}
    for rows, settings in (is_area, border), (~is_area, {}):
        if rows.any():
            shapes[rows].plot(ax=ax, color=colours[rows], aspect=None, rasterized=len(y) > MAX_OUTLINES, **settings)
    return key


def _dots(ax: Axes, graph: Graph, y: np.ndarray, places: Places, style: dict[str, Any]) -> Any:
    points = places.points
    if graph.num_edges <= MAX_DRAWN_EDGES:
        ax.add_collection(LineCollection(list(points[graph.edges()]), colors="#cccccc", linewidths=0.3, zorder=0))
    size = np.clip(30_000 / graph.num_nodes, 0.5, 100)
    return ax.scatter(
        points[:, 0], points[:, 1], s=size, c=y, linewidths=0, plotnonfinite=True, rasterized=True, **style
    )
