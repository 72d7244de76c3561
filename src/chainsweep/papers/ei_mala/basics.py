"""The talk's opening examples: accept-reject, and two chains on the Cauchy law."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from scipy import stats

from chainsweep import theory
from chainsweep.papers.claims import Claim, at_least, at_most, exact, mean_of, span
from chainsweep.papers.drawing import NAMES, REFERENCE, STYLES, colour, histogram
from chainsweep.papers.study import Study, Topic
from chainsweep.report.typesetting.page import Chart
from chainsweep.report.typesetting.style import panels, plain_log
from chainsweep.report.typesetting.table import Table

SCALE = 1.2  # of the proposal, as in the experiment
TAIL = 5


def accept_reject(study: Study) -> Topic:
    acceptance, d = study["rejection"].acceptance, 10
    seen = acceptance.sel(dimension=d)
    share = np.exp(-theory.log_rejection_constant(d, SCALE))
    yield Claim(
        "rejection",
        f"Accept-reject keeps one proposal in M (d = {d})",
        exact(share),
        mean_of(seen.sel(sampler="rejection")),
    )
    yield Claim(
        "imh_equal",
        f"Slide 23: the independence sampler's acceptance equals 1/M (d = {d})",
        exact(share),
        exact(theory.independence_acceptance(d, SCALE)),
        derived=True,
    )
    yield Claim(
        "imh_floor",
        "Slide 23, corrected: it is at least 1/M",
        at_least(share),
        mean_of(seen.sel(sampler="imh")),
    )
    yield (
        f"With π = N(0, I) and g = N(0, {SCALE}² I), the least M with π ≤ Mg is {SCALE} to the"
        " power d, so accept-reject collapses exponentially. The independence sampler makes the"
        " same proposals and accepts more of them."
    )
    caption = (
        "Left: in one dimension, the kept proposals fill the area under π, and the rest of the area"
        " under Mg is wasted. Right: measured acceptance (marks) on the exact curves."
    )
    yield Chart("accept_reject", caption, lambda: _draw_rejection(study, acceptance))


def _draw_rejection(study: Study, acceptance: xr.DataArray) -> Figure:
    figure, (picture, collapse) = panels(2, height=1.9)
    x = np.linspace(-4, 4, 401)
    target, envelope = stats.norm.pdf(x), SCALE * stats.norm.pdf(x, scale=SCALE)
    draws = study.draws("rejection", sampler="rejection", dimension=1)
    histogram(picture, np.unique(draws), x[::10], color=colour("imh"), alpha=0.35, label="kept")
    picture.fill_between(x, target, envelope, color="#dddddd", label="rejected")
    picture.plot(x, target, color="black", label="π")
    picture.plot(x, envelope, **REFERENCE, label="Mg")
    picture.set(xlabel="x", ylabel="density", xlim=(-4, 4))
    picture.legend(loc="upper right", handlelength=1.3, borderaxespad=0)
    d = np.arange(1, int(acceptance.dimension.max()) + 1)
    curves = {
        "imh": theory.independence_acceptance(d, SCALE),
        "rejection": np.exp(-theory.log_rejection_constant(d, SCALE)),
    }
    for sampler, curve in curves.items():
        collapse.plot(d, curve, color=colour(sampler))
        seen = acceptance.sel(sampler=sampler).mean("seed")
        collapse.plot(seen.dimension, seen, **STYLES[sampler], linestyle="", label=NAMES[sampler])
    collapse.set(yscale=plain_log(), xlabel="dimension", ylabel="acceptance")
    collapse.legend(loc="lower left")
    return figure


def cauchy(study: Study) -> Topic:
    stationary = {
        "imh": theory.cauchy_independence_acceptance(),
        "rwm": theory.cauchy_rwm_acceptance(),
    }
    draws = {sampler: study.draws("cauchy", sampler=sampler)[..., 0] for sampler in stationary}
    tails = {sampler: (abs(x) > TAIL).mean(axis=1) for sampler, x in draws.items()}
    truth = 2 * stats.cauchy.sf(TAIL)
    yield Claim(
        "cauchy_imh",
        f"Normal independent proposals miss Cauchy's tails (mass of |x| > {TAIL})",
        at_most(truth),
        span(tails["imh"]),
    )
    yield Claim(
        "cauchy_rwm",
        f"A random walk finds Cauchy's tails on average (mass of |x| > {TAIL})",
        exact(truth),
        mean_of(tails["rwm"]),
    )
    table = pd.DataFrame(
        {
            "sampler": NAMES[sampler],
            "steps": x.shape[1],
            "acceptance": mean_of(study["cauchy"].acceptance.sel(sampler=sampler)).text,
            "at equilibrium": exact(stationary[sampler]).text,
            f"mass of |x| > {TAIL} in single runs": span(tails[sampler]).text,
            "true mass": exact(truth).text,
        }
        for sampler, x in draws.items()
    )
    yield (
        "No M has π ≤ Mg here. The independence sampler stays in the centre, where it accepts"
        " more often than it would at equilibrium. The random walk does reach the tails, but in"
        " rare long excursions. Neither chain is geometrically ergodic."
    )
    yield Chart(
        "cauchy",
        "The first seed of each chain; below, the same on a logarithmic axis.",
        lambda: _draw_cauchy(draws),
    )
    yield Table("cauchy", f"Over {len(tails['rwm'])} seeds.", table)


def _draw_cauchy(draws: dict[str, np.ndarray]) -> Figure:
    figure, axes = panels(4, columns=2, legend={"Cauchy density": REFERENCE}, height=1.3)
    x = np.linspace(-12, 12, 641)
    for ax, sampler in zip(axes, [*draws] * 2, strict=True):
        histogram(ax, draws[sampler][0], x[::10], color=colour(sampler), alpha=0.6)
        ax.plot(x, stats.cauchy.pdf(x), **REFERENCE)
        ax.set(xlabel="x", ylabel="density", xlim=(-12, 12))
        if ax in axes[:2]:
            ax.set(title=f"{NAMES[sampler]}, {draws[sampler].shape[1]:,} steps", ylim=(0, 0.42))
        else:
            ax.set(yscale=plain_log(), ylim=(5e-4, 1))
    return figure
