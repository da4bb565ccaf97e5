"""The options that `gmrf generate` and `gmrf sweep` share."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import gmrf
from gmrf.cli.inputs import Reading, names

NUM_BLOCKS, SHARE_BETWEEN_BLOCKS = 10, 0.05
BOTH_HOMOPHILIES = (
    "class_homophily is the share of edges that join equal classes. homophily is the correlation across edges of the "
    "hidden numbers behind them."
)


class Family(StrEnum):
    watts_strogatz = "watts-strogatz"
    barabasi_albert = "barabasi-albert"
    block_model = "block-model"
    grid = "grid"
    geometric = "geometric"
    nearest_neighbours = "nearest-neighbours"
    spatial_power_law = "spatial-power-law"


GraphOption = Annotated[Family, typer.Option(help="The kind of random graph.")]
NodesOption = Annotated[int, typer.Option(min=10, help="Its size. A grid takes the nearest square.")]


@dataclass(frozen=True)
class Design:
    """What to draw, on a random graph or on one from a file."""

    degree: Annotated[int, typer.Option(min=2, help="Its mean degree, roughly. A grid has 4.")] = 6
    edges: Annotated[Path | None, typer.Option(metavar="FILE", help="Your own graph, not a random one.")] = None
    features: Annotated[int, typer.Option(min=0, help="The number of features.")] = 4
    feature_signal: Annotated[
        float | None, typer.Option(min=0, max=1, help="The share of a blind guess's error that the features remove.")
    ] = None
    classes: Annotated[int | None, typer.Option(min=2, help="The number of classes.")] = None
    class_homophily: Annotated[
        str | None, typer.Option(metavar="A,B", help="The share of edges that join equal classes, or several.")
    ] = None
    class_shares: Annotated[
        str | None, typer.Option(metavar="A,B", help="With that, the classes' relative sizes. Default: equal.")
    ] = None
    homophily: Annotated[
        str | None, typer.Option(metavar="A,B", help="In place of classes: a number's correlation across edges.")
    ] = None

    def graph(self, family: Family, size: int, reading: Reading, seed: int) -> Any:
        return reading.graph(self.edges) if self.edges else _random_graph(family, size, self.degree, seed)

    def levels(self, **others: str | None) -> tuple[str, dict[str, Any]]:
        """The keyword of `generate` that was given levels, and those by how they were typed; none if none was."""
        knobs = {"class_homophily": self.class_homophily, "homophily": self.homophily, **others}
        given = [knob for knob, listing in knobs.items() if listing is not None]
        if len(given) > 1:
            raise ValueError(f"Give {_flag(given[0])} or {_flag(given[1])}, not both.")
        return (given[0], dict(_numbers(given[0], knobs[given[0]] or ""))) if given else ("homophily", {})

    def options(self) -> dict[str, Any]:
        """The other keywords of `generate`."""
        options: dict[str, Any] = {"num_features": self.features, "num_classes": self.classes}
        if self.class_shares is not None:
            options["class_shares"] = [share for _, share in _numbers("class_shares", self.class_shares)]
        return options if self.feature_signal is None else options | {"feature_signal": self.feature_signal}


def _flag(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


def _numbers(keyword: str, listing: str) -> list[tuple[str, float]]:
    try:
        return [(text, float(text)) for text in names(listing) or [listing]]
    except ValueError:
        raise ValueError(f"{_flag(keyword)} takes numbers with commas between them, not {listing!r}.") from None


def _random_graph(family: Family, size: int, degree: int, seed: int) -> Any:
    import numpy as np

    match family:
        case Family.watts_strogatz:
            return gmrf.synthetic.watts_strogatz(size, degree // 2 * 2, seed=seed)
        case Family.barabasi_albert:
            return gmrf.synthetic.barabasi_albert(size, degree // 2, seed)
        case Family.block_model:
            sizes = np.bincount(np.arange(size) % NUM_BLOCKS)
            shares = (1 - SHARE_BETWEEN_BLOCKS) * NUM_BLOCKS * np.eye(NUM_BLOCKS) + SHARE_BETWEEN_BLOCKS
            return gmrf.synthetic.block_model(sizes.tolist(), (degree / size * shares).clip(max=1), seed)
        case Family.grid:
            return gmrf.synthetic.grid(round(size**0.5))
        case Family.geometric:
            return gmrf.synthetic.geometric(size, degree, seed)
        case Family.nearest_neighbours:
            return gmrf.synthetic.nearest_neighbours(size, degree - 1, seed)
        case Family.spatial_power_law:
            return gmrf.synthetic.spatial_power_law(size, degree, seed)
