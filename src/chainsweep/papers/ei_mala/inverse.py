"""EI-MALA on the talk's inverse problem, checked against the exact posterior."""

import math

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from scipy import stats

from chainsweep.diagnostics import autocorrelation
from chainsweep.mcmc.targets.inverse_problem import InverseProblem
from chainsweep.papers.claims import Claim, at_most, estimate, exact, mean_of, span
from chainsweep.papers.drawing import REFERENCE, colour, histogram, line
from chainsweep.papers.exactness import errors, exactness_table, largest_by_chance
from chainsweep.papers.study import Study, Topic
from chainsweep.report.formatting import number
from chainsweep.report.typesetting.page import Block, Chart
from chainsweep.report.typesetting.style import GREY, panels

LAGS = 40


def misprinted_precision() -> Claim:
    """Halving A'A while keeping A'y is the problem with A/√2 and √2 y."""
    problem = InverseProblem(dimension=100)
    A, y = problem.system()
    misprint = InverseProblem(A=A / math.sqrt(2), y=y * math.sqrt(2), dimension=100)
    right, wrong = (A[0] @ target.exact_moments()[0] for target in (problem, misprint))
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
    claims = [
        misprinted_precision(),
        Claim(
            "burn_in",
            f"10,000 steps of burn-in suffice (the mixing time at d = {int(pairs.dimension):,})",
            at_most(chains.burn_in.max()),
            estimate(pairs.mixing_time, pairs.mixing_time_se),
        ),
        Claim(
            "posterior_mean",
            "EI-MALA finds the posterior's means (largest error, in standard errors)",
            at_most(largest_by_chance(int(z.count()))),
            span(z.max()),
        ),
        Claim(
            "posterior_sd",
            "EI-MALA finds the posterior's standard deviations (ratio to exact)",
            exact(1),
            mean_of(spread),
        ),
    ]
    first = chains.isel(dimension=0)
    text = (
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
    blocks: list[Block] = [
        text,
        Chart("traces", caption, lambda: _draw(study, chains)),
        exactness_table(everyone, "dimension", "d"),
    ]
    return Topic("The inverse problem", blocks, claims)


def _draw(study: Study, chains: xr.Dataset) -> Figure:
    green, count = colour("ei_mala"), chains.sizes["dimension"]
    legend = {"EI-MALA": line(color=green), "exact posterior": line(**REFERENCE)}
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
