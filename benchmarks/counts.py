"""`LatentModel` for counts: beside published fits, beside NUTS, on simulated maps, and on a large panel.

python -m benchmarks.counts DATA {published,nuts,coverage,race,panel}
"""

import argparse
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS
from scipy.special import expit

import gmrf
from benchmarks.harness import peak_gib
from gmrf import LatentModel, terms
from gmrf.distributions import IntrinsicCAR
from inference.protocol import load

ARCSINE = dist.Beta(0.5, 0.5)


def with_panel(folder):
    return load(folder)[0], pd.read_csv(folder / "panel.csv", dtype={"node": str})


def scotland(data):
    graph, table = load(data / "scotland_lip")
    field = terms.BYM2(graph, std=dist.HalfNormal(5), share=ARCSINE)
    model = LatentModel(terms.Linear("aff", slopes=dist.Normal(0, 5)) + field, "poisson")
    return model, table.assign(aff=table.aff / 10), "observed", {"exposure": "expected"}


def new_york(data):
    graph, table = load(data / "nyc_injuries")
    model = LatentModel(terms.BYM2(graph, std=dist.HalfNormal(1), share=ARCSINE), "poisson")
    return model, table, "observed", {"exposure": "exposure"}


def spain(data):
    graph, table = load(data / "spain_cancer")
    return LatentModel(terms.BYM2(graph), "poisson"), table, "observed", {"exposure": "expected"}


def glasgow(data, stationary=False):
    graph, table = with_panel(data / "glasgow_respiratory")
    field = terms.Leroux(graph, "node") * terms.AR1("year", stationary=stationary)
    model = LatentModel(terms.Linear(["pm10", "jsa", "price"]) + field, "poisson")
    return model, table, "observed", {"exposure": "expected"}


def carolina(data, family):
    graph, table = load(data / "nc_sids")
    field, size = (terms.BYM2, "trials") if family == "binomial" else (terms.ICAR, "exposure")
    model = LatentModel(terms.Linear("nonwhite") + field(graph), family)
    return model, table.assign(nonwhite=table.NWBIR74 / table.BIR74), "SID74", {size: "BIR74"}


def rare_outcomes(data):
    """20 people in each county of North Carolina, of whom one in 20 is a case."""
    graph, rng = load(data / "nc_sids")[0], np.random.default_rng(0)
    table = pd.DataFrame({"node": graph.nodes.repeat(20), "x": rng.normal(size=2000)})
    table["y"] = rng.random(2000) < expit(-3.5 + 0.5 * table.x + bym2_draw(graph, 1.0, 0.5, rng).repeat(20))
    return LatentModel(terms.Linear("x") + terms.BYM2(graph, "node"), "binomial"), table, "y", {}


def bym2_draw(graph, std, share, rng):
    smooth = np.asarray(IntrinsicCAR(graph).sample(jax.random.key(rng.integers(2**31))))
    return std * (share**0.5 * smooth + (1 - share) ** 0.5 * rng.normal(size=graph.num_nodes))


def fitted(model, table, outcome, sizes):
    return model.fit(table, outcome, **sizes)


def cpu_timed(job):
    start, result = time.process_time(), job()
    return time.process_time() - start, result


def published(data):
    """A published variance or precision is turned into a std. Gaps are in our posterior deviations."""
    cases = {
        scotland: {"BYM2.std": 0.514, "BYM2.share": 0.878, "intercept": -0.217, "aff": 0.365},
        new_york: {"BYM2.std": 1.18, "BYM2.share": 0.540, "intercept": -6.61},
        spain: {"BYM2.std": 73.0**-0.5, "BYM2.share": 0.831},
        glasgow: {"pm10": 0.0334, "jsa": 0.0673, "price": -0.1944, "Leroux*AR1.std": 0.0588**0.5}
        | {"Leroux.correlation": 0.568, "AR1.correlation": 0.756},
    }
    for case, figures in cases.items():
        fit = fitted(*case(data))
        found = fit.parameters.loc[list(figures), ["mean", "std"]].assign(published=figures)
        print(f"{case.__name__}: WAIC {fit.waic:.1f}", found.eval("gap = (mean - published) / std").round(4), sep="\n")


def sampled(program, num_samples, **settings):
    mcmc = MCMC(NUTS(program, **settings), num_warmup=500, num_samples=num_samples, progress_bar=False)
    mcmc.run(jax.random.key(0))
    return jax.device_get(mcmc.get_samples())


def nuts(data):
    cases = {
        "Poisson, Scotland": scotland(data),
        "binomial, North Carolina": carolina(data, "binomial"),
        "negative binomial, North Carolina": carolina(data, "negative_binomial"),
        "rare 0/1 outcomes": rare_outcomes(data),
    }
    numpyro.enable_x64()
    for name, (model, table, outcome, sizes) in cases.items():
        fit = fitted(model, table, outcome, sizes)
        draws = sampled(model.to_numpyro(table, outcome, **sizes), 20_000, target_accept_prob=0.9)
        theirs = {"rates": draws["rate"], "parameters": np.column_stack([draws[key] for key in fit.parameters.index])}
        for (kind, values), ours in zip(theirs.items(), [fit.predict(of="rate"), fit.parameters], strict=True):
            gaps, ratios = (
                abs(ours["mean"] - values.mean(axis=0)) / values.std(axis=0),
                ours["std"] / values.std(axis=0),
            )
            print(f"{name}, {kind}: means within {gaps.max():.3f} std; stds {ratios.min():.3f} to {ratios.max():.3f}")


def coverage(data):
    """Each map has its own graph, field, slope and exposures. The families take turns, with default priors."""
    rng, runs = np.random.default_rng(0), []
    for number in range(200):
        graph = gmrf.synthetic.nearest_neighbours(size := int(rng.integers(60, 300)), neighbours=4, seed=number)
        family, slope = ("poisson", "binomial", "negative_binomial")[number % 3], rng.normal(0, 0.3)
        table = pd.DataFrame({"x": rng.normal(size=size)}, graph.nodes)
        table["n"] = np.ceil(rng.lognormal(np.log(rng.choice([50, 300, 2000])), 0.7, size))
        eta = -4 + slope * table.x + bym2_draw(graph, rng.uniform(0.2, 0.9), rng.uniform(0.1, 0.9), rng)
        if family == "binomial":
            table["y"] = rng.binomial(table.n.astype(int), rates := expit(eta))
        else:
            noise = rng.gamma(6, 1 / 6, size) if family == "negative_binomial" else 1
            table["y"] = rng.poisson(table.n * (rates := np.exp(eta)) * noise)
        model = LatentModel(terms.Linear("x") + terms.BYM2(graph), family)
        fit = fitted(model, table, "y", {"trials" if family == "binomial" else "exposure": "n"})
        found, (low, high) = fit.predict(of="rate"), fit.parameters.loc["x", ["lower", "upper"]]
        runs.append((family, rates.between(found.lower, found.upper).mean(), low < slope < high))
    shares = pd.DataFrame(runs, columns=["family", "rates", "slopes"]).set_index("family")
    print(shares.groupby("family").mean().round(3), shares.mean().round(3), sep="\n")


def race(data, num_samples=8000):
    """NUTS gets the non-centred BYM2, with exact zero sums, in float32. Its time is scaled to 400 effective samples."""
    model, table, outcome, sizes = case = new_york(data)
    (first, _), (warm, _) = (cpu_timed(lambda: fitted(*case).parameters) for _ in range(2))
    with_rates, ours = cpu_timed(lambda: ((fit := fitted(*case)).parameters, fit.predict(of="rate"))[1])

    def program():
        level = numpyro.sample("intercept", dist.Normal(-6, 5))
        std, share = numpyro.sample("std", dist.HalfNormal(1)), numpyro.sample("share", ARCSINE)
        smooth = numpyro.sample("smooth", IntrinsicCAR(model.terms.graph))
        local = numpyro.sample("local", dist.Normal().expand([len(table)]).to_event())
        rate = numpyro.deterministic("rate", jnp.exp(level + std * (share**0.5 * smooth + (1 - share) ** 0.5 * local)))
        numpyro.sample("y", dist.Poisson(table[sizes["exposure"]].to_numpy() * rate), obs=table[outcome].to_numpy())

    seconds, draws = cpu_timed(lambda: sampled(program, num_samples))
    least = min(effective_sample_size(draws[name][None]) for name in ("intercept", "std", "share"))
    theirs = seconds * (500 + num_samples * 400 / least) / (500 + num_samples)
    print(f"NUTS: {least:.0f} effective samples in {seconds:.1f} s of CPU, so {theirs:.1f} s for 400")
    for name, own in {"first fit": first, "later fit": warm, "with every rate": with_rates}.items():
        print(f"{name}: {own:.2f} s, {theirs / own:.0f}×")
    mean, std = draws["rate"].mean(axis=0), draws["rate"].std(axis=0)
    gap, ratios = (abs(ours["mean"] - mean) / std).max(), ours["std"] / std
    print(f"rates: means within {gap:.3f} std; stds {ratios.min():.3f} to {ratios.max():.3f}")


def panel(data):
    graph, table = with_panel(data / "spain_cancer")
    walk = terms.RandomWalk("year")
    model = LatentModel(terms.BYM2(graph, "node") + walk + terms.Independent("node") * walk, "poisson")
    seconds, fit = cpu_timed(lambda: model.fit(table, "observed", exposure="expected"))
    more, (waic, _) = cpu_timed(lambda: (fit.waic, fit.predict(of="rate")))
    print(fit, f"\nWAIC {waic:.0f}; {seconds:.0f} s of CPU, and {more:.0f} s for WAIC and rates; {peak_gib():.1f} GiB")


def main():
    jobs = {job.__name__: job for job in (published, nuts, coverage, race, panel)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("job", choices=jobs)
    options = parser.parse_args()
    jobs[options.job](options.data)


if __name__ == "__main__":
    main()
