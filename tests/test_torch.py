"""The PyTorch loss, against dense PyTorch."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest

import gmrf
from tests import dense

torch = pytest.importorskip("torch")

W = dense.grid(10)
GRAPH, RANK = gmrf.Graph.from_adjacency(W), torch.tensor(np.random.default_rng(0).permutation(100))
TRAIN, VALIDATION = RANK < 60, RANK >= 80


def new_loss(**settings):
    return gmrf.torch.MarginalLikelihood(GRAPH, TRAIN, **{"validation": VALIDATION, "alpha": 0.9, "beta": 2} | settings)


def noise(*shape, dtype=torch.float32, seed=0):
    return torch.tensor(np.random.default_rng(seed).normal(size=shape), dtype=dtype, requires_grad=True)


def dense_loss(loss, residuals, mask=TRAIN, parts=(W,)):
    S = torch.tensor(np.array([dense.normalized(W, part) for part in parts]))
    covariance = torch.linalg.inv(torch.eye(100) - (loss.alpha.reshape(-1, 1, 1) * S).sum(0))[mask][:, mask]
    law = torch.distributions.MultivariateNormal(torch.zeros(len(covariance)), covariance / loss.beta.reshape(-1, 1, 1))
    return -law.log_prob(residuals.reshape(100, -1)[mask].T.double()).sum()


def assert_same_with_slopes(found, expected, inputs, tolerance):
    ours, theirs = ((value.double(), *torch.autograd.grad(3 * value, inputs)) for value in (found, expected))
    torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-4), (torch.float64, 1e-7)])
@pytest.mark.parametrize("alpha", [-0.95, 0.0, 0.95])
def test_the_loss_and_its_gradients_are_those_of_the_dense_density(alpha, dtype, tolerance):
    loss, residuals = new_loss(alpha=alpha).to(dtype), noise(100, dtype=dtype)
    value = loss(residuals.where(TRAIN, torch.nan))
    assert (value.dtype, loss.alpha.item(), loss.beta.item()) == (dtype, pytest.approx(alpha), pytest.approx(2))
    assert_same_with_slopes(value, dense_loss(loss, residuals), [residuals, *loss.parameters()], tolerance)


def test_edge_types_and_several_columns():
    edges = GRAPH.edges()
    graph = gmrf.Graph.from_edges(edges, types=np.where(np.diff(edges)[:, 0] == 1, "across", "down"))
    loss = gmrf.torch.MarginalLikelihood(graph, TRAIN, alpha={"down": -0.5, "across": 0.8}, beta=[1, 3]).double()
    residuals, parts = noise(2, 100, dtype=torch.float64), [part.toarray() for part in graph.adjacency_by_type.values()]
    assert dict(zip(graph.edge_types, loss.alpha.tolist(), strict=True)) == pytest.approx({"across": 0.8, "down": -0.5})
    expected = dense_loss(loss, residuals.T, parts=parts)
    assert_same_with_slopes(loss(residuals.T), expected, [residuals, *loss.parameters()], 1e-7)


def test_the_held_out_loss_and_the_prediction_condition_on_the_training_labels():
    loss, residuals = new_loss(), noise(100)
    expected = dense_loss(loss, residuals, TRAIN | VALIDATION) - dense_loss(loss, residuals)
    assert loss.held_out_loss(residuals).item() == pytest.approx(expected.item(), rel=1e-5)
    known = np.where(TRAIN, residuals.detach(), np.nan)
    mean = dense.kriging(dense.residual_covariance(W, 0.9), known)[0]
    np.testing.assert_allclose(loss.propagate(residuals), mean, atol=1e-5)


def test_a_batch_stands_among_the_latest_residuals_and_compiles_nothing(compilations):
    loss, earlier = new_loss(), noise(100).detach()
    loss(earlier[:50], nodes=range(50))
    compilations.clear()
    loss(earlier[50:], nodes=np.arange(50, 100))
    loss.eval()(noise(100, seed=1))  # leaves no trace
    batch, fresh = RANK[:17], noise(17, seed=2)
    expected = dense_loss(loss, earlier.index_put((batch,), fresh))
    assert_same_with_slopes(loss(fresh, nodes=batch), expected, [fresh, *loss.parameters()], 2e-4)
    assert not compilations


def test_batches_at_the_weights_learning_rate_find_the_whole_graphs_alpha():
    field = gmrf.sampling.sample(gmrf.ResidualModel(GRAPH, 0.97, 20.0), seed=1)
    fit = gmrf.learning.fit_correlation(GRAPH, np.where(TRAIN, field, np.nan))
    loss, residuals = new_loss(alpha=0, beta=1), torch.tensor(field, dtype=torch.float32)
    optimiser = torch.optim.Adam(loss.parameters(), 0.01)
    for batch in RANK.chunk(10) * 30:
        optimiser.zero_grad()
        loss(residuals[batch], nodes=batch).backward()
        optimiser.step()
    assert (loss.alpha.item(), loss.beta.item()) == pytest.approx((fit.alpha, fit.beta), rel=0.01)


def test_memory_is_lent_both_ways_on_one_device_and_copied_between_two(monkeypatch):
    tensor = torch.ones(100, 1)
    if gmrf.torch._is_shared(tensor.device):
        array = gmrf.torch._to_jax(tensor)
        assert (
            tensor.data_ptr() == array.unsafe_buffer_pointer() == gmrf.torch._to_torch(array, tensor.device).data_ptr()
        )
    monkeypatch.setattr(gmrf.torch, "_is_shared", lambda device: False)
    loss, residuals = new_loss(), noise(100)
    assert_same_with_slopes(loss(residuals), dense_loss(loss, residuals), [residuals, *loss.parameters()], 2e-4)


def test_a_copy_resumes_where_the_loss_was():
    loss, residuals, restored = new_loss().double(), noise(100, dtype=torch.float64), new_loss(alpha=0.1).double()
    loss(residuals)
    restored.load_state_dict(loss.state_dict())
    for other in restored, copy.deepcopy(loss), pickle.loads(pickle.dumps(loss)):
        assert other(residuals[:3], [0, 1, 2]) == loss(residuals)


def test_half_precision_is_widened():
    residuals = noise(100, dtype=torch.bfloat16)
    assert_same_with_slopes((loss := new_loss())(residuals), dense_loss(loss, residuals), [residuals], 1e-2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda loss, r: loss(r - r[:, None]), "same shape"),
        (lambda loss, r: loss(r[TRAIN]), "as nodes="),
        (lambda loss, r: loss(r[TRAIN], TRAIN), "For a mask"),
        (lambda loss, r: loss(r, [0, 1]), "batch's 2 nodes"),
        (lambda loss, r: loss(r[:2], [0, -1]), "has -1"),
        (lambda loss, r: loss(r.where(RANK != 0, torch.nan)), f"missing at node {RANK.argmin()}"),
        (lambda loss, r: loss.held_out_loss(r.where(TRAIN, torch.nan)), "for validation"),
        (lambda loss, r: new_loss(validation=None).held_out_loss(r), "validation="),
        (lambda loss, r: new_loss(beta=0), "positive"),
        (lambda loss, r: new_loss(alpha=1), "between -1 and 1"),
    ],
)
def test_bad_input_names_its_cause_and_is_not_remembered(call, message):
    with pytest.raises(ValueError, match=message):
        call(loss := new_loss(), noise(100))
    assert not loss.memory.any()


def test_a_second_derivative_is_refused():
    with pytest.raises(NotImplementedError, match="second derivative"):
        torch.autograd.grad(new_loss()(residuals := noise(100)), residuals, create_graph=True)


def test_a_base_may_give_a_tensor_but_may_not_be_a_module():
    y = np.where(TRAIN, np.arange(100.0), np.nan)
    fit = gmrf.ResidualPropagation(lambda mask: noise(100, 1), 0.5, residuals="training").fit(GRAPH, None, y)
    np.testing.assert_array_equal(fit.base_.predict(), noise(100).detach())
    with pytest.raises(TypeError, match="takes a training mask"):
        gmrf.ResidualPropagation(torch.nn.Linear(1, 1)).fit(GRAPH, None, y)


def test_without_pytorch_only_this_module_fails_and_names_the_extra():
    assert "torch" not in gmrf.__all__ + dir(gmrf)
    program = "import sys, gmrf; sys.modules['torch'] = None; gmrf.torch"
    assert "gmrf[torch]" in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr


def test_a_node_that_is_twice_in_a_batch_counts_once():
    def slope(nodes):
        shift = torch.ones((), requires_grad=True)
        loss = gmrf.torch.MarginalLikelihood(gmrf.synthetic.grid(3, 3), np.arange(9) < 5, alpha=0.8)
        loss(shift * (1 + torch.tensor(nodes)), nodes=nodes).backward()
        return shift.grad.item()

    assert slope([3, 0, 3]) == pytest.approx(slope([0, 3]))
