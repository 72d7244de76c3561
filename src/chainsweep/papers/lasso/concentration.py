"""The bound P(q, p), and the paper's test of convergence |x| <= q r(θ)."""

import math
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from chainsweep import theory
from chainsweep.papers.claims import Claim, at_least, at_most, mean_of, printed, span
from chainsweep.papers.drawing import NAMES, colour
from chainsweep.papers.lasso.partition import PUBLISHED_RATE
from chainsweep.papers.lasso.problem import SCALINGS, UNIT_COLUMNS, P, system
from chainsweep.papers.study import Study, Topic
from chainsweep.report.formatting import number
from chainsweep.report.typesetting.page import Chart
from chainsweep.report.typesetting.style import GREY, Style, panels
from chainsweep.report.typesetting.table import Table

LEVELS = np.array([2, 2.5, 3, 3.5, 4, 5])
PUBLISHED_TIMES = {"imh": (5, printed("8e5")), "rwm": (3.5, printed("939065"))}  # q, time
BLOCKS = 125


def _at_level(summary: xr.Dataset, q: float) -> xr.Dataset:
    return summary.sel(criterion=f"q{q:g}")


def concentration(study: Study) -> Topic:
    chains = study["chains"].squeeze("dimension")
    bounds = _bounds(chains)
    ratios = bounds["Natalini"] / bounds["P(q, 7)"]
    # A run's rate depends on its matrix, so the matrices are the independent values.
    rates = _at_level(chains, 2.5).violation_rate.sel(entry=UNIT_COLUMNS).mean(["sampler", "seed"])
    yield Claim(
        "concentration",
        "The chance that |x| > 2.5 r(θ) is at most P(2.5, 7)",
        at_most(np.exp(theory.log_concentration_bound(2.5, P))),
        mean_of(rates),
    )
    yield Claim(
        "natalini",
        "Natalini's estimate exceeds P(q, 7) (their ratio, q = 2 to 5)",
        at_least(1),
        span(ratios),
        derived=True,
    )
    yield from _time_claims(chains, study["dimensions"].sel(dimension=P))
    yield Table(
        "concentration",
        "The bound P(q, 7) on the chance that |x| > q r(θ), Natalini's estimate of it, a"
        " sharper bound, and the share of all our chains' steps at which it happened, for"
        " each scaling of A.",
        bounds,
    )
    mixed = math.ceil(math.log(0.01) / math.log(float(PUBLISHED_RATE)))
    yield (
        "The paper declares convergence once |x| ≤ q r(θ). From x = 0 that holds at once, so its"
        " times make sense only as the last steps at which the criterion fails. A chain at"
        " equilibrium keeps failing it at a fixed small rate, the same for every sampler, so the"
        " last failure is set by chance and grows with the run's length. It is not a burn-in"
        " time: by the paper's own rate, the independence sampler is within 0.01 of the posterior"
        f" in total variation after {mixed} steps."
    )
    yield Chart(
        "criterion",
        f"The first matrix with entries ±1/√n, first seed. Each of {BLOCKS} blocks"
        " of steps is shown by its stored state of largest |x|/r(θ), so that no crossing"
        " among the stored states is hidden.",
        lambda: _draw(study),
    )
    yield _last_failures(chains)


def _bounds(chains: xr.Dataset) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "q": LEVELS,
            "P(q, 7)": np.exp(theory.log_concentration_bound(LEVELS, P)),
            "Natalini": np.exp(theory.log_natalini_bound(LEVELS, P)),
            "sharper bound": np.exp(theory.log_sharp_concentration_bound(LEVELS, P)),
        }
    )
    rates = chains.violation_rate.mean(["sampler", "problem_seed", "seed"])
    for entry, scaling in SCALINGS.items():
        table[f"seen, {scaling}"] = [float(_at_level(rates.sel(entry=entry), q)) for q in LEVELS]
    return table


def _time_claims(chains: xr.Dataset, from_far: xr.Dataset) -> Topic:
    (q, time), (walk_q, walk_time) = PUBLISHED_TIMES.values()
    yield Claim(
        "imh_time",
        f"Steps the independence sampler needs to reach |x| ≤ {q} r(θ) (ours: from far"
        f" out, to stay within {walk_q} r(θ) for 100 steps)",
        time,
        span(from_far.sustained_hit.sel(sampler="imh")),
    )
    yield Claim(
        "rwm_time",
        f"Steps the random walk needs to reach |x| ≤ {walk_q} r(θ) (ours: from"
        " far out, to stay for 100 steps)",
        walk_time,
        span(from_far.sustained_hit.sel(sampler="rwm")),
    )
    for sampler, title in {"imh": "independence sampler", "rwm": "random walk"}.items():
        q, time = PUBLISHED_TIMES[sampler]
        runs = _at_level(chains, q).sel(sampler=sampler)
        last_failures = span(np.minimum(runs.last_exit, runs.draws))
        statement = f"The {title}'s time, read as its last failure at q = {q}"
        yield Claim(f"{sampler}_last_exit", statement, time, last_failures)


def _last_failures(chains: xr.Dataset) -> Table:
    rows = []
    for (entry, scaling), q, sampler in product(SCALINGS.items(), (3.5, 5), PUBLISHED_TIMES):
        times = _at_level(chains, q).last_exit.sel(entry=entry, sampler=sampler).values
        failed = times[times > 0]
        rows.append(
            {
                "entries": scaling,
                "q": q,
                "sampler": NAMES[sampler],
                "runs that ever fail": f"{failed.size} of {times.size}",
                "their last failure": span(failed).text if failed.size else number(np.nan),
            }
        )
    return Table(
        "last_failures", "Failures of the criterion in a million steps.", pd.DataFrame(rows)
    )


def _draw(study: Study) -> Figure:
    edges: dict[float, Style] = {
        3.5: {"color": "black", "linewidth": 0.6},
        5: {"color": GREY, "linewidth": 0.6, "alpha": 0.5},
    }
    legend = {f"|x|, {NAMES[name]}": {"color": colour(name)} for name in PUBLISHED_TIMES}
    legend |= {f"{q} r(θ)": style for q, style in edges.items()}
    figure, axes = panels(4, columns=2, legend=legend)
    length = float(study["chains"].draws.max())
    time = (np.arange(BLOCKS) + 0.5) * length / BLOCKS / 1000
    for sampler, top, bottom in zip(PUBLISHED_TIMES, axes[:2], axes[2:], strict=True):
        x = study.draws("chains", sampler=sampler, entry=UNIT_COLUMNS, problem_seed=0, seed=0)
        x = x.reshape(BLOCKS, -1, P)
        rho = np.array([theory.rho(*system(), block) for block in x])
        size = np.linalg.norm(x[range(BLOCKS), rho.argmax(axis=1)], axis=1)
        for q, style in edges.items():
            top.plot(time, q * size / rho.max(axis=1), **style)
            bottom.axhline(q, **style)
        top.plot(time, size, color=colour(sampler), linewidth=0.8)
        bottom.plot(time, rho.max(axis=1), color=colour(sampler), linewidth=0.8)
        top.set(
            title=NAMES[sampler],
            xlabel="step (thousands)",
            ylabel="distance from the lasso",
            ylim=(0, 20),
        )
        bottom.set(xlabel="step (thousands)", ylabel="|x| / r(θ)", ylim=(0, 5.3))
    return figure
