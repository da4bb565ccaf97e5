"""A table file as cells of text, before any column is given a meaning."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import pandas as pd

from gmrf.graph.ids import examples

MAX_COLUMNS = 100_000
SAMPLE = 100  # lines from which the layout is judged
COMMENT_MARKS = ("#", "%", "//")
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
        layer: the name of a GeoPackage's layer.
        crs: that of a map, such as "EPSG:4326", if its file has none or a wrong one. Nothing is reprojected.
    """

    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    skip: int | None = None
    header: bool | None = None
    sheet: str | None = None
    missing: Collection[str] = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null")
    layer: str | None = None
    crs: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"The decimal mark must be '.' or ',', not {self.decimal!r}.")
        if self.separator is not None and len(self.separator.encode()) != 1:
            raise ValueError(f"The separator must be one ASCII character, not {self.separator!r}.")
        if self.skip is not None and self.skip < 0:
            raise ValueError(f"The number of lines to skip cannot be {self.skip}.")

    @property
    def missing_words(self) -> list[str]:
        return ["", self.missing] if isinstance(self.missing, str) else ["", *map(str, self.missing)]


@dataclass(frozen=True)
class Cells:
    """The rows of a file that are not empty. A column is trimmed text, or else of the type that it was stored as.

    Attributes:
        line: the line of a label in the frame's index. It is slow, so only for messages.
        title_line: that of a lone cell just above the table, which may be a title or a broken row.
        is_typed: for a sheet, which cells hold numbers rather than text.
        shapes: for a map, a GeoSeries in the rows of the frame.
    """

    path: Path
    options: TableOptions
    frame: pd.DataFrame
    line: Callable[[int], int] | None = None
    title_line: int | None = None
    has_header: bool = False
    is_typed: pd.DataFrame | None = None
    shapes: Any = None

    def pruned(self) -> Cells:
        """Without its empty rows and columns. With no header, the columns are then called 1, 2, 3 and so on."""
        frame, is_typed = self.frame, self.is_typed
        suspects = frame[frame.iloc[:, 0] == ""]
        if len(suspects):
            frame = frame.drop(suspects.index[(suspects.isna() | (suspects == "")).all(axis=1)])
        kept = (frame.columns if self.has_header else frame.iloc[:1].to_numpy().ravel()) != ""
        kept[~kept] = (frame.loc[:, ~kept] != "").any()
        names = frame.columns[kept] if self.has_header else [str(number + 1) for number in range(kept.sum())]
        is_typed = None if is_typed is None else is_typed.loc[frame.index, kept].set_axis(names, axis=1)
        return replace(
            self, frame=(frame if kept.all() else frame.loc[:, kept]).set_axis(names, axis=1), is_typed=is_typed
        )

    def where(self, row: int) -> str:
        """Row −1 is the header."""
        label = self.frame.index[row] if row >= 0 else 0
        return f"{self.path}, row {row + 1}" if self.line is None else f"{self.path}, line {self.line(label)}"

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
        """The same table with its first row as the column names, if it has none. Only the first may be left out."""
        if not self.has_header:
            names = self.frame.iloc[0].tolist()
            frame, is_typed = (
                None if part is None else part.iloc[1:].set_axis(names, axis=1) for part in (self.frame, self.is_typed)
            )
            return replace(self, frame=frame, is_typed=is_typed, has_header=True).under_header()
        names = self.frame.columns
        if "" in names[1:]:
            raise ValueError(f"{self.where(-1)}: column {list(names).index('', 1) + 1} has no name. {SKIP_ADVICE}")
        if not names.is_unique:
            twice = examples(names[names.duplicated()].unique())
            raise ValueError(f"{self.where(-1)}: several columns are called {twice}. {SKIP_ADVICE}")
        return self


def count_titles(path: Path, rows: list[list[str]], options: TableOptions) -> int:
    """How many of a file's first `rows` stand above its table."""

    def is_remark(cells: list[str], below: list[str]) -> bool:
        """As in "#Nodes 5" or "#1 2". A header such as "#Drug 1,Drug 2" or "#,2019" is none."""
        if not cells[0].startswith(COMMENT_MARKS) or not rows[-1][0].isdecimal():
            return False
        is_above_names = re.search(r"\d", "".join(cells)) and not re.search(r"\d", "".join(below))
        if len(cells) != len(rows[-1]) or below[0].startswith(COMMENT_MARKS) or is_above_names:
            return True
        figure = r"\d[\d.]*" if options.separator == " " else r"(?!(19|20)\d\d$)\d[\d.]*"
        has_figure = any(re.fullmatch(figure, cell.lstrip("#%/ ")) for cell in cells[:2])
        return has_figure and not (options.header and below[0].isdecimal())

    def is_title(cells: list[str]) -> bool:
        filled = [bool(cell.strip(' \t"')) for cell in cells]
        return sum(filled) == 1 and filled != [False, True]  # which heads an unnamed index and one column

    if not rows:
        raise ValueError(f"{path} is empty.")
    is_above = (is_title(cells) or is_remark(cells, below) for cells, below in pairwise([*rows, [""]]))
    count = next((row for row, above in enumerate(is_above) if not above), 0) if options.skip is None else 0
    if len(rows[count]) > MAX_COLUMNS:
        raise ValueError(f"{path} has {len(rows[count]):,} columns, and a table may have at most {MAX_COLUMNS:,}.")
    return count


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
