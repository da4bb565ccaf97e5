"""A PyTorch Geometric GraphSAGE on the counties of 2012: trained on the likelihood, and as a base with intervals.

    python -m inference.own_model DATA

Each split trains on 60% of the nodes, stops on 20% and tests on 20%, as Jia and Benson (KDD 2020) do.
"""

import copy
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from torch_geometric.nn import GraphSAGE
from torch_geometric.utils import k_hop_subgraph

import gmrf
from gmrf.graph.regions import regions
from gmrf.torch import MarginalLikelihood
from inference import published
from inference.protocol import Problem, chosen_studies, kdd_problem, split

COUNTIES = "county_adjacency_2012"
OUTCOMES = ["income", "education", "unemployment", "election"]
# Batches in an epoch, epochs, and Adam's learning rate.
SCHEDULES = {"full": (1, 300, 0.01), "mini": (20, 50, 0.003)}


class Sage(torch.nn.Module):
    """The paper's network, with its data: two mean layers, and a linear one."""

    def __init__(self, problem: Problem, widths: tuple[int, int] = (16, 8), seed: int = 0) -> None:
        super().__init__()
        torch.manual_seed(seed)
        self.x, self.y = (torch.tensor(values.to_numpy(np.float32)) for values in (problem.X, problem.y))
        self.edges = problem.graph.to_pyg().edge_index
        self.body, self.head = GraphSAGE(self.x.shape[1], widths[0], 2, widths[1]), torch.nn.Linear(widths[1], 1)

    def forward(self, nodes: torch.Tensor | None = None) -> torch.Tensor:
        """At every node; or at a batch, from its two-hop neighbourhood alone."""
        if nodes is None:
            return self.head(self.body(self.x, self.edges).relu())[:, 0]
        around, edges, places, _ = k_hop_subgraph(nodes, 2, self.edges, relabel_nodes=True, num_nodes=len(self.x))
        return self.head(self.body(self.x[around], edges).relu())[places, 0]

    def residuals(self, nodes: torch.Tensor | None = None) -> torch.Tensor:
        return (self.y if nodes is None else self.y[nodes]) - self(nodes)


def squared_error(train: np.ndarray) -> Callable:
    mask = torch.tensor(train)
    return lambda residuals, nodes: (residuals[mask] if nodes is None else residuals).square().mean()


def epoch(model: Sage, loss: Callable, optimiser: torch.optim.Optimizer, train: np.ndarray, batches: int) -> None:
    labelled = torch.tensor(np.flatnonzero(train))
    for nodes in [None] if batches == 1 else labelled[torch.randperm(len(labelled))].chunk(batches):
        optimiser.zero_grad()
        loss(model.residuals(nodes), nodes).backward()
        optimiser.step()


def trained(problem: Problem, loss: MarginalLikelihood, train: np.ndarray, schedule: str, seed: int) -> tuple:
    """The prediction at the epoch with the least held-out loss, and α there."""
    (batches, epochs, rate), model, best = SCHEDULES[schedule], Sage(problem, seed=seed), np.inf
    optimiser = torch.optim.Adam([*model.parameters(), *loss.parameters()], rate)
    for _ in range(epochs):
        epoch(model, loss, optimiser, train, batches)
        with torch.no_grad():
            base = model()
            if (held_out := loss.held_out_loss(model.y - base)) < best:
                best, prediction, alpha = held_out, base + loss.propagate(model.y - base), loss.alpha.item()
    return prediction.numpy(), alpha


def scores(problem: Problem, seed: int) -> Iterator[tuple[str, float]]:
    train, test = split(len(problem.y), seed, train=0.6, test=0.2)
    loss = MarginalLikelihood(problem.graph, train, validation=~train & ~test)
    for schedule in SCHEDULES:
        prediction, alpha = trained(problem, copy.deepcopy(loss), train, schedule, seed)
        yield from {f"R², {schedule}": r2_score(problem.y[test], prediction[test]), f"α, {schedule}": alpha}.items()
    yield "R², published", published.KDD.loc[(COUNTIES, problem.y.name), "C-GNN"]


def gradients(problem: Problem, seed: int) -> Iterator[tuple[str, float]]:
    """The relative error of the float32 gradient at α = 0.95, beside a dense Gaussian's in float64."""
    (graph, _, y), model = problem, Sage(problem, seed=seed)
    train = split(len(y), seed, train=0.6)[0]
    scale = torch.tensor(np.where(graph.degrees > 0, graph.degrees, np.inf) ** -0.5)
    S, loss = (
        scale[:, None] * torch.tensor(graph.adjacency.toarray()) * scale,
        MarginalLikelihood(graph, train, alpha=0.95),
    )
    covariance = torch.linalg.inv(loss.beta * (torch.eye(len(S)) - loss.alpha * S))[train][:, train]
    law = torch.distributions.MultivariateNormal(torch.zeros(train.sum()), scale_tril=torch.linalg.cholesky(covariance))
    ours, dense = (
        torch.autograd.grad(value, [*loss.parameters(), *model.parameters()])
        for value in (loss(model.residuals()), -law.log_prob(model.residuals()[train].double()))
    )
    for name, part in {"α": slice(1), "β": slice(1, 2), "weights": slice(2, None)}.items():
        found, expected = (torch.cat([slope.ravel() for slope in slopes[part]]) for slopes in (ours, dense))
        yield name, float((found - expected).norm() / expected.norm())


def cost(problem: Problem, seed: int) -> Iterator[tuple[str, float]]:
    """CPU time over a whole training, with the two losses taking turns. The first epoch, which compiles, is apart."""
    train, start = split(len(problem.y), seed, train=0.6)[0], time.process_time()
    prepared = MarginalLikelihood(problem.graph, train)
    yield "s to prepare", time.process_time() - start
    for schedule, (batches, epochs, rate) in SCHEDULES.items():
        loss, (ours, plain) = copy.deepcopy(prepared), (Sage(problem, seed=seed) for _ in range(2))
        runs = [
            (ours, loss, torch.optim.Adam([*ours.parameters(), *loss.parameters()], rate)),
            (plain, squared_error(train), torch.optim.Adam(plain.parameters(), rate)),
        ]
        seconds = np.zeros((epochs, 2))
        for number, turn in np.ndindex(seconds.shape):
            start = time.process_time()
            epoch(*runs[turn], train, batches)
            seconds[number, turn] = time.process_time() - start
        likelihood, squared = 1000 * seconds[1:].mean(axis=0)
        yield from {f"ms, {schedule}": likelihood, f"ratio, {schedule}": likelihood / squared}.items()


def overfitted(problem: Problem, train: np.ndarray) -> torch.Tensor:
    """A wide network, with nothing to stop it."""
    centre, scale = problem.y[train].mean(), problem.y[train].std()
    model = Sage(problem._replace(y=(problem.y - centre) / scale), (64, 64))
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(400):
        epoch(model, squared_error(train), optimiser, train, 1)
    return centre + scale * model()


def coverage(problem: Problem, seed: int) -> Iterator[tuple[str, float]]:
    """Of 90% intervals at the test nodes; and the base's squared error in training, as a share of that in the test."""
    (graph, X, y), (train, test) = problem, split(len(problem.y), seed, train=0.6, test=0.2)
    trees = ExtraTreesRegressor(50, random_state=seed)
    for name, base in {"linear": LinearRegression(), "trees": trees, "GraphSAGE": partial(overfitted, problem)}.items():
        fit = gmrf.ResidualPropagation(base).fit(graph, X, y.where(train))
        yield name, y.between(*fit.predict_interval())[test].mean()
    squares = (y - fit.base_.predict()) ** 2
    yield "its training error", squares[train].mean() / squares[test].mean()


def gaps(problem: Problem, seed: int) -> Iterator[tuple[str, float]]:
    """Over a linear base: the coverage in a fifth of the map that has no label, and that of regional means."""
    graph, X, y = problem
    region = regions(graph.adjacency, np.arange(len(y)), 20, np.random.default_rng(seed))
    is_hidden = region % 5 == 0
    fit = gmrf.ResidualPropagation(LinearRegression()).fit(graph, X, y.mask(is_hidden))
    yield "hidden regions", y.between(*fit.predict_interval())[is_hidden].mean()
    draws = fit.fit(graph, X, y.where(split(len(y), seed, train=0.6)[0])).sample(seed, 400)
    ends = pd.DataFrame(draws.T).groupby(region).mean().quantile([0.05, 0.95], axis=1).to_numpy()
    yield "regional means", y.groupby(region).mean().between(*ends).mean()


STUDIES = {study.__name__: study for study in (scores, gradients, cost, coverage, gaps)}


def report(data: Path, name: str, seeds: range) -> None:
    rows = {}
    for outcome in OUTCOMES:
        problem = kdd_problem(data, COUNTIES, outcome)
        rows[outcome] = pd.DataFrame(dict(STUDIES[name](problem, seed)) for seed in seeds).mean()
    print(f"\n{name}, mean of {len(seeds)}\n{pd.DataFrame(rows).T.to_string(float_format='{:.3g}'.format)}", flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    folder, names, seeds = chosen_studies(__doc__, list(STUDIES))
    for name in names:
        report(folder, name, seeds)
