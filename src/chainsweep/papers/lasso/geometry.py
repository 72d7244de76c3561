"""The law along rays, and the unit ball that it defines. No chain is needed."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from scipy.optimize import brentq, minimize_scalar

from chainsweep import theory
from chainsweep.papers.claims import (
    Claim,
    Interval,
    at_least,
    at_most,
    exact,
    mean_of,
    printed,
    span,
)
from chainsweep.papers.drawing import REFERENCE
from chainsweep.papers.lasso.problem import P, system
from chainsweep.papers.study import Topic
from chainsweep.report.typesetting.page import Chart
from chainsweep.report.typesetting.style import COLOURS, GREY, Style, panels
from chainsweep.report.typesetting.table import Table
from chainsweep.settings import Floats

PLANE = [[1.0, 1.0]], [0.0]
PUBLISHED_MODE, PUBLISHED_RADIUS = "0.6200", "0.6290"
DOTTED: Style = {"color": GREY, "linestyle": ":"}
ANGLES = np.linspace(0, 360, 2881)
FAMILIES = {
    "one matrix, scaled up": [(0.5, 0.5), (1, 1), (2, 2), (4, 4)],
    "different matrices": [(1, 0), (1.2, 0), (1, -0.5), (2, 1)],
}


def _direction(degrees: ArrayLike) -> Floats:
    return np.stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))], axis=-1)


def _radius(degrees: ArrayLike) -> Floats:
    return theory.radial_mode(*PLANE, _direction(degrees))


def radial_law() -> Topic:
    # The paper gives r(θ) but not θ, so solve for it.
    angle = brentq(lambda degrees: _radius(degrees) - float(PUBLISHED_RADIUS), 90, 120)
    peak = minimize_scalar(
        lambda r: -theory.radial_density(*PLANE, _direction(angle), r), bounds=(0, 3)
    ).x
    rays = np.random.default_rng(0).standard_normal((20, 250, P))
    log_mass = theory.log_radial_integral(*system(), rays)
    lower, upper = theory.log_radial_integral_bounds(*system(), rays)
    uniform, weighted = map(mean_of, _mean_squares(rays, np.exp(log_mass)))
    radius, gap = float(PUBLISHED_RADIUS), float(PUBLISHED_RADIUS) - float(PUBLISHED_MODE)
    yield Claim(
        "radius",
        "For A = (1, 1), some ray has this r(θ)",
        printed(PUBLISHED_RADIUS),
        span(_radius(ANGLES)),
        derived=True,
    )
    yield Claim(
        "mode",
        f"The radial density's mode, found at {PUBLISHED_MODE}, is “very close” to r(θ)",
        Interval(f"within {gap:.3f} of {PUBLISHED_RADIUS}", radius - gap, radius + gap),
        exact(peak),
        derived=True,
    )
    yield Claim(
        "integral_bounds",
        "The radial integral lies between its bounds (least log margin)",
        at_least(0),
        exact(np.minimum(log_mass - lower, upper - log_mass).min()),
        derived=True,
    )
    yield Claim(
        "uniform_direction",
        "A uniform direction gives exact draws (the E|x|² that it implies, p = 7)",
        uniform,
        weighted,
        derived=True,
    )
    yield (
        "Along the ray from the lasso in direction θ, the distance r has a density proportional to"
        " rᵖ⁻¹ exp(−f). Its mode is exactly r(θ). The paper finds the two very close, and"
        " a coarse plotting grid would explain its gap. The direction is not uniform: its density"
        f" is the ray's mass. On our first 4 × 7 matrix, uniform directions give E|x|² ="
        f" {uniform.text} where the posterior has {weighted.text}."
    )
    caption = (
        f"A = (1, 1), y = 0. Left: the radial density at θ = {angle:.2f}°, where r(θ) is the"
        f" published {PUBLISHED_RADIUS}; the dot is its maximum. Middle: r(θ). Right: the density"
        " of the direction, per radian."
    )
    yield Chart("radial_density", caption, lambda: _draw_rays(angle, peak))


def _mean_squares(rays: Floats, mass: Floats) -> tuple[Floats, Floats]:
    """E|x|² from each batch of uniform rays: unweighted, and weighted by each ray's mass."""
    r = np.linspace(0, 30, 151)[:, None, None]
    along = np.trapezoid(r**2 * theory.radial_density(*system(), rays, r), r, axis=0)
    weighted = np.average(along, weights=mass)
    # The delta method, so that the spread over batches gives the ratio's standard error.
    return along.mean(axis=1), weighted + ((along - weighted) * mass).mean(axis=1) / mass.mean()


def _draw_rays(angle: float, peak: float) -> Figure:
    legend = {
        "exact": {"color": COLOURS[0]},
        "published r(θ)": REFERENCE,
        "uniform direction": DOTTED,
    }
    figure, (along, modes, directions) = panels(3, legend=legend)
    r, ray = np.linspace(0, 3.5, 400), _direction(angle)
    along.plot(r, theory.radial_density(*PLANE, ray, r), color=COLOURS[0])
    along.plot(peak, theory.radial_density(*PLANE, ray, peak), "o", color=COLOURS[0])
    along.axvline(float(PUBLISHED_RADIUS), **REFERENCE)
    along.set(xlabel="r", ylabel="radial density", ylim=0, xlim=0)
    modes.plot(ANGLES, _radius(ANGLES), color=COLOURS[0])
    modes.axhline(float(PUBLISHED_RADIUS), **REFERENCE)
    modes.set(ylabel="r(θ)")
    log_z = theory.log_partition(*PLANE, "deterministic").estimate
    density = np.exp(theory.log_radial_integral(*PLANE, _direction(ANGLES)) - log_z)
    directions.plot(ANGLES, density, color=COLOURS[0])
    directions.axhline(1 / (2 * np.pi), **DOTTED)
    directions.set(ylabel="density of θ", ylim=0)
    for ax in modes, directions:
        ax.set(xlabel="θ (degrees)", xticks=range(0, 361, 90))
    return figure


def unit_balls() -> Topic:
    rows = [row for family in FAMILIES.values() for row in family]
    area = {row: theory.unit_ball_volume([row], [0], "deterministic").estimate for row in rows}
    x, y = _boundary((1, 1)).T
    yield Claim(
        "ball_volume",
        "The unit ball's area is Z/p, for A = (1, 1)",
        printed(f"{area[1, 1]:.4f}"),
        exact(x[:-1] @ y[1:] / 2 - x[1:] @ y[:-1] / 2),
        derived=True,
    )
    yield Claim(
        "ball_scaled",
        "The area falls as A's norm grows: A = (2, 2) against (1, 1)",
        at_most(area[1, 1]),
        exact(area[2, 2]),
        derived=True,
    )
    yield Claim(
        "ball_norm",
        "The same between two matrices of our choice: A = (1.2, 0) against (1, 1)",
        at_most(area[1, 1]),
        exact(area[1.2, 0]),
    )
    yield (
        "The radial integral to the power −1/p is a norm when y = 0. Its unit ball lies inside the"
        " l₁ ball and touches it along the kernel of A. Scaling one matrix up shrinks the ball, but"
        " between matrices the l₁-to-l₂ norm of A does not always order the areas. It may well"
        " order those of the paper's own matrices, which we do not have."
    )
    areas = pd.DataFrame(
        {"A": map(str, rows), "l1-to-l2 norm": np.abs(rows).max(axis=1), "area": area.values()}
    )
    yield Chart(
        "unit_balls", "Unit balls for p = 2, n = 1 and y = 0, inside the l₁ ball.", _draw_balls
    )
    yield Table(
        "ball_areas", "Their areas, Z/2.", areas.sort_values("l1-to-l2 norm", kind="stable")
    )


def _boundary(row: tuple[float, float]) -> Floats:
    return theory.unit_ball_boundary([row], [0], _direction(ANGLES))


def _draw_balls() -> Figure:
    figure, axes = panels(2, height=2.3)
    for ax, (title, rows) in zip(axes, FAMILIES.items(), strict=True):
        ax.plot([1, 0, -1, 0, 1], [0, 1, 0, -1, 0], **DOTTED)
        for row, colour in zip(rows, COLOURS, strict=False):
            ax.plot(*_boundary(row).T, color=colour, label=f"A = {row}")
        ax.set(title=title, xlabel="x₁", ylabel="x₂", xlim=(-1.05, 1.47), ylim=(-1.05, 1.05))
        ax.legend(loc="upper right", handlelength=1, borderaxespad=0, fontsize=7)
    return figure
