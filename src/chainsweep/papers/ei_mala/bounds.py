"""Drift, small sets and the Wasserstein bound, beside the convergence that they bound."""

import math

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from scipy import stats

from chainsweep import theory
from chainsweep.papers.claims import Claim, Interval, at_least, at_most, estimate, exact, span
from chainsweep.papers.drawing import REFERENCE, STYLES
from chainsweep.papers.study import Topic
from chainsweep.report.formatting import number
from chainsweep.report.typesetting.page import Chart
from chainsweep.report.typesetting.style import COLOURS, GREY, Style, panels, plain_log
from chainsweep.report.typesetting.table import Table
from chainsweep.settings import Floats

H = 0.1  # as in the contraction experiment
PUBLISHED_LOG_LOG_D, PUBLISHED_RATES = (2.5, 2.7), Interval("-265 to -240", -265, -240)
LAMBDA, PCN_H, START = 0.95, 1.0, 5.0


def _log_laplace(x: Floats) -> Floats:
    return -abs(x)


def _lyapunov(x: Floats) -> Floats:
    return np.exp(abs(x) / 2)


def drift_and_distance() -> Topic:
    b = theory.drift_constant(_log_laplace, _lyapunov, 1, LAMBDA)
    epsilon = theory.small_set_constant(_log_laplace, 1)
    bound, steps = theory.pcn_bound(PCN_H), np.arange(41)
    coupling, gain = math.exp(bound.log_epsilon), -math.expm1(-math.exp(bound.log_rate))  # ε, 1 − ρ
    distance = theory.pcn_total_variation(PCN_H, START, steps)
    # The supremum over |f| <= 1 of the difference in E f is the L1 distance of the densities.
    x, memory = np.linspace(-10, 15, 100_001), 1 - PCN_H / 2
    gap = stats.norm.pdf(x, memory * START, math.sqrt(1 - memory**2)) - stats.norm.pdf(x)
    yield Claim(
        "drift",
        "A random walk on exp(−|x|) drifts inwards (the limit of PV/V)",
        at_most(1),
        exact(theory.laplace_drift_limit(0.5, 1)),
        derived=True,
    )
    yield Claim(
        "tv_factor",
        "Slide 21, as printed: total variation over sets equals that over |f| ≤ 1 (the second"
        " over the first)",
        exact(1),
        exact(np.trapezoid(abs(gap), x) / distance[1]),
        derived=True,
    )
    yield Claim(
        "epsilon_rho",
        "Slide 32: ε limits the theorem's rate, read as 1 − ρ ≤ ε (for pCN on N(0, 1))",
        at_most(coupling),
        exact(gain),
        derived=True,
    )
    yield Claim(
        "theorem",
        "Drift and a coupling set bound the distance (true distance over bound)",
        at_most(1),
        exact(max(distance / bound.at(steps, START))),
        derived=True,
    )
    yield (
        f"A random walk of variance 1 on exp(−|x|) has PV ≤ {LAMBDA} V + {number(b, 4)} for V ="
        f" exp(|x|/2), and [−1, 1] is a small set with ε = {number(epsilon, 4)}. For pCN on N(0,"
        " 1) the law at every step is known, so the theorem can be set against the truth. There ε"
        f" = {number(coupling)} limits 1 − ρ = {number(gain)}, so a small ε means a slow bound."
    )
    caption = (
        f"Left: the drift of the random walk. Right: pCN with h = {PCN_H:g}, from x = {START:g}."
    )
    yield Chart("drift", caption, lambda: _draw_drift(b, distance, bound.at(steps, START)))


def _draw_drift(b: float, distance: Floats, bound: Floats) -> Figure:
    figure, (drift, decay) = panels(2)
    x = np.linspace(-6, 6, 121)
    drift.plot(x, theory.drift_ratio(_log_laplace, _lyapunov, 1, x), color=COLOURS[0], label="PV/V")
    drift.plot(x, LAMBDA + b / _lyapunov(x), **REFERENCE, label="λ + b/V")
    drift.set(xlabel="x", ylabel="ratio")
    decay.plot(distance, color=COLOURS[0], label="exact")
    decay.plot(bound, **REFERENCE, label="bound")
    decay.set(yscale=plain_log(), xlabel="step", ylabel="total variation")
    drift.legend(loc="upper right")
    decay.legend(loc="lower left")
    return figure


def _log_rate(dimension: Floats) -> Floats:
    return theory.rate_against_dimension(np.round(dimension), h=H).log_rate


def rate_claims() -> Topic:
    """The claims about the rate that need no chain."""
    dimensions = np.logspace(2, 9, 8)
    first, *later = -_log_rate(dimensions) / np.log(dimensions)
    yield Claim(
        "polynomial",
        "The rate falls no faster than a power of d (the c in −log ρ = 1/dᶜ,"
        " for d = 10³ to 10⁹, against its value at 100)",
        at_most(first),
        span(later),
        derived=True,
    )
    yield Claim(
        "rate_values",
        "Slide 44: the plotted log log ρ, which for ρ < 1 means log(−log ρ)",
        PUBLISHED_RATES,
        span(_log_rate(np.exp(np.exp(PUBLISHED_LOG_LOG_D)))),
    )


def rate(contraction: xr.Dataset) -> Topic:
    yield from rate_claims()
    pairs = contraction.sel(sampler="ei_mala")
    dimensions, seeds = pairs.dimension.values, pairs.sizes["seed"]
    measured = [
        estimate(value, error, seeds)
        for value, error in zip(pairs.contraction_rate, pairs.contraction_rate_se, strict=True)
    ]
    certified = np.exp(_log_rate(dimensions))
    yield Claim(
        "contraction",
        f"Coupled chains contract at the certified −log ρ or faster (d = {dimensions[-1]:,})",
        at_least(certified[-1]),
        measured[-1],
    )
    yield (
        "The certified rate falls as a power of d, up to logarithms, provided that ω and h do not"
        " depend on d. That decay belongs to the bound. Two chains with the same noise draw"
        f" together at a rate of {span(pairs.contraction_rate).text} a step over all these"
        f" dimensions; with no perturbation it would be {number(-math.log(1 - H / 2))}. This rate"
        " describes one coupling and is not itself a bound."
    )
    caption = (
        "Left: the certified and the measured rate on the talk's axes; its own curve lies in the"
        " box, with constants that it does not state. Right: the measured rate alone, ± two"
        " standard errors."
    )
    table = pd.DataFrame(
        {
            "d": dimensions,
            "certified −log ρ": certified,
            "measured": [value.text for value in measured],
        }
    )
    yield Chart("rate", caption, lambda: _draw_rate(pairs))
    yield Table("rate", "Rates per step.", table)


def _draw_rate(pairs: xr.Dataset) -> Figure:
    box: Style = {"color": GREY, "alpha": 0.4, "linewidth": 0}
    legend: dict[str, Style | Patch] = {
        "measured": STYLES["ei_mala"],
        "certified": {"color": "black"},
        "the talk's figure": Patch(**box),
        "unperturbed": REFERENCE,
    }
    figure, (both, measured) = panels(2, legend=legend, height=1.9)
    log_log_d = np.linspace(0.83, 2.75, 100)
    both.plot(log_log_d, _log_rate(np.exp(np.exp(log_log_d))), color="black")
    both.fill_between(PUBLISHED_LOG_LOG_D, PUBLISHED_RATES.low, PUBLISHED_RATES.high, **box)
    both.plot(np.log(np.log(pairs.dimension)), np.log(pairs.contraction_rate), **STYLES["ei_mala"])
    both.set(xlabel="log log d", ylabel="log(−log ρ)")
    measured.errorbar(
        pairs.dimension, pairs.contraction_rate, 2 * pairs.contraction_rate_se, **STYLES["ei_mala"]
    )
    measured.axhline(-math.log(1 - H / 2), **REFERENCE)
    measured.set(xscale=plain_log(), xlabel="dimension", ylabel="contraction rate", ylim=(0, 0.06))
    return figure
