"""Whether the NaNs that a chain met may be hiding part of its target.

A NaN is harmless where the density has already fallen to nothing, as at a far overflow or below
the zero of a Gamma. So each example is bisected to the point at which the NaNs begin, and
weighted by the chance that a proposal there would have been accepted.
"""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from chainsweep.errors import ChainError
from chainsweep.mcmc.pointwise import boundary
from chainsweep.mcmc.protocols import Density
from chainsweep.mcmc.targets.base import Target
from chainsweep.mcmc.transform import Transform
from chainsweep.settings import Floats

NAMED_COORDINATES = 4


@np.errstate(all="ignore")
def nan_measures(target: Target, eigenbasis: bool, moves: Floats, count: int) -> dict[str, Any]:
    """`count` moves met a NaN after burn-in, and `moves` holds both ends of some of them."""
    if not count:
        return {"nan_lost_moves": 0.0}
    density, transform = target.density(eigenbasis), target.transform(eigenbasis)
    chances, places = zip(*(_edge(density, *ends) for ends in moves[:count]), strict=True)
    place = places[np.argmax(chances)]
    if np.isfinite(place).all():
        where = named_place(transform, place, target.explain_nan(transform.to_target(place)))
    else:
        where = "in the sampler's own proposal"
    return {"nan_lost_moves": count * np.mean(chances), "nan_place": where}


def named_place(transform: Transform, place: Floats, cause: str) -> str:
    """Where the arithmetic fails, and why."""
    if edge := transform.rounded_entry(place):
        return edge
    values = transform.to_user(place)
    named = [f"{transform.name(k)} = {at:.4g}" for k, at in enumerate(values[:NAMED_COORDINATES])]
    rest = "..." * (len(values) > len(named))
    return f"beginning at {', '.join(filter(None, [*named, rest, cause]))}"


def _edge(density: Density, start: Floats, end: Floats) -> tuple[float, Floats]:
    """The chance of accepting the last point with a value on the way, and the first NaN point."""

    def log_density(x: Floats) -> float:
        with suppress(ChainError):
            return density.log_density(x)
        return math.nan

    if not np.isfinite(end).all():
        return 1.0, end
    valid = end  # if the density has a value there, the NaN was the gradient's or the sampler's
    if math.isnan(log_density(end)):
        valid, end = boundary(lambda x: not math.isnan(log_density(x)), start, end)
    return math.exp(min(log_density(valid) - log_density(start), 0.0)), end
