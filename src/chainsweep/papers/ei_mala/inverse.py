"""EI-MALA on the talk's inverse problem: against the exact posterior, and against its rivals."""

import math

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from scipy import stats

from chainsweep import theory
from chainsweep.diagnostics import autocorrelation
from chainsweep.mcmc.targets.inverse_problem import InverseProblem
from chainsweep.papers.claims import Claim, at_most, estimate, exact, mean_of, span
from chainsweep.papers.drawing import (
    NAMES,
    REFERENCE,
    against_dimension,
    colour,
    histogram,
    over_runs,
    sampler_legend,
)
from chainsweep.papers.exactness import errors, exactness_table, largest_by_chance
from chainsweep.papers.study import Study, Topic
from chainsweep.report.formatting import listed, number
from chainsweep.report.typesetting.page import Chart
from chainsweep.report.typesetting.style import GREY, panels, plain_log
from chainsweep.report.typesetting.table import Table

LAGS = 40
ESS, HIT, MIXING = "ESS per 10,000 steps", "steps to a sustained hit", "mixing time"


def misprinted_precision() -> Claim:
    """Halving A'A while keeping A'y is the problem with A/√2 and √2 y."""
    problem = InverseProblem(dimension=100)
    A, y = problem.system()
    misprint = InverseProblem(A=A / math.sqrt(2), y=y * math.sqrt(2), dimension=100)
    right, wrong = (A[0] @ target.known_moments().mean for target in (problem, misprint))
    statement = (
        "Slide 46, as printed: Q = A′A/2 + λ₂I gives the posterior (its mean over the true one, in"
        " the best observed direction)"
    )
    return Claim("precision", statement, exact(1), exact(wrong / right), derived=True)


def inverse_problem(study: Study) -> Topic:
    everyone = study["inverse"]
    chains = everyone.sel(sampler="ei_mala")
    pairs = study["mixing"].sel(sampler="ei_mala").isel(dimension=-1)
    z = abs(errors(chains)["means"])
    spread = (chains.posterior_sd / chains.exact_sd).mean("coordinate")
    yield misprinted_precision()
    yield Claim(
        "burn_in",
        f"10,000 steps of burn-in suffice (the mixing time at d = {int(pairs.dimension):,})",
        at_most(chains.burn_in.max()),
        estimate(pairs.mixing_time, pairs.mixing_time_se),
    )
    yield Claim(
        "posterior_mean",
        "EI-MALA finds the posterior's means (largest error, in standard errors)",
        at_most(largest_by_chance(int(z.count()))),
        span(z.max()),
    )
    yield Claim(
        "posterior_sd",
        "EI-MALA finds the posterior's standard deviations (ratio to exact)",
        exact(1),
        mean_of(spread),
    )
    first = chains.isel(dimension=0)
    yield (
        f"Assumption M1 holds with C = {float(first.c_gamma):g}, so the talk's theorem covers h <"
        f" {number(float(first.h_admissible))}; the chains use h = {float(first.h):g}. The"
        " posterior is a mixture of Gaussians over one number, which gives its moments by"
        " quadrature."
    )
    caption = (
        "The first coordinate under EI-MALA, after burn-in. Top: the first seed's trace, with the"
        " exact mean ± two standard deviations. Middle: the autocorrelation of each seed. Bottom:"
        " all seeds' draws, under the normal density of the exact mean and standard deviation."
    )
    yield Chart("traces", caption, lambda: _draw_traces(study, chains))
    yield exactness_table(everyone, "dimension", "d")


def _draw_traces(study: Study, chains: xr.Dataset) -> Figure:
    green, count = colour("ei_mala"), chains.sizes["dimension"]
    legend = {"EI-MALA": {"color": green}, "exact posterior": REFERENCE}
    figure, axes = panels(3 * count, columns=count, legend=legend, height=1.25)
    for at, d in enumerate(chains.dimension.values):
        trace, memory, law = axes[at::count]
        x = study.draws("inverse", sampler="ei_mala", dimension=d)[..., 0]
        truth = chains.sel(dimension=d, coordinate=0)
        mean, sd = float(truth.exact_mean), float(truth.exact_sd)
        trace.plot(x[0], color=green, linewidth=0.25)
        for level in mean + sd * np.array([-2, 0, 2]):
            trace.axhline(level, **REFERENCE)
        trace.set(
            title=f"d = {d:,}", xlabel="step", ylabel="x₁", ylim=(-4, 4), xticks=[0, 4000, 8000]
        )
        memory.axhline(0, color=GREY, linewidth=0.5)
        memory.plot(
            np.transpose([autocorrelation(seed, LAGS) for seed in x]), color=green, linewidth=0.5
        )
        memory.set(xlabel="lag", ylabel="autocorrelation", ylim=(-0.1, 1))
        grid = np.linspace(-4, 4, 201)
        histogram(law, x, grid[::5], color=green, alpha=0.5)
        law.plot(grid, stats.norm.pdf(grid, mean, sd), **REFERENCE)
        law.set(xlabel="x₁", ylabel="density", ylim=(0, 0.55))
    return figure


def rivals(chains: xr.Dataset, pairs: xr.Dataset) -> Topic:
    chains = chains.squeeze("criterion").reset_coords(drop=True)
    runs = xr.Dataset(
        {
            "h": chains.step,
            "acceptance": chains.acceptance,
            ESS: chains.ess * 10_000 / chains.draws,
            HIT: chains.sustained_hit,
        }
    )
    medians = runs.quantile(0.5, "seed", method="inverted_cdf").reset_coords(drop=True)
    mixing = pairs[["mixing_time", "mixing_time_se"]].reset_coords(drop=True)
    table: pd.DataFrame = medians.merge(mixing).to_dataframe(["dimension", "sampler"])
    table = table.rename(
        index=NAMES, columns={"mixing_time": MIXING, "mixing_time_se": "its standard error"}
    )
    d = chains.dimension.values[-1]
    ess = table.loc[d, ESS].sort_values(ascending=False)
    yield (
        "All samplers are preconditioned by Q. MALA and pCN are shown at the best of three step"
        " sizes, and coupled at the middle one. The random walk runs longer, since it needs to."
        f" At d = {d:,}, the {ESS} is"
        f" {listed(f'{number(size, 2)} for {name}' for name, size in ess.items())}."
    )
    caption = (
        "The smallest ESS over all coordinates, and the time to enter the radial criterion"
        " and stay for 100 steps: medians and quartiles over seeds. The mixing time is when the"
        " coupling bound on total variation reaches 0.25, ± two standard errors."
    )
    yield Chart("rivals", caption, lambda: _draw_rivals(runs, mixing))
    yield Table("rivals", "The same numbers.", table.reset_index(names=["d", "sampler"]))
    yield Chart(
        "mixing",
        f"L-lag upper bounds on the distance to the posterior at d = {d:,}, from"
        f" {pairs.sizes['seed']} coupled pairs, ± two standard errors.",
        lambda: _draw_bounds(pairs.sel(dimension=d)),
    )


def _draw_rivals(runs: xr.Dataset, mixing: xr.Dataset) -> Figure:
    figure, axes = panels(3, legend=sampler_legend(runs.sampler.values), height=1.9)
    over_runs(axes[0], runs[ESS])
    over_runs(axes[1], runs[HIT])
    time, error = mixing.mixing_time, 2 * mixing.mixing_time_se
    against_dimension(axes[2], time, time - error, time + error)
    for ax, label in zip(axes, (ESS, HIT, MIXING), strict=True):
        ax.set(yscale=plain_log(), ylabel=label)
    return figure


def _draw_bounds(pairs: xr.Dataset) -> Figure:
    pairs = pairs.sel(time=slice(1, None))
    legend = {NAMES[name]: {"color": colour(name)} for name in pairs.sampler.values}
    figure, axes = panels(2, legend=legend)
    labels = {"tv_bound": "total variation", "wasserstein_bound": "Wasserstein distance"}
    for ax, (name, label) in zip(axes, labels.items(), strict=True):
        for sampler in pairs.sampler.values:
            bound, error = (pairs[key].sel(sampler=sampler) for key in (name, f"{name}_se"))
            band = bound - 2 * error, bound + 2 * error
            ax.plot(pairs.time, bound, color=colour(sampler))
            ax.fill_between(pairs.time, *band, color=colour(sampler), alpha=0.25, linewidth=0)
        ax.set(xscale=plain_log(), xlabel="step", ylabel=label, ylim=0)
    axes[0].axhline(0.25, **REFERENCE)
    return figure


def high_dimension(scaling: xr.Dataset) -> Topic:
    last = scaling.acceptance.isel(dimension=-1).mean("seed")
    plain, shifted = (number(float(last.sel(sampler=name))) for name in ("ei_mala", "shifted"))
    yield (
        "EI-MALA is not free of dimension on this problem, because the prior adds a precision κ"
        " that Q lacks. Moving κ into Q leaves the posterior as it is. At d ="
        f" {int(last.dimension):,} that takes acceptance from {plain} to {shifted}. Γ is then no"
        " longer convex, so the talk's theorem does not cover the shifted sampler."
    )
    caption = (
        f"Acceptance at h = {float(scaling.h[0]):g} from exact starts: the seeds' mean and range."
        " The formula is exact for a Gaussian with the added precision κ."
    )
    yield Chart("scaling", caption, lambda: _draw_scaling(scaling))


def _draw_scaling(scaling: xr.Dataset) -> Figure:
    legend = sampler_legend(scaling.sampler.values) | {"formula": REFERENCE}
    figure, (ax,) = panels(legend=legend)
    d = np.geomspace(scaling.dimension[0], scaling.dimension[-1], 13).round().astype(int)
    kappa = [InverseProblem(dimension=size).shift() for size in d]
    ax.plot(d, theory.gaussian_acceptance("ei_mala", d, float(scaling.h[0]), kappa), **REFERENCE)
    seen = scaling.acceptance
    against_dimension(ax, seen.mean("seed"), seen.min("seed"), seen.max("seed"), linestyle="")
    ax.set(ylabel="acceptance", ylim=(0, 1.05))
    return figure
