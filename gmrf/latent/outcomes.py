"""The outcome's column, with its exposures, trials or known errors: checked, and summed up for the default priors."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpyro.distributions import Distribution

from gmrf.checks import unmasked
from gmrf.graph.wild_values import wild_values
from gmrf.latent.families import Counts, Family
from gmrf.latent.rows import Rows, row_name

LEAST_NOISE = 1e-4  # of the outcome's spread: no noise at all would be an infinite precision
LEAST_COUNT_NOISE = 1e-3  # of the rate
# On a logarithmic or logit scale, effects have no units. These allow factors of 10 in a field, and of e¹⁰ in a slope.
COUNT_PRIORS = {"weak": 1.0, "vague": 5.0}


class Outcomes(NamedTuple):
    """Attributes:
    y, sizes: (rows,) with NaN in y where a row says nothing. `Family` explains the sizes.
    level: the predictor that would suit all rows alike.
    noise_std, least_noise: the setting of the noise's std, and its floor, which is 0 unless results report it.
    """

    family: Family
    y: np.ndarray
    sizes: np.ndarray
    level: float
    noise_std: Any
    least_noise: float


def normal_outcomes(family: Family, rows: Rows, name: Any, noise_std: Any, is_centred: bool) -> tuple[Outcomes, float]:
    """They come with their scale."""
    y = _with_some(rows.numbers(name, allow_missing=True), name)
    spread = np.nanstd(y) if is_centred else np.sqrt(np.nanmean(y**2))
    scale = float(spread if np.nanmax(y) > np.nanmin(y) else np.nanmax(np.abs(y)) or 1)
    if is_learned(noise_std):
        return Outcomes(family, y, np.ones(len(y)), np.nanmean(y), noise_std, LEAST_NOISE * scale), scale
    errors = row_sizes(rows.fitted, "noise_std", noise_std, ~np.isnan(y))
    return Outcomes(family, y, np.maximum(errors, LEAST_NOISE * scale), np.nanmean(y), 1.0, 0.0), scale


def count_outcomes(family: Counts, rows: Rows, name: Any, given_sizes: Any, noise_std: Any) -> Outcomes:
    table, y = rows.fitted, rows.finite_numbers(name, allow_missing=True)
    _refuse(table, (y < 0) | (y % 1 > 0), f"Column {name!r} must hold whole numbers of 0 or more, but has {{}}", y)
    sizes = row_sizes(table, family.size, given_sizes, ~np.isnan(y))
    if family.size == "trials":
        advice = "Without trials, the outcome is 0 or 1. " * (given_sizes is None)
        _refuse(table, y > sizes, f"{advice}Column {name!r} has more successes than trials: {{}} of {{}}", y, sizes)
    _refuse(table, (y > 0) & (sizes == 0), f"Column {name!r} has {{}} cases with an exposure of 0", y)
    y = _with_some(np.where(sizes > 0, y, np.nan), name)

    # A count of 999 is real enough where the exposure is large.
    is_suspect, rates = np.isin(y, wild_values(y)[0]), np.nan_to_num(y / np.where(sizes > 0, sizes, 1))
    is_code = is_suspect & (rates > 3 * rates[~is_suspect].max(initial=0)) & (family.size == "exposure")
    _refuse(table, is_code, f"Column {name!r} has what looks like a code for unknown, which should be NaN: {{}}", y)

    total = sizes[~np.isnan(y)].sum()
    level = family.link((np.nansum(y) + 0.5) / (total + (family.size == "trials")))
    noise = (noise_std, LEAST_COUNT_NOISE) if family.has_noise else (1.0, 0.0)
    return Outcomes(family, y, sizes, float(level), *noise)


def is_learned(noise_std: Any) -> bool:
    return noise_std is None or isinstance(noise_std, Distribution)


def by_row(given: Any, table: pd.DataFrame) -> Any:
    """A value for each row as an array of its own, in the table's order; anything else as it is."""
    if isinstance(given, pd.Series) and not given.index.equals(table.index):
        given = given.reindex(table.index)
    return np.array(unmasked(given), float) if np.ndim(given) else given


def row_sizes(table: pd.DataFrame, keyword: str, given: Any, is_needed: Any) -> np.ndarray:
    """(rows,) from a column's name, a number or one value for each row; by default, 1."""
    if isinstance(given, str):
        rows = Rows(table)
        given = (rows.numbers if keyword == "noise_std" else rows.finite_numbers)(given, allow_missing=True)
    if not isinstance(given, Real | None) and np.shape(given) != (len(table),):
        raise ValueError(f"{keyword} must have one value for each of {len(table):,} rows, not shape {np.shape(given)}.")
    sizes = np.broadcast_to(np.asarray(1 if given is None else given, float), len(table))
    is_checked = is_needed if keyword == "noise_std" else is_needed | ~np.isnan(sizes)
    _refuse(
        table, is_checked & ~(np.isfinite(sizes) & (sizes >= 0)), f"{keyword} must be 0 or more, but is {{}}", sizes
    )
    if keyword == "trials":
        _refuse(table, sizes % 1 > 0, "trials must be a whole number, but is {}", sizes)
    return sizes


def _with_some(y: np.ndarray, name: Any) -> np.ndarray:
    if np.isnan(y).all():
        raise ValueError(f"Column {name!r} has no known value, so there is nothing to learn from.")
    return y


def _refuse(table: pd.DataFrame, is_bad: np.ndarray, message: str, *columns: np.ndarray) -> None:
    """The last {} of the message get the first bad row's values."""
    if is_bad.any():
        row, (start, *rest) = int(is_bad.argmax()), message.rsplit("{}", len(columns))
        filled = "".join(f"{column[row]:.12g}{text}" for column, text in zip(columns, rest, strict=True))
        others = f", and at {is_bad.sum() - 1:,} more" if is_bad.sum() > 1 else ""
        raise ValueError(f"{start}{filled} at row {row_name(table.index, row)}{others}.")
