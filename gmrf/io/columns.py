"""Reading a column of cells as numbers or as text."""

import re
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import infer_dtype, is_bool_dtype, is_numeric_dtype

from gmrf.graph.ids import examples, loosely
from gmrf.io.cells import SAMPLE, Cells

_SPACES = " \u00a0\u202f'’"  # between thousands


def _number_pattern(mark: str, thousands: str) -> str:
    whole = rf"([0-9]+|[1-9][0-9]{{0,2}}([{thousands}{_SPACES}][0-9]{{3}})+)"
    return rf"(?i)[+−-]?(({whole}([{mark}][0-9]*)?|[{mark}][0-9]+)(e[+-]?[0-9]+)?|inf|infinity)"


NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}  # by decimal mark
_AMOUNT = rf"[($€£+−-]* ?[0-9][0-9.,{_SPACES}]*[)%$€£-]*"  # a number to a person, if not to us
_DOTTED_DATE = r"\d\d?\.\d\d?\.(\d\d){1,2}|\d{4}\.\d\d?\.\d\d?"


def as_text(cells: Cells, column: pd.Series) -> pd.Series:
    """The column as typed, with NaN where it is unknown."""
    if column.dtype.kind == "f":  # Parquet's class 1.0 is class 1
        column = column.convert_dtypes()
    text = _known(cells, column)
    spellings = pd.Index(text.dropna().unique())
    if not spellings.str.isascii().all():  # "é" is one character or two, by who saved it
        text = text.str.normalize("NFC")
        spellings = spellings.str.normalize("NFC").unique()
    if len(spellings) <= 1000:
        keys = loosely(spellings)
        if len(twins := keys[keys.duplicated()]):
            alike = examples(spellings[keys == twins[0]])
            warnings.warn(f"{cells.path}: column {column.name!r} has {alike} as different values.", stacklevel=2)
    return text


def as_numbers_or_text(cells: Cells, column: pd.Series) -> np.ndarray | pd.Series:
    """Numbers if at least half of the cells, or of the distinct cells, look like numbers."""
    if is_bool_dtype(column) or isinstance(column.dtype, pd.CategoricalDtype):
        return as_text(cells, column)
    if (numbers := _plain_numbers(cells, column)) is not None:
        return numbers
    counts = _known(cells, column).value_counts()
    matches = counts.index.str.fullmatch
    numeric = (matches(NUMBER["."]) | matches(_AMOUNT)) & ~matches(_DOTTED_DATE)
    if len(counts) and numeric.mean() < 0.5 and counts[numeric].sum() < counts.sum() / 2:
        return as_text(cells, column)
    advice = " Correct it, list it in the missing option, or name the column in the text option."
    return _local_numbers(cells, column, advice)


def as_numbers(cells: Cells, column: pd.Series) -> np.ndarray:
    """Finite float64, with NaN where unknown. Any other cell is an error."""
    numbers = _plain_numbers(cells, column)
    return _local_numbers(cells, column) if numbers is None else numbers


def checked_numbers(cells: Cells, numbers: pd.DataFrame) -> pd.DataFrame:
    """Columns of floats, with NaN where the missing option lists a number, in whatever spelling."""
    for name in numbers.columns[np.isinf(numbers.to_numpy()).any(axis=0)]:
        refuse_cells(cells, cells.frame[name], np.isinf(numbers[name]), "is not a finite number.")
    codes = [float(word) for word in cells.options.missing_words if re.fullmatch(r"-?\d+(\.\d*)?([eE][+-]?\d+)?", word)]
    return numbers.mask(numbers.isin(codes)) if codes else numbers


def refuse_cells(cells: Cells, column: pd.Series, bad: np.ndarray | pd.Series, fault: str) -> None:
    if bad.any():
        row = int(bad.argmax())
        raise ValueError(f"{cells.where(row)}: {str(column.iloc[row])[:60]!r} in column {column.name!r} {fault}")


def _known(cells: Cells, column: pd.Series) -> pd.Series:
    try:
        text = column.astype(str)
    except UnicodeDecodeError:  # such as GeoParquet's outlines
        raise ValueError(f"{cells.path}: column {column.name!r} is binary. Choose other columns.") from None
    return text.mask(text.isin(cells.options.missing_words))


def _finite(cells: Cells, column: pd.Series, numbers: np.ndarray) -> np.ndarray:
    return checked_numbers(cells, pd.DataFrame(numbers, columns=[column.name])).to_numpy()[:, 0]


def _plain_numbers(cells: Cells, column: pd.Series) -> np.ndarray | None:
    """The quick way, for numbers as programs write them. None if the column needs a closer look."""
    if is_numeric_dtype(column) or infer_dtype(column) == "decimal":
        return _finite(cells, column, column.to_numpy(np.float64, na_value=np.nan))
    if column.dtype != "str":
        return None
    text = pa.array(column.array)
    try:
        for part in (text[:SAMPLE], text):  # failing on a whole column of words is slow
            numbers = pc.if_else(pc.is_in(part, pa.array(cells.options.missing_words)), None, part).cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    if cells.options.separator != "," or cells.options.decimal == ",":
        pointed = text.filter(pc.match_substring(text, "."))[:100]
        if pc.all(pc.match_substring_regex(pointed, r"^[+-]?[1-9]\d?\d?\.\d{3}$")).as_py():
            return None  # the points may stand between thousands
    return _finite(cells, column, numbers.to_numpy(zero_copy_only=False))


def _local_numbers(cells: Cells, column: pd.Series, advice: str = "") -> np.ndarray:
    """Numbers with either decimal mark, and perhaps with their thousands set apart."""
    text = _typed_out(cells, column)
    marks = _marks(text)
    if not marks:
        misfits = (text.notna() & ~text.str.fullmatch(pattern) for pattern in NUMBER.values())
        refuse_cells(cells, text, min(misfits, key=np.count_nonzero), f"is not a number.{advice}")
    mark = marks.pop() if len(marks) == 1 else _settle_mark(cells, text)
    digits = text.str.replace(f"[{'.,'.replace(mark, '')}{_SPACES}]", "", regex=True)
    plain = pa.array(digits.str.replace(",", ".").str.replace("−", "-").fillna(_known(cells, column)))
    return _finite(cells, column, plain.cast(pa.float64()).to_numpy(zero_copy_only=False))


def _typed_out(cells: Cells, column: pd.Series) -> pd.Series:
    """The known cells, but for those that a sheet stores as numbers, which have no decimal mark to doubt."""
    text = _known(cells, column)
    return text if cells.is_typed is None else text.mask(cells.is_typed[column.name].iloc[: len(text)])


def _has(text: pd.Series, mark: str) -> pd.Series:
    return text.str.contains(mark, regex=False)


def _marks(text: pd.Series) -> set[str]:
    """The decimal marks under which every cell is a number."""
    return {mark for mark, pattern in NUMBER.items() if text.dropna().str.fullmatch(pattern).all()}


def _settle_mark(cells: Cells, text: pd.Series) -> str:
    """The decimal mark of a column like 1.234 or 1,234, which is a number under either."""
    mark = "," if _has(text, ",").any() else "."
    separator = cells.options.separator
    if cells.options.decimal or not _has(text, mark).any() or (mark, separator) == (".", ","):
        return cells.options.decimal or "."
    elsewhere = {shown for _, column in cells.frame.iloc[:1000, :100].items() if (shown := _mark_shown(cells, column))}
    if elsewhere == {"."} and separator != ";":
        return "."
    if (elsewhere or ({"."} if separator != ";" else set())) != {mark}:
        fault = "may have decimals or thousands. Set the decimal option to the decimal mark, '.' or ','."
        refuse_cells(cells, text, _has(text, mark), fault)
    return mark


def _mark_shown(cells: Cells, column: pd.Series) -> str | None:
    if column.dtype != "str":  # in a text file, such a column was read with points
        return "." if cells.options.separator and (column % 1 > 0).any() else None
    marks = _marks(_typed_out(cells, column))
    return marks.pop() if len(marks) == 1 else None
