"""Learning α and β from 30% labels.

The peer is Brent's method over SuperLU factors on maps and grids. Where factors fill in, it is 100 gradient
steps with linear_operator (128 probes and 32 Lanczos steps, as published), of which two are timed.
"""

from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.sparse import csc_array, csr_array, eye_array
from scipy.sparse.linalg import splu

import gmrf
from benchmarks.harness import GRAPHS, parser, peer_adjacency, race, timed


def profile(S: csr_array, residuals: np.ndarray, alpha: float) -> float:
    """The exact log-likelihood with β at its best, less a constant."""
    hidden, known = np.isnan(residuals), np.nan_to_num(residuals)
    precision = csc_array(eye_array(len(hidden)) - alpha * S)
    options = {"permc_spec": "MMD_AT_PLUS_A", "diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
    whole, part = splu(precision, **options), splu(precision[hidden][:, hidden], **options)
    image = precision @ known
    quadratic = known @ image - image[hidden] @ part.solve(image[hidden])
    log_det = np.log(whole.U.diagonal()).sum() - np.log(part.U.diagonal()).sum()
    return (log_det - (~hidden).sum() * np.log(quadratic)) / 2


def brent(S: csr_array, residuals: np.ndarray) -> Any:
    return minimize_scalar(lambda t: -profile(S, residuals, np.tanh(t)), bounds=(-5, 5), options={"xatol": 2e-3})


def shortfall(S: csr_array, residuals: np.ndarray, fit: Any, best: Any) -> str:
    return f"{-best.fun - profile(S, residuals, fit.alpha):.2f} nats below; {fit.num_probes} probes × {fit.depth}"


def gradient_step(S: csr_array, residuals: np.ndarray) -> Any:
    """A function that takes the gradient of the likelihood in α once."""
    import torch
    from linear_operator import LinearOperator, settings

    class Precision(LinearOperator):
        def __init__(self, alpha: Any, matrix: Any) -> None:
            super().__init__(alpha, matrix=matrix)
            self.alpha, self.matrix = alpha, matrix

        def _matmul(self, rhs: Any) -> Any:
            return rhs - self.alpha * self.matrix(rhs)

        def _size(self) -> Any:
            return torch.Size([self.matrix.args[0].shape[0]] * 2)

        def _transpose_nonbatch(self) -> Any:
            return self

    def multiplier(matrix: csr_array) -> Any:
        tensor = torch.sparse_csr_tensor(matrix.indptr, matrix.indices, matrix.data, matrix.shape, dtype=torch.float32)
        return partial(torch.matmul, tensor)

    hidden, known = np.isnan(residuals), np.nan_to_num(residuals)
    whole, part = multiplier(S), multiplier(S[hidden][:, hidden])
    pull = torch.tensor((S @ known)[hidden, None], dtype=torch.float32)

    def step() -> None:
        alpha = torch.tensor(0.5, requires_grad=True)
        with settings.num_trace_samples(128), settings.max_lanczos_quadrature_iterations(32):
            inner, part_log_det = Precision(alpha, part).inv_quad_logdet(pull, logdet=True)
            (Precision(alpha, whole).logdet() - part_log_det + alpha**2 * inner).backward()

    return step


def main() -> None:
    arguments = parser(__doc__, [100_000], ["map", "power-law"])
    arguments.add_argument("--alphas", type=float, nargs="+", default=[0.5, 0.9, 0.99])
    options = arguments.parse_args()
    for size, kind in product(options.nodes, options.graphs):
        graph = GRAPHS[kind](size)
        S, hidden, step_seconds = (peer_adjacency(graph), np.random.default_rng(1).random(graph.num_nodes) < 0.7, 0.0)
        for alpha in options.alphas:
            residuals = np.where(hidden, np.nan, gmrf.sampling.sample(gmrf.ResidualModel(graph, alpha, 1.0)))
            name, ours = (f"{kind} {size:,}: α = {alpha}", partial(gmrf.learning.fit_correlation, graph, residuals))
            if kind in ("map", "grid"):
                race(name, ours, partial(brent, S, residuals), partial(shortfall, S, residuals))
                continue
            step_seconds = step_seconds or timed(gradient_step(S, residuals), 2)[0]
            seconds, fit = timed(ours, 3)
            print(
                f"{name:<44} warm {seconds:7.3f} s  peer 100 × {step_seconds:.1f} s  "
                f"{100 * step_seconds / seconds:6.0f}×  "
                f"found {fit.alpha:.3f} ± {fit.alpha_se:.3f}; {fit.num_probes} probes × {fit.depth}"
            )


if __name__ == "__main__":
    main()
