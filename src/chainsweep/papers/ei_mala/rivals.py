"""Beyond the talk: EI-MALA against other samplers, and at far higher dimensions."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from chainsweep import theory
from chainsweep.mcmc.targets.inverse_problem import InverseProblem
from chainsweep.papers.drawing import (
    NAMES,
    REFERENCE,
    against_dimension,
    colour,
    line,
    over_runs,
    sampler_legend,
)
from chainsweep.papers.study import Topic
from chainsweep.report.formatting import listed, number
from chainsweep.report.typesetting.page import Block, Chart
from chainsweep.report.typesetting.style import log_scale, panels
from chainsweep.report.typesetting.table import Table

ESS, HIT, MIXING = "ESS per 10,000 steps", "steps to a sustained hit", "mixing time"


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
    text = (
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
    blocks: list[Block] = [
        text,
        Chart("rivals", caption, lambda: _draw_rivals(runs, mixing)),
        Table("rivals", "The same numbers.", table.reset_index(names=["d", "sampler"])),
        Chart(
            "mixing",
            f"L-lag upper bounds on the distance to the posterior at d = {d:,}, from"
            f" {pairs.sizes['seed']} coupled pairs, ± two standard errors.",
            lambda: _draw_bounds(pairs.sel(dimension=d)),
        ),
    ]
    return Topic("Against other samplers", blocks, [])


def _draw_rivals(runs: xr.Dataset, mixing: xr.Dataset) -> Figure:
    figure, axes = panels(3, legend=sampler_legend(runs.sampler.values), height=1.9)
    over_runs(axes[0], runs[ESS])
    over_runs(axes[1], runs[HIT])
    time, error = mixing.mixing_time, 2 * mixing.mixing_time_se
    against_dimension(axes[2], time, time - error, time + error)
    for ax, label in zip(axes, (ESS, HIT, MIXING), strict=True):
        log_scale(ax)
        ax.set_ylabel(label)
    return figure


def _draw_bounds(pairs: xr.Dataset) -> Figure:
    pairs = pairs.sel(time=slice(1, None))
    legend = {NAMES[name]: line(color=colour(name)) for name in pairs.sampler.values}
    figure, axes = panels(2, legend=legend)
    labels = {"tv_bound": "total variation", "wasserstein_bound": "Wasserstein distance"}
    for ax, (name, label) in zip(axes, labels.items(), strict=True):
        for sampler in pairs.sampler.values:
            bound, error = (pairs[key].sel(sampler=sampler) for key in (name, f"{name}_se"))
            ax.plot(pairs.time, bound, color=colour(sampler))
            ax.fill_between(
                pairs.time,
                bound - 2 * error,
                bound + 2 * error,
                color=colour(sampler),
                alpha=0.25,
                linewidth=0,
            )
        log_scale(ax, "x")
        ax.set(xlabel="step", ylabel=label, ylim=0)
    axes[0].axhline(0.25, **REFERENCE)
    return figure


def high_dimension(scaling: xr.Dataset) -> Topic:
    last = scaling.acceptance.isel(dimension=-1).mean("seed")
    plain, shifted = (number(float(last.sel(sampler=name))) for name in ("ei_mala", "shifted"))
    text = (
        "EI-MALA is not free of dimension on this problem, because the prior adds a precision κ"
        " that Q lacks. Moving κ into Q leaves the posterior as it is. At d ="
        f" {int(last.dimension):,} that takes acceptance from {plain} to {shifted}. Γ is then no"
        " longer convex, so the talk's theorem does not cover the shifted sampler."
    )
    caption = (
        f"Acceptance at h = {float(scaling.h[0]):g} from exact starts: the seeds' mean and range."
        " The formula is exact for a Gaussian with the added precision κ."
    )
    return Topic(
        "Higher dimensions", [text, Chart("scaling", caption, lambda: _draw_scaling(scaling))], []
    )


def _draw_scaling(scaling: xr.Dataset) -> Figure:
    legend = sampler_legend(scaling.sampler.values) | {"formula": line(**REFERENCE)}
    figure, (ax,) = panels(legend=legend)
    d = np.geomspace(scaling.dimension[0], scaling.dimension[-1], 13).round().astype(int)
    kappa = [InverseProblem(dimension=size).shift() for size in d]
    ax.plot(d, theory.gaussian_acceptance("ei_mala", d, float(scaling.h[0]), kappa), **REFERENCE)
    seen = scaling.acceptance
    against_dimension(ax, seen.mean("seed"), seen.min("seed"), seen.max("seed"), linestyle="")
    ax.set(ylabel="acceptance", ylim=(0, 1.05))
    return figure
