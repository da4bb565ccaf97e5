"""`to_numpyro` gives the model that dense NumPy describes."""

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import handlers
from numpyro.infer.util import log_density
from scipy.linalg import block_diag

from gmrf import Graph, LatentModel, terms
from gmrf.linalg.boundary import boundary
from tests import dense
from tests.latent.laws import COUNT_FAMILIES, SLOPE, laws, peer, sized, table_for, with_slope

W = block_diag(dense.random_weights(5, 0.7, seed=0), [[0]], dense.path(3))
GRAPH, TABLE = Graph.from_adjacency(W), table_for(W, 30)
LAWS = laws(GRAPH, W, TABLE) | {
    "icar*ar1": (
        lambda s, p: terms.ICAR(GRAPH, "node", std=s) * terms.AR1("year", correlation=p),
        lambda p: LAWS["icar"][1](p) * LAWS["ar1"][1](p),
    )
}


def sites(program, values):
    return handlers.trace(handlers.substitute(handlers.seed(program, 0), values)).get_trace()


@pytest.mark.parametrize("name", ["bym2*walk", "field 2", "icar*ar1", "kernel*icar"])
@boundary
def test_integrating_out_the_latent_values_gives_the_evidence(name):
    """With normal outcomes the density is Gaussian in them. It may be off by a constant."""
    term, covariance = LAWS[name]
    model = LatentModel(SLOPE + term(dist.Uniform(0, 2), dist.Uniform(0, 1)), intercept=False)
    program, names = model.to_numpyro(TABLE, "y", noise_std=0.7), model._problem(TABLE, "y", 0.7).parameters.names
    raw = {key: site["fn"].shape() for key, site in sites(program, {}).items() if key.endswith(".raw")}
    start, unravel = jax.flatten_util.ravel_pytree({key: np.zeros(shape) for key, shape in raw.items()})

    @jax.jit
    def expansion(values):
        def height(flat):
            return log_density(program, (), {}, unravel(flat) | dict(zip(names, values, strict=True)))[0]

        return height(start), jax.grad(height)(start), -jax.hessian(height)(start)

    def excess(std, shape):
        height, slope, curvature = expansion((std, shape))
        found = height + (slope @ np.linalg.solve(curvature, slope) - np.linalg.slogdet(curvature)[1]) / 2
        return float(found) - with_slope(TABLE, std**2 * covariance(shape), 0.7)[0]

    assert excess(0.4, 0.2) == pytest.approx(excess(1.5, 0.8), abs=1e-6)


@pytest.mark.parametrize("family", COUNT_FAMILIES)
def test_the_sites_are_named_as_the_parameters_are_and_give_the_outcomes_law(family):
    table = TABLE.assign(y=TABLE.y.clip(0).round())
    model = LatentModel(terms.Linear("x") + terms.Independent("node", std=0.5), family)
    found = sites(model.to_numpyro(table, "y", **sized(family, 9)), {"noise.std": 0.5, "Independent.raw": np.zeros(8)})
    assert found["Independent.std"]["value"] == 0.5
    eta = float(found["intercept"]["value"]) + float(found["x"]["value"]) * table.x
    np.testing.assert_allclose(found["rate"]["value"], peer(family, 1, eta, 0.5).mean(), rtol=1e-4)
    expected = peer(family, 9, eta, 0.5).logpmf(table.y)[table.y.notna()]
    np.testing.assert_allclose(found["outcome"]["fn"].log_prob(found["outcome"]["value"]), expected, rtol=1e-3)
