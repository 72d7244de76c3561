"""Finding points at which a density is positive, when nothing says where its support lies."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from chainsweep.compiler.simd.random import Random, generator, variates
from chainsweep.compiler.simd.ziggurat import UNIFORM
from chainsweep.settings import Floats
from chainsweep.usercode.calling.function import on_trial

HALVINGS = 40  # beyond which two starts would be all but equal
MIXED_GUESSES, MOST_ENTRIES = 20_000, 1_000_000

Draws = Callable[[Random, int], Floats]  # gives that many points, one a row


def spaced(items: Any, count: int) -> Any:
    """At most `count` of a list's or an array's items, evenly spaced, with the first and last."""
    places = np.unique(np.linspace(0, len(items) - 1, count).round().astype(int))
    return items[places] if isinstance(items, np.ndarray) else [items[at] for at in places]


def guesses(dimension: int, own: Iterable[Draws]) -> Iterator[Floats]:
    """Points that may lie in the support, the likeliest first: those of a model's `own` draws."""
    rng = cache(partial(generator, "guesses"))  # only if needed, since it has to start Numba
    for draws in own:
        with on_trial():
            yield draws(rng(), 1)[0]
    # These lie in the commonest supports: a cube, a simplex, an orthant, an ordered vector.
    inside = np.linspace(0.3, 0.7, dimension)
    yield from (inside, inside / dimension, 0 * inside, -inside)
    # Then random points: first with one scale for all coordinates, then with a scale for each.
    for size in np.repeat([1.0, 10.0, 100.0], 100):
        yield size * (variates(rng(), UNIFORM, dimension) - rng().uniform())
    for _ in range(min(MIXED_GUESSES, MOST_ENTRIES // dimension)):
        sizes, signs = variates(rng(), UNIFORM, 2, dimension)
        yield np.where(signs < 0.75, 1, -1) * 10 ** ((2 * sizes - 0.8) * 8 * rng().uniform())


def moved_inside(x: Floats, inside: Floats, holds: Callable[[Floats], bool]) -> Floats:
    """A point of the support that depends on x, so that different starts stay different.

    x lies outside, and `inside` in the support or on its edge. `holds` tests a point.
    """
    if (point := _first_inside(inside, x - inside, holds)) is not None:
        return point
    for k in range(len(x)):  # the line leaves at once, so go along one axis at a time
        step = (x - inside)[k] * (np.arange(len(x)) == k)
        found = (_first_inside(inside, sign * step, holds) for sign in (1, -1))
        inside = next((point for point in found if point is not None), inside)
    return inside


def _first_inside(origin: Floats, step: Floats, holds: Callable[[Floats], bool]) -> Floats | None:
    return next(filter(holds, (origin + step / 2**n for n in range(1, HALVINGS))), None)
