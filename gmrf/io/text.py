"""Delimited text. Arrow splits it into cells; the rest finds the table, and the line of each row."""

import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gmrf.io.cells import COMMENT_MARKS, SAMPLE, SKIP_ADVICE, Cells, TableOptions, count_titles

_COMMENT = rb"[#%]+(?:[ \t].*)?$"
_QUOTED = rb'"[^"]*+(?:""[^"]*+)*+"'

StaysText = Callable[[list[str]], set[str]]  # picks among the columns' names


def text_cells(path: Path, data: bytes, options: TableOptions, stays_text: StaysText | None = None) -> Cells:
    """The table in UTF-8 `data`. The arguments are those of `read_cells`."""
    has_comments = options.skip is None and data.startswith((b"#", b"%"))
    above = rb"(?m)(?:.*\n?){%d}(?:(?:%s|[ \t]*)\n)*+" % (options.skip or 0, _COMMENT if has_comments else b"")
    start = re.match(above, data).end()  # type: ignore[union-attr]
    sample = _first_lines(data, start)
    options = replace(options, separator=options.separator or _find_separator(sample))
    separator = str(options.separator).encode()
    has_comments |= separator == b" "

    head = _head(sample, separator, has_comments)
    titles = count_titles(path, [cells for _, cells in head], options)
    lines = [data.count(b"\n", 0, start + offset) + 1 for offset, _ in head[: titles + 1]]
    text = _Text(path, data[start + head[titles][0] :], separator, has_comments, len(head[titles][1]), lines[-1])
    text = text.tidied() if text.is_untidy() else text
    title_line = lines[-2] if titles and not head[titles - 1][1][0].startswith(COMMENT_MARKS) else None
    if stays_text is not None and options.header is not False:
        with suppress(pa.ArrowInvalid):  # some column needs a closer look
            return Cells(path, options, text.with_numbers(options, stays_text), text.line, title_line, True).pruned()
    return Cells(path, options, text.whole(), text.line, title_line).pruned()


@dataclass(frozen=True)
class _Text:
    """The bytes of a table, from its first row on. Rows count from 0, and an empty line is a row."""

    path: Path
    data: bytes
    separator: bytes
    has_comments: bool
    width: int
    first_line: int

    def line(self, row: int) -> int:
        starts = np.flatnonzero(np.frombuffer(b"\n" + _masked(self.data, self.separator), np.uint8) == ord("\n"))
        return self.first_line + self.data.count(b"\n", 0, starts[row])

    def is_untidy(self) -> bool:
        """Whether Arrow might misread it without complaint."""
        signs = [b' "', *[b"\n#", b"\n%"] * self.has_comments]
        signs += [b"\t", b"  ", b" \n", b"\n "] * (self.separator == b" ")
        has_signs = any(
            all(part in self.data for part in (sign[-1:], sign[:1], sign)) for sign in signs
        )  # bytes are quick
        return has_signs or self.data.startswith(b" ") or self.data.endswith(b" ")

    def tidied(self) -> "_Text":
        """Without comments and stray spaces, and with every line where it was."""
        data, quoted = self.data, _opening(self.separator) + b"(%s)" % _QUOTED
        if self.separator == b" ":
            data, quoted = data.replace(b"\t", b" "), quoted + rb"|^ +| +$| +(?= )"
        parts = [rb"^[ \t%s]+$" % re.escape(self.separator), *[b"^" + _COMMENT] * self.has_comments, quoted]
        return replace(self, data=re.sub(b"(?m)" + b"|".join(parts), rb"\1", data))

    def whole(self) -> pd.DataFrame:
        """Every cell as text."""
        misfits = []

        def refuse(row: Any) -> str:
            misfits.append(row)
            return "error"

        with suppress(pa.ArrowInvalid):
            return _frame(self._checked(self._split()))
        try:
            return _frame(self._checked(self.tidied()._split(on_misfit=refuse)))
        except pa.ArrowInvalid as error:
            self._check_quotes()
            if not misfits:
                raise ValueError(f"{self.path} cannot be read as a table: {error}") from None
        line = self.line(misfits[0].number - 1)
        raise ValueError(
            f"{self.path}, line {line}: expected {self.width} cells as on line {self.first_line}, but found "
            f"{misfits[0].actual_columns}. {SKIP_ADVICE if line - self.first_line < 20 else ''}".strip()
        )

    def with_numbers(self, options: TableOptions, stays_text: StaysText) -> pd.DataFrame:
        """The rows under the header. Columns that start with numbers as programs write them are read as such."""
        sample = replace(self, data=_first_lines(self.data, 0))._split()
        cells = pa.concat_arrays([column.combine_chunks() for column in sample.columns])
        names = _trimmed(pa.chunked_array([cells.take(np.arange(self.width) * len(sample))])).to_pylist()

        def count(pattern: str) -> np.ndarray:
            return np.array(pc.match_substring_regex(cells, pattern)).reshape(self.width, -1)[:, 1:].sum(axis=1)

        known = (~np.array(pc.is_in(cells, pa.array(options.missing_words)))).reshape(self.width, -1)[:, 1:].sum(axis=1)
        is_number = (known > 0) & (count(r"^-?\d+(\.\d*)?([eE][+-]?\d+)?$") >= known)
        types = np.full(self.width, pa.float64())
        if options.decimal == "," or (options.decimal is None and self.separator != b","):
            # A point may stand between thousands, until a cell shows otherwise. As whole numbers, such cells fail.
            types[count(r"\.") == count(r"^-?[1-9]\d?\d?\.\d{3}$")] = pa.int64()
        is_number &= ~pd.Index(names).isin(stays_text(names))
        if self.separator != b"," or b'"' in self.data:
            is_number[np.flatnonzero(count(r"\.0+$"))[:1]] = False  # as text, 1.0 still shows the decimal mark
        chosen = {str(place): types[place] for place in np.flatnonzero(is_number)}
        table = self._split(chosen, options.missing_words, skip=1)
        return _frame(self._checked(table, skip=1)).set_axis(names, axis=1).set_axis(pd.RangeIndex(len(table)) + 1)

    def _split(self, types: Any = (), missing: Any = (), skip: int = 0, on_misfit: Any = None) -> pa.Table:
        names = list(map(str, range(self.width)))
        # A block should fit the cache, but must hold a row, however long.
        block = min(2**31 - 1, 2**20 + (len(self.data) if on_misfit else 4096 * self.width))
        return pyarrow.csv.read_csv(
            pa.BufferReader(self.data),
            pyarrow.csv.ReadOptions(
                column_names=names, skip_rows_after_names=skip, block_size=block, use_threads=not on_misfit
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator.decode(),
                newlines_in_values=b'"' in self.data,
                ignore_empty_lines=False,
                invalid_row_handler=on_misfit,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.large_string()) | dict(types),
                null_values=missing,
            ),
        )

    def _checked(self, table: pa.Table, skip: int = 0) -> pa.Table:
        has_few_quotes = self.data.rfind(b'"') < 2**16
        if has_few_quotes or self.data.count(b'"') % 2 or self.data.count(b"\n", 0, -1) >= len(table) + skip:
            self._check_quotes()
        return table

    def _check_quotes(self) -> None:
        """A stray quotation mark would swallow the rows below it."""
        quoted = re.compile(_opening(self.separator) + _QUOTED[:-1] + b'("?)')
        for cell in quoted.finditer(self.data, 0, self.data.rfind(b'"') + 1):
            follower = self.data[cell.end() : cell.end() + 1]
            if not cell[1] or (b"\n" in cell[0] and follower not in b"\n " + self.separator):
                line = self.first_line + self.data.count(b"\n", 0, cell.start())
                raise ValueError(f"{self.path}, line {line}: a quotation mark is never closed.")


def _first_lines(data: bytes, start: int) -> bytes:
    lines = re.compile(rb"(?:.*\n?){%d}" % SAMPLE).match(data, start)[0]  # type: ignore[index]
    return lines if len(lines) < 2**17 else b"".join(lines.splitlines(keepends=True)[: SAMPLE // 8])


def _opening(separator: bytes) -> bytes:
    """The pattern of a place where a quotation mark would open a cell."""
    return rb"(?<![^\n%s])%s" % (re.escape(separator), b" *+" * (separator != b" "))


def _masked(data: bytes, separator: bytes) -> bytes:
    """With quoted cells blotted out, so that every separator and line end that is left is a real one."""
    blots = bytes.maketrans(b"\n" + separator, b"__")
    return re.sub(_opening(separator) + _QUOTED, lambda cell: cell[0].translate(blots), data) if b'"' in data else data


def _head(sample: bytes, separator: bytes, has_comments: bool) -> list[tuple[int, list[str]]]:
    """Where each row that is not empty starts, and its cells as far as the layout needs them."""
    rows = []
    for line in re.finditer(rb".+", _masked(sample, separator)):
        if line[0].strip(b' \t"' + separator) and not (has_comments and re.match(_COMMENT, line[0])):
            rows.append((line.start(), line[0].decode().split(None if separator == b" " else separator.decode())))
    return rows


def _find_separator(sample: bytes) -> str:
    """The one that splits most rows into the same number of cells. Spaces are the last resort."""

    def regularity(separator: str) -> float:
        rows = _head(sample, separator.encode(), True) if separator == " " or separator.encode() in sample else []
        return max(Counter(len(cells) for _, cells in rows if cells[1:]).values(), default=0) / max(len(rows), 1)

    scores = {separator: regularity(separator) for separator in "\t;,|"}
    best = max(scores, key=scores.__getitem__)
    return " " if scores[best] <= 0.5 and regularity(" ") > scores[best] else best


def _frame(table: pa.Table) -> pd.DataFrame:
    columns = [_trimmed(column) if column.type == pa.large_string() else column for column in table.columns]
    return pa.table(columns, table.column_names).to_pandas()


def _trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without spaces around cells, and without the apostrophe by which `write_table` keeps a formula from running."""
    buffers = (chunk.buffers()[2] or b"" for chunk in column.chunks)
    if all(np.frombuffer(buffer, np.int8).min(initial=127) > ord("'") for buffer in buffers):
        return column  # a look at the bytes takes a fraction of the time of any work on the cells
    column = pc.utf8_trim_whitespace(column)
    is_guarded = pc.any(pc.starts_with(column, "'")).as_py()
    return pc.replace_substring_regex(column, r"^'('*[=+@-].)", r"\1") if is_guarded else column
