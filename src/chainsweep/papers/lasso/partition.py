"""Z, and the independence sampler's uniform rate 1 - Z/2^p. No chain is needed."""

import math

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from chainsweep import theory
from chainsweep.papers.claims import Claim, at_least, estimate, exact, printed, span
from chainsweep.papers.drawing import REFERENCE
from chainsweep.papers.lasso.problem import KEYS, SCALINGS, P, system
from chainsweep.papers.study import Topic
from chainsweep.report.formatting import number
from chainsweep.report.typesetting.page import Chart
from chainsweep.report.typesetting.style import COLOURS, Style, panels, plain_log
from chainsweep.report.typesetting.table import Table
from chainsweep.settings import Floats

PUBLISHED_Z, PUBLISHED_RATE = "2.2142", "0.9827"
COLOUR = dict(zip(SCALINGS, COLOURS[2:], strict=False))


def partition_function(problem_seeds: np.ndarray) -> Topic:
    z = {entry: np.exp([_log_z(entry, seed) for seed in problem_seeds]) for entry in SCALINGS}
    # Unit columns fix the trace of AA', and equal eigenvalues then make Jensen's bound least.
    A, y = system()
    floor = math.exp(theory.log_partition_lower_bound(math.sqrt(P / len(y)) * np.eye(*A.shape), y))
    yield Claim(
        "rate",
        f"The uniform rate 1 − Z/2⁷ for Z = {PUBLISHED_Z}",
        printed(PUBLISHED_RATE),
        exact(theory.independence_bound(_log_m(float(PUBLISHED_Z)))),
        derived=True,
    )
    yield Claim(
        "z_unit_columns",
        "Z, if y = 0 and A is any 4 × 7 matrix with unit columns",
        printed(PUBLISHED_Z),
        at_least(floor),
    )
    for entry, scaling in SCALINGS.items():
        statement = f"Z, for random entries {scaling}"
        yield Claim(f"z_{KEYS[entry]}", statement, printed(PUBLISHED_Z), span(z[entry]))
    yield (
        "The independence sampler proposes from the prior, so after t steps it is within"
        " (1 − Z/2ᵖ)ᵗ of the posterior in total variation. Jensen's inequality gives"
        f" Z ≥ 2ᵖ det(I + 2AA′)^(−1/2), which is at least {number(floor)} for unit columns."
        f" The published {PUBLISHED_Z} therefore needs larger entries, more rows, or data y other"
        " than 0."
    )
    caption = (
        "Left: Z for each random matrix, and the least Z that unit columns allow. Right: the bound"
        " that each Z gives."
    )
    yield Chart("partition", caption, lambda: _draw(z, floor))
    yield _methods()


def _log_z(entry: float, problem_seed: int = 0) -> float:
    return theory.log_partition(*system(entry, problem_seed), "deterministic").estimate


def _log_m(z: Floats | float) -> Floats:
    """The log of the least M with posterior ≤ M × prior, which is 2ᵖ/Z."""
    return P * math.log(2) - np.log(z)


def _methods() -> Table:
    rows = []
    for entry, scaling in SCALINGS.items():
        z = math.exp(_log_z(entry))
        row = {"entries": scaling, "quadrature": exact(z).text}
        for method in "polar", "prior", "mixture":
            guess, error = theory.log_partition(*system(entry), method)
            row[method] = estimate(math.exp(guess), math.exp(guess) * error).text
        rows.append(row | {"uniform rate": exact(1 - z / 2**P).text})
    caption = "Z of the first matrix, by quadrature and by three Monte Carlo methods."
    return Table("partition", caption, pd.DataFrame(rows))


def _draw(z: dict[float, Floats], floor: float) -> Figure:
    legend = {f"entries {SCALINGS[entry]}": {"color": COLOUR[entry]} for entry in z}
    least: Style = {"color": "black", "linestyle": ":"}
    legend |= {"published": REFERENCE, "Jensen's bound": least}
    figure, (values, bounds) = panels(2, legend=legend)
    steps = np.array([0, 400])
    for entry, found in z.items():
        values.plot(found, "o", color=COLOUR[entry])
        curves = theory.independence_bound(_log_m(found), steps[:, None])
        bounds.plot(steps, curves, color=COLOUR[entry], linewidth=0.6)
    values.axhline(float(PUBLISHED_Z), **REFERENCE)
    values.axhline(floor, **least)
    values.set(xlabel="matrix", ylabel="Z", yscale=plain_log())
    bounds.plot(steps, float(PUBLISHED_RATE) ** steps, **REFERENCE)
    bounds.set(xlabel="step", ylabel="bound on total variation", ylim=(1e-3, 1), xlim=steps)
    bounds.set_yscale(plain_log())
    return figure
