"""What all pictures share: axes, colours, text and files."""

from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from gmrf.atomic import atomic_write

# Okabe and Ito's palette, which colour-blind readers can tell apart, as they can the colour maps of values.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#000000")
GREY = "#999999"


def panels(count: int, size: float = 3.2) -> Any:
    """A row of new axes, each `size` inches high."""
    return plt.subplots(1, count, figsize=(size * count, size), layout="constrained", squeeze=False)[1][0]


def save(ax: Any, path: str | Path) -> None:
    """Write the figure that holds these axes, whole or not at all, in the format of the extension."""
    with atomic_write(path) as draft:
        np.ravel(ax)[0].figure.savefig(draft, dpi=150)


def given_or_new(ax: Axes | None) -> Axes:
    return plt.subplots(figsize=(5, 3.6), layout="constrained")[1] if ax is None else ax


def as_text(value: Any) -> str:
    return str(value).replace("$", r"\$")  # or Matplotlib would read it as a formula
