"""Synthetic stand-ins for a real table."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from gmrf.graph import Graph
from gmrf.graph.shapes import without_shapes
from gmrf.graph.values import node_columns, shaped_like
from gmrf.graph.wild_values import blanked
from gmrf.inference.conditioning import condition, in_model_order
from gmrf.models import Model
from gmrf.sampling import sample
from gmrf.synthetic.measurement import are_numbers, may_be_codes, measures
from gmrf.synthetic.shares import balanced_offsets
from gmrf.synthetic.texture import synthesised, transport

MAX_WIDTH, MAX_CODES = 200, 50
CLEAR = 0.1  # a homophily, or a difference of two, that is more than chance


def lookalike(graph: Graph | Model, table: Any, seed: int = 0) -> Any:
    """A new table on `graph`, with no gaps, in the form of `table`: a DataFrame, a Series or an array.

    Each column holds the values of the real one, about as often, so it keeps its skew, bounds and type. The columns are
    as smooth as the real ones, and as related to each other, at every scale. Text, booleans and categories are
    classes, and so are a few whole numbers if neighbours agree or disagree on them with no regard to their order.

    Given a model in place of the graph, this is a Gaussian draw from it, with the table's means and covariance.
    """
    # A stream of its own: with the noise of `generate`, the look-alike of a benchmark would be a copy.
    seeds = np.random.SeedSequence([seed, 1])
    if isinstance(graph, Model):
        return _from_model(graph, table, *seeds.generate_state(2).tolist())
    if not isinstance(graph, Graph):
        raise TypeError(f"Expected a gmrf.Graph or a model, not {type(graph).__name__}.")
    table = table.toarray() if issparse(table) else without_shapes(table)
    frame = pd.DataFrame(graph.align(table, "table")).set_axis(graph.nodes)
    columns = [_Column.of(graph, values) for _, values in frame.items()]
    widths = [column.width for column in columns]
    if not 0 < sum(widths) <= min(MAX_WIDTH, graph.num_nodes - 1):
        widest = f"; {frame.columns[np.argmax(widths)]!r} has {max(widths):,}" if max(widths, default=0) > 2 else ""
        raise ValueError(
            f"The table needs from 1 to {MAX_WIDTH} columns, and fewer than its rows, but has {sum(widths):,}. "
            f"Each class counts as one{widest}."
        )

    def codes(scores: np.ndarray) -> list[np.ndarray]:
        parts = np.split(scores, np.cumsum(widths)[:-1], axis=1)
        return [column.codes_for(part) for column, part in zip(columns, parts, strict=True)]

    def encoded(codes: list[np.ndarray]) -> np.ndarray:
        return np.hstack([column.encoding[own] for column, own in zip(columns, codes, strict=True)])

    real = encoded([column.codes for column in columns])
    scores = synthesised(graph, real, lambda scores: encoded(codes(scores)), np.random.default_rng(seeds))
    drawn = [column.values.iloc[own].set_axis(graph.nodes) for column, own in zip(columns, codes(scores), strict=True)]
    if isinstance(table, pd.Series):
        return drawn[0].rename(table.name)
    alike = pd.concat(drawn, axis=1).set_axis(frame.columns, axis=1)
    return alike if isinstance(table, pd.DataFrame) else alike.to_numpy(copy=True).reshape(np.shape(table))


@dataclass(frozen=True)
class _Column:
    """A column as positions among its different `values`, which ascend if they are numbers.

    Attributes:
        codes: (nodes,), −1 where the value is unknown.
        encoding: (values + 1, width) each value as standardised numbers, then NaN. Classes have a column each.
    """

    values: pd.Series
    codes: np.ndarray
    encoding: np.ndarray

    @classmethod
    def of(cls, graph: Graph, column: pd.Series) -> "_Column":
        known = column.dropna().infer_objects()
        if known.empty:
            raise ValueError(f"Column {column.name!r} has no known values.")
        if are_numbers(known) and not _are_codes(graph, column, known):
            values = _without_wild_values(known).drop_duplicates().sort_values()
            numbers = values.to_numpy(float)[:, None]
        else:
            if len(values := known.drop_duplicates()) > MAX_WIDTH:
                raise ValueError(f"Column {column.name!r} has {len(values):,} classes, past the limit of {MAX_WIDTH}.")
            numbers = np.eye(len(values))
        codes = pd.Index(values).get_indexer(column)
        seen = numbers[codes[codes >= 0]]
        numbers = (numbers - seen.mean(axis=0)) / (np.sqrt(seen.var(axis=0).mean()) or 1)
        return cls(values, codes, np.vstack([numbers, np.nan * numbers[0]]))

    @property
    def width(self) -> int:
        return self.encoding.shape[1]

    def codes_for(self, scores: np.ndarray) -> np.ndarray:
        """The real values, dealt out to the known cells in the order of (nodes, width) scores; and so to the rest."""
        known = self.codes >= 0
        if self.width > 1:
            shares = np.bincount(self.codes[known]) / known.sum()
            return (scores + balanced_offsets(scores[known], shares)).argmax(axis=1)
        order = np.argsort(scores[:, 0])
        codes = np.empty(len(scores), int)
        codes[order] = np.sort(self.codes[known])[np.maximum(np.cumsum(known[order]) - 1, 0)]
        return codes


def _without_wild_values(known: pd.Series) -> pd.Series:
    cells = known.to_numpy(float)[:, None]
    if np.isinf(cells).any():
        raise ValueError(f"Column {known.name!r} is infinite at node {known.index[np.isinf(cells).argmax()]}.")
    return known[~np.isnan(blanked(cells, known.index, [known.name])[0][:, 0])]


def _are_codes(graph: Graph, column: pd.Series, known: pd.Series) -> bool:
    """A few whole numbers stand for classes, unless their order shows on the graph, as that of counts does."""
    if not (2 < known.nunique() <= MAX_CODES and may_be_codes(known)):
        return False
    correlation = measures(graph, column, "regression").correlation
    adjusted = measures(graph, column, "classification").adjusted
    return abs(adjusted) > CLEAR and abs(correlation) < abs(adjusted) + CLEAR


def _from_model(model: Model, table: Any, filling_seed: int, draw_seed: int) -> Any:
    """A fit to a real map puts much variance into each component's level, so a plain draw would vary too little."""
    size, table = model.graph.num_nodes, in_model_order(model, table)
    cells = node_columns(model.graph, table, "table", allow_missing=True)
    cells, _ = blanked(cells, model.graph.nodes, getattr(table, "columns", None))
    real = condition(model, shaped_like(model.graph, table, cells)).sample(filling_seed).reshape(size, -1)
    draw = sample(model, draw_seed).reshape(size, -1)
    if size <= real.shape[1] or not np.ptp(real, axis=0).all():
        raise ValueError("The table needs more rows than columns, and no constant column.")
    scale = real.std(axis=0)
    draw = (draw - draw.mean(axis=0)) / scale
    moved = draw @ transport(draw.T @ draw / size, np.atleast_2d(np.corrcoef(real.T)), ridge=0)
    return shaped_like(model.graph, table, real.mean(axis=0) + moved * scale)
