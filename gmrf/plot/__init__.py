"""Pictures. Each function draws on the Matplotlib axes that it is given, or on new ones, and returns them."""

from gmrf.plot.charts import calibration, comparison, filters, gaps, likelihood, smoothing
from gmrf.plot.figures import panels, save
from gmrf.plot.maps import draws, estimate, uncertainty, values
from gmrf.plot.places import layout

__all__ = [
    "calibration",
    "comparison",
    "draws",
    "estimate",
    "filters",
    "gaps",
    "layout",
    "likelihood",
    "panels",
    "save",
    "smoothing",
    "uncertainty",
    "values",
]
