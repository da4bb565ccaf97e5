"""Columns of dates, which count as numbers: days since 1970."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from pandas.tseries.api import guess_datetime_format

from gmrf.graph.wild_values import MAX_LEVELS, slips, wild_values

ISO = "ISO8601"
_YEAR_FIRST = r"\d{4}([-/.])\d\d?[-/.]\d\d?(?:[ T].*)?|(?:1[6-9]|2\d)\d\d[-/.]\d\d?"
_YEAR_LAST = r"(?:\d\d?([-/. ])(?:\d\d?|[A-Za-z]{3,9})\1|[A-Za-z]{3,9} \d\d?,? )(?:\d\d){1,2}(?:[ T,].*)?"
_TIMED = r"(?i)(.+?)([ T,:]+)\d\d?:\d\d(:\d\d)?(\.\d+)?(?:( ?)([AP]M))?"
_WEEKDAY = r"(?i)(?:mon|tue|wed|thu|fri|sat|sun)([a-z]*day)?(,? )(.+)"
_OTHERS = {
    r"\d\d?[A-Za-z]{3}\d{4}": "%d%b%Y",
    r"\d\d[A-Za-z]{3}\d\d": "%d%b%y",
    r"[A-Za-z]{3} (19|20)\d\d": "%b %Y",
    r"[A-Za-z]{4,9} (19|20)\d\d": "%B %Y",
    r"\d\d?/(19|20)\d\d": "%m/%Y",
}
_NEVER = (-718_000, 300_000)  # in days: the first years and those from 2792 on stand for "none", as 9999-12-31 does
_KINDS = ("datetime64", "datetime", "date", "period", "timedelta64", "timedelta")


def date_format(column: pd.Series) -> str | None:
    """How to read a column that holds dates, and None for any other."""
    if column.dtype == "category" or not column.notna().any():
        return None
    if infer_dtype(column, skipna=True) in _KINDS:
        return ISO
    samples = column.dropna().iloc[:20].astype(str)
    spellings = dict.fromkeys(spelling for sample in samples for spelling in _spellings(sample))
    if not spellings:
        return None
    distinct = pd.Series(column.dropna().astype(str).unique())
    seasons = distinct.str.extract(r"^\d\d(\d\d)[-/](\d\d)$").astype(float)
    if ((seasons[0] + 1) % 100 == seasons[1]).mean() > 0.5:  # such as 2011-12
        return None
    readings = pd.DataFrame({spelling: _parsed(distinct, spelling) for spelling in spellings})
    best = readings.loc[:, readings.count() == readings.count().max()]
    if best.iloc[:, 0].count() < 0.9 * len(distinct):
        return None
    if (differs := best.nunique(axis=1) > 1).any():
        raise ValueError(
            f"Feature {column.name!r} holds dates such as {distinct[differs.idxmax()]!r}, which may start with the "
            "day or the month. Write them as year-month-day."
        )
    return best.columns[0]


def as_days(column: pd.Series, spelling: str) -> np.ndarray:
    """Days since 1970, or the days of a duration, with NaN where a cell is empty."""
    kind = infer_dtype(column, skipna=True)
    if kind.startswith("timedelta"):
        return (pd.to_timedelta(column) / pd.Timedelta(days=1)).to_numpy(float)
    dates = _parsed(pd.PeriodIndex(column).start_time.to_series(column.index) if kind == "period" else column, spelling)
    if spelling != ISO:  # new data may come in another form than the fit's, and this one is never ambiguous
        dates = dates.fillna(_parsed(column.where(dates.isna()), ISO))
    if (is_bad := dates.isna() & column.notna()).any():
        raise ValueError(
            f"Feature {column.name!r} holds dates, but node {is_bad.idxmax()} has {column[is_bad].iloc[0]!r}. "
            "Correct or empty that cell."
        )
    return ((dates - pd.Timestamp(0, tz="UTC").as_unit("s")) / pd.Timedelta(days=1)).to_numpy(float)


def wild_dates(days: np.ndarray) -> np.ndarray:
    """Which of `as_days` are placeholders or slips."""
    is_never = (days < _NEVER[0]) | (days > _NEVER[1])
    rest = np.where(is_never, np.nan, days + 2e7)  # where no day reads like a code
    far = wild_values(rest)[1]  # among many dates, one that is far and recurs is a placeholder too
    return is_never | np.isin(rest, slips(rest, far) if far and len(np.unique(rest)) <= MAX_LEVELS else far)


def _spellings(text: str) -> list[str]:
    if weekday := re.fullmatch(_WEEKDAY, text):
        return [("%A" if weekday[1] else "%a") + weekday[2] + day for day in _spellings(weekday[3]) if day != ISO]
    timed = re.fullmatch(_TIMED, text)
    if (year_first := re.fullmatch(_YEAR_FIRST, text)) and not (timed and timed[6]):
        return [ISO]
    if timed:
        clock = ("%I:%M" if timed[6] else "%H:%M") + ":%S" * bool(timed[3]) + ".%f" * bool(timed[4])
        days = [year_first[1].join(["%Y", "%m", "%d"])] if year_first else _spellings(timed[1])
        return [day + timed[2] + clock + (f"{timed[5]}%p" if timed[6] else "") for day in days if day != ISO]
    if not (match := re.fullmatch(_YEAR_LAST, text)):
        return [spelling for pattern, spelling in _OTHERS.items() if re.fullmatch(pattern, text)]
    orders = [True] if match[1] == "." else [True, False]  # nobody writes month.day.year
    with warnings.catch_warnings(action="ignore"):  # of an order that this cell rules out
        guesses = [guess_datetime_format(text, dayfirst=is_day_first) for is_day_first in orders]
    short = [(match[1] or " ").join([*order, "%y"]) for order in [("%d", "%b"), ("%d", "%m"), ("%m", "%d")]]
    return [*filter(None, guesses)] or short[: 1 + len(orders)]


def _parsed(column: pd.Series, spelling: str) -> pd.Series:
    return pd.to_datetime(column, format=spelling, utc=True, errors="coerce")
