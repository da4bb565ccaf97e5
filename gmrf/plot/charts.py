"""Lines and scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from scipy.special import chdtri, ndtri

from gmrf.inference import lgc_response, sgc_response
from gmrf.learning import CorrelationFit
from gmrf.plot.figures import COLOURS, GREY, as_text, given_or_new

LINE_COLOURS = COLOURS[:6] + COLOURS[7:]  # a yellow line is lost on white
LINE_STYLES = ("-", "--", ":", "-.")


def likelihood(fit: CorrelationFit, ax: Axes | None = None, label: str | None = None) -> Axes:
    """The profile log-likelihood over α, less its peak. Values above the dotted line form the 95% interval."""
    ax, t = given_or_new(ax), np.linspace(-5, 5, 2001)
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
    ax, eigenvalues = given_or_new(ax), np.linspace(0, 2, 200)
    curves = {f"LGC, α = {alpha:g}": lgc_response(eigenvalues, alpha) for alpha in alphas}
    curves |= {f"SGC, K = {depth}": sgc_response(eigenvalues, depth, degree) for depth in depths}
    for name, response in curves.items():
        ax.plot(eigenvalues, response, label=name, **_next_style(ax))
    ax.hlines(0, 0, 2, GREY, linewidth=0.5)
    ax.set(xlabel="eigenvalue of N (smooth to rough)", ylabel="response")
    return _with_legend(ax)


def smoothing(curve: pd.DataFrame, ax: Axes | None = None, label: str | None = None) -> Axes:
    """The test error against α or depth, from `gmrf.validation_curve`, with its spread over the splits."""
    ax, steps = given_or_new(ax), np.arange(len(curve))
    (line,) = ax.plot(steps, curve["error"], marker="o", label=label, **_next_style(ax))
    low, high = curve["error"] - curve["std"], curve["error"] + curve["std"]
    ax.fill_between(steps, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    ax.set_xticks(steps, labels=list(map(as_text, curve.index)))
    ax.set(xlabel="α" if curve.index.name == "alpha" else as_text(curve.index.name), ylabel="test error")
    return _with_legend(ax)


def calibration(y: Any, mean: Any, std: Any, ax: Axes | None = None, label: str | None = None) -> Axes:
    """How often normal intervals of each level hold the held-out values `y`. Honest ones follow the diagonal."""
    ax, levels = given_or_new(ax), np.linspace(0, 0.99, 100)
    scores = np.asarray(abs(y - mean) / std, float)
    coverage = (scores[np.isfinite(scores), None] <= ndtri((1 + levels) / 2)).mean(axis=0)
    ax.add_collection(LineCollection([[(0, 0), (1, 1)]], colors=GREY, linestyles=":"))
    ax.plot(levels, coverage, label=label, **_next_style(ax))
    ax.set(xlabel="level of the interval", ylabel="share of values inside", xlim=(0, 1), ylim=(0, 1), aspect=1)
    return _with_legend(ax)


def comparison(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Each method's mean score and its spread over the splits, from `gmrf.compare`."""
    ax, table = given_or_new(ax), table.sort_values("mean")
    ax.errorbar(table["mean"], range(len(table)), xerr=table["std"].fillna(0), fmt="o", color=COLOURS[0], capsize=3)
    ax.set_yticks(range(len(table)), labels=list(map(as_text, table.index)))
    ax.set_xlabel(f"test {table.attrs.get('score', 'score')}")
    ax.grid(axis="y", color="#eeeeee")
    return ax


def gaps(runs: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """How far each method is from the oracle along `gmrf.synthetic.sweep`, with the standard error over its seeds."""
    ax, has_classes = given_or_new(ax), runs["class_homophily"].notna().any()
    for name, own in runs.groupby("method", sort=False):
        levels = own.groupby("level")
        x, gap = levels["class_homophily" if has_classes else "homophily"].mean(), levels["gap"].agg(["mean", "sem"])
        (line,) = ax.plot(x, gap["mean"], marker="o", markersize=4, label=as_text(name), **_next_style(ax))
        low, high = gap["mean"] - gap["sem"], gap["mean"] + gap["sem"]
        ax.fill_between(x, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    ax.hlines(0, 0, 1, GREY, linewidth=0.8, transform=ax.get_yaxis_transform())
    ax.set_xlabel("share of edges within a class" if has_classes else "correlation across edges")
    ax.set_ylabel(f"gap to the oracle's {'accuracy' if has_classes else 'R²'}")
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _next_style(ax: Axes) -> dict[str, Any]:
    """Lines differ in pattern as well as in colour."""
    count = len(ax.lines)
    return {"color": LINE_COLOURS[count % len(LINE_COLOURS)], "linestyle": LINE_STYLES[count % len(LINE_STYLES)]}


def _with_legend(ax: Axes) -> Axes:
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False)
    return ax
