"""A target's density and gradient at many points, outside any chain. No call is charged."""

from collections.abc import Callable
from typing import Any

import numpy as np

from chainsweep.compiler.jit import specialise
from chainsweep.mcmc.protocols import Density
from chainsweep.mcmc.targets.base import Target
from chainsweep.settings import Floats
from chainsweep.usercode.calling.faults import blaming

HALVINGS = 50


def log_densities(target: Target, points: Floats) -> Floats:
    return _at_each(_values, target, points, np.empty(len(points)))


def gradients(target: Target, points: Floats) -> Floats:
    """The points must lie in the support."""
    return _at_each(_gradients, target, points, np.empty(points.shape))


def boundary(holds: Callable[[Floats], bool], start: Floats, end: Floats) -> tuple[Floats, Floats]:
    """Bisect to the two sides of where something that holds at `start` stops holding."""
    for _ in range(HALVINGS):
        middle = (start + end) / 2
        start, end = (middle, end) if holds(middle) else (start, middle)
    return start, end


@np.errstate(all="ignore")
def call_compiled(function: Callable[..., None], *arguments: Any) -> None:
    """Compile it for these arguments if need be, and name any user's function that raises."""
    with blaming(*arguments):
        specialise(function, *arguments)(*arguments)


def _at_each(fill: Callable[..., None], target: Target, points: Floats, out: Floats) -> Floats:
    call_compiled(fill, target.density(), np.require(points, float, ["C", "W"]), out)
    return out


def _values(density: Density, points: Floats, out: Floats) -> None:
    for row in range(len(points)):
        out[row] = density.log_density(points[row])


def _gradients(density: Density, points: Floats, out: Floats) -> None:
    for row in range(len(points)):
        density.gradient(points[row], out[row])
