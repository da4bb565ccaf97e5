"""Published figures: Benson's slides of February 2021 (arXiv 2101.07730), and the logs behind arXiv 2002.08274."""

import pandas as pd

METHODS = ["LP", "LR", "LGC", "SGC", "GCN", "LGC/RP", "SGC/RP", "GCN/RP"]


def _table(rows: dict, columns: list[str]) -> pd.DataFrame:
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows)), columns)


# Mean test R².
REAL = _table(
    {
        ("us_counties_2016", "income"): [0.40, 0.63, 0.66, 0.51, 0.53, 0.69, 0.55, 0.55],
        ("us_counties_2016", "education"): [0.31, 0.71, 0.71, 0.43, 0.47, 0.71, 0.46, 0.48],
        ("us_counties_2016", "unemployment"): [0.47, 0.34, 0.39, 0.32, 0.45, 0.54, 0.52, 0.53],
        ("us_counties_2016", "election"): [0.52, 0.42, 0.49, 0.43, 0.52, 0.64, 0.61, 0.61],
        ("cdc_climate_2008", "airT"): [0.95, 0.85, 0.86, 0.86, 0.95, 0.96, 0.97, 0.97],
        ("cdc_climate_2008", "landT"): [0.89, 0.81, 0.81, 0.79, 0.91, 0.90, 0.93, 0.93],
        ("cdc_climate_2008", "precipitation"): [0.89, 0.59, 0.61, 0.61, 0.79, 0.89, 0.90, 0.90],
        ("cdc_climate_2008", "sunlight"): [0.96, 0.75, 0.81, 0.80, 0.90, 0.96, 0.97, 0.97],
        ("cdc_climate_2008", "pm25"): [0.96, 0.21, 0.27, 0.23, 0.78, 0.96, 0.96, 0.97],
        ("london_2016", "income"): [0.46, 0.85, 0.85, 0.64, 0.63, 0.85, 0.65, 0.64],
        ("london_2016", "education"): [0.65, 0.81, 0.83, 0.74, 0.79, 0.86, 0.77, 0.79],
        ("london_2016", "age"): [0.65, 0.73, 0.73, 0.66, 0.70, 0.75, 0.72, 0.72],
        ("london_2016", "election"): [0.67, 0.73, 0.81, 0.74, 0.76, 0.85, 0.78, 0.78],
        ("twitch_ptbr", "days"): [0.08, 0.58, 0.59, 0.22, 0.26, 0.60, 0.23, 0.26],
    },
    METHODS,
)

# Mean test R², by h₀.
SYNTHETIC = _table(
    {
        1: [0.19, 0.68, 0.70, 0.37, 0.34, 0.73, 0.40, 0.37],
        10: [0.43, 0.48, 0.58, 0.45, 0.45, 0.68, 0.56, 0.54],
        100: [0.59, 0.24, 0.42, 0.38, 0.45, 0.64, 0.63, 0.62],
    },
    METHODS,
)

# LGC's coefficients for the counties' election margin, with everything standardised.
ELECTION = _table(
    {
        2012: [0.06, -0.42, 0.24, 0.22, 0.16, -0.13, 0.04, -0.90, -0.38],
        2016: [-0.02, -0.38, 0.22, 0.70, 0.21, -0.13, 0.51, -1.53, -0.39],
    },
    ["sh050m", "sh100m", "sh500m", "income", "migration", "birth", "death", "education", "unemployment"],
)

# Mean test R²; for the Ising fields, accuracy.
KDD = _table(
    {
        ("ising", "+"): [0.762, 0.680, 0.761, 0.759, 0.667, 0.762, 0.761],
        ("ising", "-"): [0.300, 0.473, 0.298, 0.764, 0.474, 0.299, 0.770],
        ("county_adjacency_2012", "income"): [0.526, 0.612, 0.702, 0.716, 0.734, 0.795, 0.791],
        ("county_adjacency_2012", "education"): [0.353, 0.661, 0.696, 0.699, 0.684, 0.703, 0.706],
        ("county_adjacency_2012", "unemployment"): [0.704, 0.434, 0.682, 0.758, 0.555, 0.751, 0.781],
        ("county_adjacency_2012", "election"): [0.585, 0.356, 0.601, 0.624, 0.508, 0.690, 0.691],
        ("anaheim", "flow"): [0.487, 0.750, 0.807, 0.822, 0.756, 0.811, 0.820],
        ("twitch_ptbr", "views"): [-0.078, 0.612, 0.601, 0.663, 0.684, 0.692, 0.735],
    },
    ["LP", "MLP", "LP-MLP", "C-MLP", "GNN", "LP-GNN", "C-GNN"],
)
