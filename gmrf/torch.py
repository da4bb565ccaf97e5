"""The residuals' marginal likelihood as a PyTorch loss. JAX does the work, on the tensors' own memory."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

try:
    import torch
except ModuleNotFoundError as error:
    raise ImportError('gmrf.torch needs PyTorch, which is the extra "torch": pip install "gmrf[torch]"') from error

import jax
import jax.numpy as jnp
import numpy as np

from gmrf.checks import as_numpy
from gmrf.graph import Graph
from gmrf.graph.coupling import checked_alphas
from gmrf.learning.batches import checked_batch
from gmrf.learning.likelihood import MarginalLikelihood as Engine
from gmrf.linalg.boundary import afresh
from gmrf.linalg.curve import MAX_ALPHA

__all__ = ["MarginalLikelihood"]

# Adam moves every parameter by about its learning rate, and artanh α and log β have ten times as far to go as a weight.
PACE = 10.0

_COMPILED: dict[Any, Any] = {
    Engine.__call__: jax.jit(jax.value_and_grad(Engine.__call__, argnums=(1, 2, 3))),
    Engine.held_out_loss: jax.jit(Engine.held_out_loss),
    Engine.propagate: jax.jit(Engine.propagate),
}


class MarginalLikelihood(torch.nn.Module):
    """−log p(r_L) under r ~ 𝒩(0, Γ⁻¹), Γ = β(I − Σₜ αₜ Sₜ). Give its `parameters()` to the optimiser with the model's.

    Args:
        observed: (nodes,) mask of the training labels.
        method: "exact", "stochastic" or "auto", for the log-determinant.
        validation: (nodes,) mask of other nodes, whose residuals count only in `held_out_loss`.
        alpha, beta: where they start. For residuals with several columns, give one `beta` for each.

    Attributes:
        raw_alpha, raw_beta: the parameters behind `alpha` and `beta`, which may take any value.
        memory: (nodes, columns) every node's latest residual, which is kept up in training mode.
    """

    memory: torch.Tensor

    def __init__(
        self,
        graph: Graph,
        observed: Any,
        method: str = "auto",
        *,
        validation: Any = None,
        alpha: Any = 0.0,
        beta: Any = 1.0,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.graph = graph
        self._engine = Engine(graph, as_numpy(observed), method, validation=as_numpy(validation), seed=seed)
        self._on_device: dict[torch.dtype, Engine] = {}
        alphas, betas = np.array(checked_alphas(graph, as_numpy(alpha))), np.asarray(as_numpy(beta), float)
        if betas.ndim > 1 or not (betas.size and np.all((betas > 0) & np.isfinite(betas))):
            raise ValueError(f"beta must be a positive number, or one for each column, not {beta}.")
        alphas = np.broadcast_to(alphas, len(graph.edge_types)) if len(graph.edge_types) > 1 else alphas[0]
        self.raw_alpha = _parameter(np.arctanh(np.clip(alphas / MAX_ALPHA, -MAX_ALPHA, MAX_ALPHA)))
        self.raw_beta = _parameter(np.log(betas))
        self.register_buffer("memory", torch.zeros(graph.num_nodes, betas.size))

    @property
    def alpha(self) -> torch.Tensor:
        """One number; or, with several edge types, one for each in the order of `graph.edge_types`."""
        return MAX_ALPHA * torch.tanh(PACE * self.raw_alpha)

    @property
    def beta(self) -> torch.Tensor:
        return torch.exp(PACE * self.raw_beta)

    @torch.compiler.disable
    def forward(self, residuals: torch.Tensor, nodes: Any = None) -> torch.Tensor:
        """The loss, summed over all the training labels.

        Args:
            residuals: (nodes,) or (nodes, columns), read only where observed; or the rows of a mini-batch.
            nodes: (batch,) the position of each of a mini-batch's rows in `graph.nodes`. Outside the batch, `memory`
                stands in, with no gradient.
        """
        columns = self._columns(residuals, nodes)
        loss = _WithSlopes.apply(partial(self._run, Engine.__call__), columns, self.alpha, self.beta)
        if self.training:
            self.memory.copy_(columns.detach())
        return loss

    def held_out_loss(self, residuals: torch.Tensor) -> torch.Tensor:
        """−log p(validation residuals | training residuals), to stop on. It has no gradient."""
        return self._run(Engine.held_out_loss, self._columns(residuals), self.alpha, self.beta)

    def propagate(self, residuals: torch.Tensor) -> torch.Tensor:
        """E[r | r_L], in the shape of `residuals`. Add it to the model's output to predict. It has no gradient."""
        return self._run(Engine.propagate, self._columns(residuals), self.alpha).reshape(residuals.shape)

    def extra_repr(self) -> str:
        return f"alpha={as_numpy(self.alpha)!s}, beta={as_numpy(self.beta)!s}"

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_on_device": {}}  # JAX would round its float64 arrays on the way back

    def _columns(self, residuals: torch.Tensor, nodes: Any = None) -> torch.Tensor:
        """(nodes, columns), in float32 or float64. A batch is put in here, so JAX sees one shape and compiles once."""
        if not isinstance(residuals, torch.Tensor):
            raise TypeError(f"residuals must be a tensor, not {type(residuals).__name__}.")
        shape, (size, width) = tuple(residuals.shape), self.memory.shape
        if not shape or len(shape) > 2 or (*shape, 1)[1] != width:
            raise ValueError(
                f"residuals has shape {shape}, but the loss has a beta for {width} column(s). Check that the labels "
                "and the model's output have the same shape; for several columns, give one beta for each."
            )
        columns = residuals.reshape(-1, width).to(torch.promote_types(residuals.dtype, torch.float32))
        if nodes is not None:
            # A node that is drawn twice counts once. index_put would give the whole gradient to both of its rows.
            unique = np.unique(checked_batch(self.graph, as_numpy(nodes), shape), return_index=True)
            positions, rows = (torch.tensor(part, dtype=torch.long) for part in unique)
            return self.memory.to(columns).index_put((positions,), columns[rows])
        if len(columns) != size:
            raise ValueError(
                f"residuals must have one row for each of the graph's {size:,} nodes, labelled or not, but has "
                f"{len(columns):,}. The loss of a mini-batch needs its positions, as nodes=."
            )
        return columns

    @torch.compiler.disable
    def _run(self, method: Callable[..., Any], columns: torch.Tensor, *parameters: torch.Tensor) -> Any:
        """A `method` of the engine, in the precision of `columns`, and with its results on their device."""
        numbers = [as_numpy(tensor.to(columns.dtype)) for tensor in parameters]  # too few to be worth lending
        with jax.enable_x64(columns.dtype == torch.float64):
            if columns.dtype not in self._on_device:
                self._on_device[columns.dtype] = jax.device_put(afresh(self._engine))
            arrays = _COMPILED[method](self._on_device[columns.dtype], _to_jax(columns.detach()), *numbers)
            results = jax.tree.map(lambda array: _to_torch(array, columns.device), arrays)
        if not math.isfinite(jax.tree.leaves(results)[0].sum()):
            method(self._engine, as_numpy(columns), *numbers)  # uncompiled, it checks each value, and names a bad one
        return results


class _WithSlopes(torch.autograd.Function):
    """A number whose gradient comes with it, from the same solve."""

    @staticmethod
    def forward(context: Any, function: Callable[..., Any], *tensors: torch.Tensor) -> torch.Tensor:
        value, slopes = function(*tensors)
        context.save_for_backward(*(slope.to(tensor) for slope, tensor in zip(slopes, tensors, strict=True)))
        return value

    @staticmethod
    def backward(context: Any, change: torch.Tensor) -> Any:
        if torch.is_grad_enabled():
            raise NotImplementedError("This loss has no second derivative in PyTorch, so create_graph must be False.")
        return None, *(change.to(slope) * slope for slope in context.saved_tensors)


def _parameter(values: np.ndarray) -> torch.nn.Parameter:
    return torch.nn.Parameter(torch.tensor(values / PACE, dtype=torch.get_default_dtype()))


def _is_shared(device: torch.device) -> bool:
    """Whether JAX works on this device, so that DLPack can lend memory either way."""
    own = jax.local_devices()[0]
    if device.type == "cuda":
        return own.platform == "gpu" and own.local_hardware_id == device.index
    return device.type == own.platform == "cpu"


def _to_jax(tensor: torch.Tensor) -> jax.Array:
    return jnp.from_dlpack(tensor.contiguous()) if _is_shared(tensor.device) else jax.device_put(as_numpy(tensor))


def _to_torch(array: jax.Array, device: torch.device) -> torch.Tensor:
    return torch.from_dlpack(array) if _is_shared(device) else torch.tensor(np.asarray(array), device=device)
