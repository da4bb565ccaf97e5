import numpy as np
import pytest

import gmrf
from gmrf import Graph
from gmrf.learning import edge_types
from tests import dense

PAIRS = gmrf.synthetic.grid(15).edges()
IS_ACROSS = PAIRS[:, 1] == PAIRS[:, 0] + 1
GRAPH, SWAPPED = (Graph.from_edges(PAIRS, types=np.where(IS_ACROSS, *names)) for names in ("ab", "ba"))
ALPHA = {"a": 0.95, "b": -0.95}
TRUTH = gmrf.sampling.sample(gmrf.ResidualModel(GRAPH, ALPHA))
Y = np.where(np.random.default_rng(0).random(225) < 0.6, TRUTH, np.nan)


@pytest.mark.parametrize("alpha", [ALPHA, [0.95, -0.95]])
def test_the_types_of_another_graph_are_matched_by_name(alpha):
    model, mean = gmrf.LabelPropagation(alpha).fit(GRAPH, None, Y), np.nanmean(Y)
    reordered = Graph(GRAPH.nodes, GRAPH.adjacency, dict(reversed(GRAPH.adjacency_by_type.items())))
    only_b = Graph.from_edges(PAIRS[IS_ACROSS], types=["b"] * IS_ACROSS.sum())
    for graph in SWAPPED, reordered, only_b:
        W = graph.adjacency.toarray()
        coupling = sum(
            ALPHA[kind] * dense.normalized(W, part.toarray()) for kind, part in graph.adjacency_by_type.items()
        )
        expected = mean + dense.kriging(np.linalg.inv(np.eye(225) - coupling), Y - mean)[0]
        np.testing.assert_allclose(model.predict(graph, None, Y), expected, atol=1e-6)


def test_the_default_regressor_heeds_swapped_types():
    model, hidden = gmrf.GraphRegressor().fit(GRAPH, None, Y), np.isnan(Y)
    right, wrong = (
        np.corrcoef(model.predict(graph, None, Y)[hidden], TRUTH[hidden])[0, 1] for graph in (GRAPH, SWAPPED)
    )
    assert right > 0.5 > 0 > wrong


def test_a_method_with_one_alpha_refuses_one_for_each_type():
    base, classes = np.full((225, 2), 0.5), np.where(np.isnan(Y), None, (Y > 0).astype(int))
    for call in [
        lambda: gmrf.LinearGraphConvolution(ALPHA).fit(GRAPH, TRUTH, Y),
        lambda: gmrf.inference.correct_and_smooth(GRAPH, base, classes, ALPHA, 0.5, num_steps=5),
        lambda: gmrf.inference.correct_and_smooth(GRAPH, base, classes, 0.5, ALPHA, num_steps=5),
        lambda: gmrf.CorrectAndSmooth(base, smoothing_alpha=ALPHA).fit(GRAPH, None, classes),
    ]:
        with pytest.raises(ValueError, match="one number here"):
            call()


def test_past_the_limit_the_rarest_types_share_an_alpha(monkeypatch):
    monkeypatch.setattr(edge_types, "MAX_ALPHAS", 2)
    many = Graph.from_edges(PAIRS, types=np.where(IS_ACROSS, 30, np.cumsum(~IS_ACROSS) % 29))
    fit, merged = (gmrf.learning.fit_correlation(graph, Y, "exact") for graph in (many, GRAPH))
    assert fit.alpha == pytest.approx(dict.fromkeys(range(29), merged.alpha["b"]) | {30: merged.alpha["a"]}, abs=1e-3)
    assert "29 rarest" in fit.notes[0]
