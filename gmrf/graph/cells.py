"""A table file as cells of text, before any column is given a meaning."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from gmrf.graph.ids import examples

SKIP_ADVICE = "If lines above the header are not part of the table, set the skip option to their number."


@dataclass(frozen=True)
class TableOptions:
    """What settles an ambiguous table. Readers take these as keywords; None means "as the file shows".

    Attributes:
        encoding: of a text file.
        separator: the character between cells. A space stands for any run of spaces and tabs.
        decimal: "." or ",", for a column such as 1,234 that can be read either way.
        skip: the number of lines above the table.
        header: whether the first row names the columns. Without one they are called 1, 2, 3 and so on.
        sheet: the name of a workbook's sheet.
        missing: the words that mean "unknown", as an empty cell does. They never apply to ids.
    """

    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    skip: int | None = None
    header: bool | None = None
    sheet: str | None = None
    missing: Collection[str] = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null")

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"The decimal mark must be '.' or ',', not {self.decimal!r}.")
        if self.separator is not None and len(self.separator.encode()) != 1:
            raise ValueError(f"The separator must be one ASCII character, not {self.separator!r}.")
        if self.skip is not None and self.skip < 0:
            raise ValueError(f"The number of lines to skip cannot be {self.skip}.")


@dataclass(frozen=True)
class Cells:
    """The rows of a file that are not empty. Text is trimmed; a Parquet file's columns keep their types."""

    path: Path
    options: TableOptions
    frame: pd.DataFrame
    line_number: Callable[[int], int] | None = None  # of a row; slow, so only for messages
    has_header: bool = False
    has_title: bool = False

    def where(self, row: int) -> str:
        place = f"row {row + 1}" if self.line_number is None else f"line {self.line_number(row + self.has_header)}"
        return f"{self.path}, {place}"

    def column(self, name: str | int) -> pd.Series:
        return self.frame[name if name in self.frame else find_column(self.frame.columns, name, self.path)]

    def ids(self, name: str | int) -> pd.Series:
        """A column in which no cell may be empty."""
        column = self.column(name)
        empty = (column.isna() | (column == "")).to_numpy(bool)
        if empty.any():
            raise ValueError(f"{self.where(int(empty.argmax()))}: column {column.name!r} is empty.")
        return column

    def under_header(self) -> Cells:
        """The same table with its first row as the column names. Only the first may be left out."""
        names = self.frame.iloc[0].tolist()
        frame = self.frame.iloc[1:].reset_index(drop=True).set_axis(names, axis=1)
        if "" in names[1:]:
            raise ValueError(f"{self.where(0)}: column {names.index('', 1) + 1} has no name. {SKIP_ADVICE}")
        if not frame.columns.is_unique:
            twice = examples(frame.columns[frame.columns.duplicated()].unique())
            raise ValueError(f"{self.where(0)}: several columns are called {twice}. {SKIP_ADVICE}")
        return replace(self, frame=frame, has_header=True)


class UnknownColumn(ValueError):
    """A table lacks a column that was asked for."""


def find_column(names: Iterable[str], wanted: str | int, table: object = "The table") -> str:
    """The name that is `wanted`, in whatever letter case. The error for a mistyped one suggests others."""
    names, wanted = list(names), str(wanted).strip()
    if wanted in names:
        return wanted
    alike = [name for name in names if name.casefold() == wanted.casefold()]
    if len(alike) == 1:
        return alike[0]
    folded = {name.casefold(): name for name in names}
    close = alike or [folded[name] for name in difflib.get_close_matches(wanted.casefold(), folded)]
    listing = ", ".join(map(repr, names[:20])) + (", ..." if len(names) > 20 else "")
    advice = f"Did you mean {' or '.join(map(repr, close))}?" if close else f"Its columns are {listing}."
    raise UnknownColumn(f"{table} has no column {wanted!r}. {advice}")
