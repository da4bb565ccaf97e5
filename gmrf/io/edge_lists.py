"""Edge lists: telling a header from a first edge, and finding the two columns of ids."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from gmrf.graph import build
from gmrf.graph.ids import examples
from gmrf.io.cells import COMMENT_MARKS, SAMPLE, SKIP_ADVICE, Cells, TableOptions
from gmrf.io.columns import NUMBER, as_numbers, as_text, refuse_cells
from gmrf.io.text import text_cells

MATRIX_ADVICE = (
    "looks like a matrix, but one is read only if it is a square of numbers that is symmetric or all 0 and 1. "
    "If it is an edge list, name its two columns of ids in the ends option."
)
_SOURCE = re.compile(r"(?i)#?(source|src|from|origin|focal)[ _.]?(node)?[ _.]?(id)?")
_TARGET = re.compile(r"(?i)(target|tgt|dst|dest|destination|to|neighbou?r)[ _.]?(node)?[ _.]?(id)?")
# These name the ends in a header, but are just as likely to be ids.
_SHORT_NAMES = [("u", "v"), ("i", "j"), ("node1", "node2"), ("node_1", "node_2"), ("id1", "id2")]
_ID_KIND = r"(?i)[(\[<]\D*[)\]>]|-+|n/a|(id|name|code|node|unit|text|str(ing)?|int(eger)?(32|64)?)s?"
_NO_VALUE = r"(?i)[-–—?.*]*|unk(nown)?|none|missing|n\.?[ad]\.?|tb[acd]|pending|undefined|not?[ _][a-z]+"
_NETWORKX = re.compile(rb"(?:[#%].*\n|\s)*+[^{\n]+([ \t,;|])\{(?:['\"].*)?\}[ \t]*(?:\n|$)")

Column = str | int


def edge_cells(path: Path, data: bytes, options: TableOptions) -> Cells:
    """As `text_cells`; but the attributes that NetworkX writes, as in `a b {'weight': 2.0}`, become columns."""
    if not (line := _NETWORKX.match(data)):
        return text_cells(path, data, options)
    quoted = re.sub(rb"(?m)\{.*\}(?=[ \t]*$)", lambda cell: b'"%s"' % cell[0].replace(b'"', b'""'), data)
    cells = text_cells(path, quoted, replace(options, separator=line[1].decode(), decimal="."))
    if cells.frame.shape[1] != 3:
        raise ValueError(f"{cells.where(0)}: the ids hold the separator. Write this list with another delimiter.")
    frame, attributes = cells.frame[["1", "2"]].assign(weight="1"), cells.frame["3"]
    while not (flat := attributes.str.replace(r"(.)\{([^{}]*: [^{}]*)?\}", r"\1dict", regex=True)).equals(attributes):
        attributes = flat  # the keys of an inner dict are not the edge's
    for name in dict.fromkeys(re.findall(r"[{ ]'([^'\n]+)': ", "\n".join(attributes.unique()))):
        pattern = rf"""[{{ ]'{re.escape(name)}': (?:np\.\w+\()?('[^']*'|"[^"]*"|[^,)}}]*)"""
        values = attributes.str.extract(pattern, expand=False).str.replace(r"""^['"]|['"]$""", "", regex=True)
        frame = frame.assign(**{name: values.fillna("1" if name == "weight" else "")})  # as NetworkX takes it
    return replace(cells, frame=frame, options=replace(cells.options, header=False))


def read_edges(
    cells: Cells, nodes: pd.Index | None, weight: Column | None, edge_type: Column | None, ends: Sequence[Column] | None
) -> build.Edges:
    if cells.frame.shape[1] < 2:
        raise ValueError(
            f"{cells.path} has one column, and an edge list needs two. "
            "If something else stands between the ids, set the separator option."
        )
    if not cells.has_header:
        named = [str(name) for name in (weight, edge_type, *(ends or ())) if name is not None]
        if _starts_with_header(cells, nodes, named):
            cells = cells.under_header()
        elif cells.title_line is not None:
            raise ValueError(
                f"{cells.path}, line {cells.title_line}: an edge needs two ids, and this line has one. {SKIP_ADVICE}"
            )
    if cells.frame.empty and nodes is None:
        raise ValueError(f"{cells.path} has a header but no edges.")

    pairs = pd.concat([cells.ids(name) for name in _end_columns(cells, ends, [weight, edge_type])], axis=1)
    if cells.line is not None and len(pairs):
        _refuse_second_header(cells, pairs)
        _refuse_units(cells, pairs, nodes)
        _refuse_comments(cells, pairs, nodes)
    weights = types = None
    if weight is not None:
        weights = as_numbers(cells, cells.column(weight))
        refuse_cells(cells, cells.column(weight), ~(weights >= 0), "is not a weight, which is 0 or more.")
    if edge_type is not None:
        as_typed = replace(cells, options=replace(cells.options, missing=()))
        types = as_text(as_typed, cells.ids(edge_type))
    return build.Edges(*build.number_edges(build.endpoints(pairs), nodes, str(cells.path)), weights, types)


def names_ends(names: list[str]) -> bool:
    """Whether a row reads like the header of an edge list."""
    return bool(_usual_ends(names)) or tuple(name.casefold() for name in names[:2]) in _SHORT_NAMES


def _usual_ends(names: Sequence[str]) -> list[str] | None:
    sources, targets = (list(filter(pattern.fullmatch, names)) for pattern in (_SOURCE, _TARGET))
    return sources + targets if len(sources) == len(targets) == 1 else None


def _starts_with_header(cells: Cells, nodes: pd.Index | None, named: list[str]) -> bool:
    if cells.options.header is not None:
        return cells.options.header
    first, below = cells.frame.iloc[0], cells.frame.iloc[1:]
    wanted = [name.casefold() for name in named if not name.isdecimal()]
    if _usual_ends(first.tolist()) or first.str.casefold().isin(wanted).any():
        return True
    if first.iloc[0] == "":  # pandas and R leave the row numbers unnamed
        return below.iloc[:, 0].str.isdecimal().all() and below.iloc[:, 0].is_unique

    ids = first.iloc[:2]
    if ids.str.fullmatch(NUMBER["."]).any():
        return False
    if nodes is not None:
        return not nodes.astype(str).isin(ids).any()
    if any(below[name].isin(ids).any() for name in ids.index):
        return False
    # A word above numbers is a name, and a number is not.
    is_number = cells.frame.head(100).apply(lambda column: column.str.fullmatch(NUMBER["."]))
    if len(below) and (is_number.iloc[1:].all() & ~is_number.iloc[0]).any():
        return True
    if is_number.iloc[0].any():
        return False
    raise ValueError(f"{cells.where(0)}: {examples(ids)} may be column names or an edge. Set the header option.")


def _end_columns(cells: Cells, ends: Sequence[Column] | None, others: list[Column | None]) -> Sequence[Column]:
    if ends is not None:
        if isinstance(ends, str) or len(ends) != 2:
            raise ValueError(f"Name two columns in the ends option, not {ends!r}.")
        return ends
    taken = ["", *(cells.column(name).name for name in others if name is not None)]
    names = [name for name in cells.frame.columns if name not in taken]
    if usual := _usual_ends(names):
        return usual
    for pair in _SHORT_NAMES:
        if set(pair) <= {name.casefold() for name in names}:
            return pair
    advice = "Name the two columns of ids in the ends option."
    if len(names) < 2:
        raise ValueError(f"{cells.path} has no two columns left for the ends of the edges. {advice}")
    is_bit = cells.frame[names[:2]][:SAMPLE].isin(["0", "1"]).to_numpy()
    is_binary = min(len(names), len(is_bit)) > 2 and is_bit.mean() > 0.8
    if is_binary or (len(names) > 4 and len(names) - len(cells.frame) in (0, 1)):
        raise ValueError(f"{cells.path} {MATRIX_ADVICE}")
    return names[:2]


def _refuse_second_header(cells: Cells, pairs: pd.DataFrame) -> None:
    """A header among the edges, as export details above it or joined files leave, would become two nodes."""
    (source, sources), (target, targets) = pairs.items()
    rows = list(np.flatnonzero((sources == source) & (targets == target))) if cells.has_header else []
    if cells.options.header is None and cells.options.skip is None and not _usual_ends(list(pairs)):
        rows += [row for row, *ids in pairs.head(20).reset_index(drop=True).itertuples() if _usual_ends(ids)]
    if rows:
        row = int(min(rows))
        raise ValueError(f"{cells.where(row)}: {examples(pairs.iloc[row])} is a header, not an edge. {SKIP_ADVICE}")


def _refuse_units(cells: Cells, pairs: pd.DataFrame, nodes: pd.Index | None) -> None:
    """A row of units or types under the header would become nodes, which no other edge has."""
    ids = pairs.iloc[0]
    if not cells.has_header or ids.str.fullmatch(NUMBER["."]).any() or (nodes is not None and nodes.isin(ids).any()):
        return
    head = cells.frame.head(SAMPLE)
    is_number = head.apply(lambda column: column.str.fullmatch(NUMBER["."]))
    is_word = ~is_number.iloc[0] & ~head.iloc[0].isin(cells.options.missing_words)
    heads_numbers = is_word & is_number.iloc[1:].all() & (len(head) > 1)
    has_unit = (heads_numbers & ~head.iloc[0].str.fullmatch(_NO_VALUE)).drop(ids.index).any()
    is_odd = heads_numbers[ids.index].all() or has_unit or ids.str.fullmatch(_ID_KIND).all()
    if is_odd and not pairs.iloc[1:].isin(ids.tolist()).any(axis=None):
        raise ValueError(
            f"{cells.where(0)}: {examples(head.iloc[0])} look like units or types, not an edge. "
            "Remove that line or, if it is one, list every id in nodes."
        )


def _refuse_comments(cells: Cells, pairs: pd.DataFrame, nodes: pd.Index | None) -> None:
    """A line such as `#1 2` is a comment, unless the file shows that ids may start so, as hashtags do."""
    (_, sources), (_, targets) = pairs.items()
    for mark in COMMENT_MARKS if nodes is None else ():
        if (is_marked := sources.str.startswith(mark)).any():
            bare, others = sources[is_marked].str.lstrip(mark), pd.concat([sources[~is_marked], targets[~is_marked]])
            is_apart = others.str.isdecimal().all() or not targets[is_marked].isin(others).any()
            is_doubtful = cells.options.separator == " " or is_apart or bare.isin(others).any()
            if is_doubtful and len(others) and not targets.str.startswith(mark).any():
                fault = "starts like a comment. Remove the line or, if that is an id, list every id in nodes."
                refuse_cells(cells, sources, is_marked, fault)
