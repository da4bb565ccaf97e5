"""`gmrf fit`."""

from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import gmrf
from gmrf.cli.console import Display, say
from gmrf.cli.files import Files, Nodes
from gmrf.cli.inputs import names, option
from gmrf.cli.maps import check_output, places_on_page, write_output
from gmrf.cli.options import MapOutput, Plot, Seed, check_outputs

Family = StrEnum("Family", "normal poisson binomial negative_binomial")
Field = StrEnum("Field", "bym2 icar leroux independent")
Trend = StrEnum("Trend", "walks ar1 shared")


@dataclass(frozen=True)
class Formula:
    """The options that say what to fit."""

    target: Annotated[str, option("The outcome. Rows where it is empty are predicted.")]
    family: Annotated[
        Family | None, typer.Option(help="Default: poisson with --exposure, binomial with --trials, else normal.")
    ] = None
    exposure: Annotated[str | None, option("Expected counts, or the population at risk.")] = None
    trials: Annotated[str | None, option("What a binomial count is out of. Default: 1.")] = None
    features: Annotated[str | None, option("Columns that get a slope. Default: none.", "A,B")] = None
    field: Annotated[
        Field | None, typer.Option(help="The effect of each node. Default: bym2, or icar for negative_binomial.")
    ] = None
    time: Annotated[str | None, option("Years or dates. A node may then have many rows.")] = None
    trend: Annotated[
        Trend,
        typer.Option(help="With --time, a shared walk and: a walk for each node; an AR1 field; or nothing more."),
    ] = Trend.walks

    def table(self, files: Files, wants_all: bool) -> tuple[Any, Nodes]:
        """The model's columns, under the names that were typed and indexed by node and time; and all that was read."""
        import pandas as pd

        from gmrf.io import find_column

        wanted = [*filter(None, [self.target, self.exposure, self.trials, self.time]), *names(self.features)]
        if self.target.casefold() in map(str.casefold, wanted[1:]):
            raise ValueError(f"The target {self.target!r} cannot have a second role in the model.")
        nodes = files.nodes(None if wants_all else wanted, repeats=bool(self.time))
        whole, path = nodes.table, files.node_file
        table = pd.DataFrame({name: whole[find_column(whole.columns, name, path)] for name in wanted})
        table = table.rename_axis("node")
        return table.set_index(_times(table.pop(self.time)), append=True) if self.time else table, nodes

    def model(self, graph: Any) -> Any:
        terms = gmrf.terms
        family = self.family or ("poisson" if self.exposure else "binomial" if self.trials else "normal")
        # The negative binomial's own noise cannot be told from the independent part of BYM2.
        field = self.field or (Field.icar if family == "negative_binomial" else Field.bym2)
        on_graph = {Field.bym2: terms.BYM2, Field.icar: terms.ICAR, Field.leroux: terms.Leroux}.get(field)
        total: Any = on_graph(graph, "node") if on_graph else terms.Independent("node")
        if self.time:
            walk = terms.RandomWalk(self.time)
            sums = {
                Trend.walks: total + walk + terms.Independent("node") * walk,
                Trend.ar1: total * terms.AR1(self.time) + walk,
            }
            total = sums.get(self.trend, total + walk)
        return gmrf.LatentModel(terms.Linear(names(self.features)) + total if self.features else total, str(family))


def fit(
    formula: Formula,
    files: Files,
    display: Display,
    level: Annotated[float, typer.Option(min=0.01, max=0.9999, help="Of the intervals.")] = 0.9,
    above: Annotated[float | None, option("The threshold of exceedance. Default: the overall rate.", "RATE")] = None,
    output: MapOutput = None,
    plot: Plot = None,
    save: Annotated[Path | None, typer.Option(metavar="MODEL", help="Keep the fit, with its table.")] = None,
    seed: Seed = 0,
) -> None:
    """Fit a Bayesian model of counts or numbers on a graph, such as a disease map.

    Writes node, rate, std, lower, upper, exceedance, fitted, observed.

    \b
    Examples:
      gmrf fit counties.gpkg --target cases --exposure expected --features income -o rates.gpkg --plot map.png
      gmrf fit edges.csv panel.csv --target cases --exposure population --time year -o rates.csv
      gmrf fit edges.csv nodes.csv --target votes --family binomial --trials ballots --field leroux
    """
    check_outputs(files.paths, output, plot, save, may_be_map=True)
    with display.working("Fitting"):
        # A picture of an edge list looks for coordinates among all the columns.
        table, nodes = formula.table(files, wants_all=not (plot is None or files.is_map or files.coordinates))
        check_output(files, nodes, output)
        graph, sizes = files.graph_of(nodes), {"exposure": formula.exposure, "trials": formula.trials}
        progress = (lambda message: None) if display.quiet else say
        found = formula.model(graph).fit(table, formula.target, **sizes, seed=seed, progress=progress)
        y, size = table[formula.target], table.get(formula.exposure or formula.trials, 1.0)
        above = float(y.sum() / (y.notna() * size).sum()) if above is None else above
        rows = found.predict(level=level, of="rate").rename(columns={"mean": "rate"})
        rows = rows.assign(exceedance=found.exceedance(above), fitted=rows.rate * size, observed=y)
        summary = found.summary()
        facts = summary.facts | {"WAIC": round(found.waic), "threshold": above}
    del facts["rows"]  # in JSON, that is the table's name
    rows = rows.reset_index(formula.time) if formula.time else rows
    if output is not None:
        write_output(files, nodes, rows, output)
    if save is not None:
        gmrf.save(found, save)
    display.report(replace(summary, facts=facts, notes=(*graph.notes, *summary.notes)), None if output else rows)
    if plot is not None:
        _plot(graph, rows, places_on_page(graph, nodes, [formula.target]), formula.time, above, plot)


def _times(column: Any) -> Any:
    import pandas as pd

    if column.dtype.kind == "f":
        return column.astype(int) if (column % 1 == 0).all() else column
    dates = pd.to_datetime(column, format="ISO8601", errors="coerce")
    if len(others := column[dates.isna() & column.notna()]):
        raise ValueError(
            f"--time takes numbers or year-month-day, but node {others.index[0]!r} has {others.iloc[0]!r}."
        )
    return dates


def _plot(graph: Any, rows: Any, places: Any, time: str | None, threshold: float, path: Path) -> None:
    """A panel is drawn at its last time."""
    last = rows[rows[time] == rows[time].max()] if time else rows
    shown = last[["rate", "std", "exceedance"]].groupby(level=0).mean().reindex(graph.nodes)
    when = f", {time} {last[time].astype(str).iloc[0]}" if time else ""
    (axes,) = places.panels(3)
    gmrf.plot.estimate(graph, shown.rate, shown["std"], places, axes[:2], f"rate{when}")
    chances = {"title": f"chance of a rate above {threshold:.3g}", "cmap": "coolwarm", "vmin": 0, "vmax": 1}
    gmrf.plot.values(graph, shown.exceedance, places, axes[2], **chances)
    gmrf.plot.save(axes, path)
