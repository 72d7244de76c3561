"""The two estimates of the mean, which is exactly 0, and how their ranking depends on p."""

import xarray as xr
from matplotlib.figure import Figure

from chainsweep.papers.claims import Claim, at_most, mean_of, one_more_of, printed
from chainsweep.papers.drawing import NAMES, REFERENCE, over_runs, sampler_legend
from chainsweep.papers.exactness import exactness_table
from chainsweep.papers.lasso.problem import KEYS, SCALINGS
from chainsweep.papers.study import Topic
from chainsweep.report.typesetting.page import Chart
from chainsweep.report.typesetting.style import GREY, Style, panels, plain_log
from chainsweep.report.typesetting.table import Table

PUBLISHED = {"imh": "0.0187", "rwm": "0.0041"}
RUNS = ["problem_seed", "seed"]


def _error(summary: xr.Dataset) -> xr.DataArray:
    return (summary.posterior_mean**2).sum("coordinate") ** 0.5


def _advantage(error: xr.DataArray) -> xr.DataArray:
    """The log of the random walk's error over the independence sampler's."""
    return xr.ufuncs.log(error.sel(sampler="rwm") / error.sel(sampler="imh"))


def estimates_of_the_mean(chains: xr.Dataset) -> Topic:
    chains = chains.squeeze("dimension")
    error, wins = _error(chains), []
    for entry, scaling in SCALINGS.items():
        found, key = error.sel(entry=entry), KEYS[entry]
        for sampler, value in PUBLISHED.items():
            yield Claim(
                f"{sampler}_error_{key}",
                f"Norm of the estimated mean: {NAMES[sampler]}, {scaling}",
                printed(value),
                one_more_of(found.sel(sampler=sampler)),
            )
        logs = _advantage(found)
        statement = f"The random walk is the more accurate, {scaling} (log ratio of the norms)"
        yield Claim(f"ranking_{key}", statement, at_most(0), mean_of(logs.mean("seed")))
        wins.append(f"{int((logs > 0).sum())} of {logs.size} pairs of runs with entries {scaling}")
    yield (
        "The exact mean is 0, so the norm of a chain's average is its error. The independence"
        f" sampler has the smaller error in {' and in '.join(wins)}."
    )
    caption = (
        "The two errors after a million steps, one dot for each matrix and seed. Above the diagonal"
        " the independence sampler is the more accurate."
    )
    yield Chart("means", caption, lambda: _draw_pairs(error))
    yield exactness_table(chains, "entry", "size of entries")


def _draw_pairs(error: xr.DataArray) -> Figure:
    dot: Style = {"marker": "o", "linestyle": "", "color": GREY, "markersize": 3}
    star: Style = {"marker": "*", "linestyle": "", "color": "black", "markersize": 9}
    exchanged: Style = star | {"markerfacecolor": "none", "markeredgewidth": 0.7}
    legend = {"our runs": dot, "published": star, "published, exchanged": exchanged}
    figure, axes = panels(2, legend=legend, height=2.3)
    published, limits = list(map(float, PUBLISHED.values())), (0.002, 0.07)
    for ax, (entry, scaling) in zip(axes, SCALINGS.items(), strict=True):
        ax.plot(limits, limits, **REFERENCE)
        ax.plot(*(error.sel(entry=entry, sampler=name).values.ravel() for name in PUBLISHED), **dot)
        ax.plot(*published, **star)
        ax.plot(*published[::-1], **exchanged)
        ax.set(xscale=plain_log(), yscale=plain_log())
        ax.set(title=f"entries {scaling}", xlabel="independence error", ylabel="random walk error")
    return figure


def growing_dimension(summary: xr.Dataset) -> Topic:
    error = _error(summary)
    medians = error.median(RUNS).to_series().unstack("sampler")
    ahead = medians.index[medians["imh"] < medians["rwm"]]
    text = (
        "The independence sampler's acceptance falls exponentially with p, while a random walk of"
        " variance 3.5/p keeps its own."
    )
    if len(ahead) > 0 and ahead[-1] < medians.index[-1]:
        behind = medians.index[medians.index > ahead[-1]]
        text += (
            f" In median error the ranking turns over between p = {ahead[-1]} and p = {behind[0]}."
            " The criterion does not see this: a chain that hardly moves can still pass it."
        )
    table = medians.rename(columns=lambda name: f"{NAMES[name]} error")
    table["share won by the random walk"] = (_advantage(error) < 0).mean(RUNS)
    caption = (
        "Entries ±1/√n with n = 4p/7, from a start far out. Medians and quartiles over matrices and"
        " seeds. The error is that of the mean of seven coordinates."
    )
    yield text
    yield Chart("dimensions", caption, lambda: _draw_dimensions(summary))
    yield Table("dimensions", "Median errors.", table.reset_index(names="p"))


def _draw_dimensions(summary: xr.Dataset) -> Figure:
    curves = {
        "error of the mean": _error(summary),
        "acceptance": summary.acceptance,
        "steps to a sustained hit": summary.sustained_hit,
    }
    figure, axes = panels(3, legend=sampler_legend(PUBLISHED))
    for ax, (label, values) in zip(axes, curves.items(), strict=True):
        over_runs(ax, values)
        ax.set(yscale=plain_log(), xlabel="p", ylabel=label)
    return figure
