"""Whether compiled code gives Python's answer, for models, samplers and monitors alike.

No fixed tolerance will do, since a nearly singular matrix or a chaotic path magnifies rounding
without limit. So a difference is judged against how much Python differs from itself when the last
bits of its input change. It must also recur at each such input, as a flipped decision does not.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from chainsweep.settings import Floats

NUDGES = np.finfo(float).eps * np.geomspace(1, 128, 12)  # relative changes of the input
MARGIN = 10  # by which a difference must exceed Python's own

Answer = Callable[[Floats], Floats | None]  # None stands for an exception
Tolerance = Callable[[Floats], Floats]


def rounding(values: Floats) -> Floats:
    """What another order of arithmetic explains in well-conditioned results."""
    sizes = np.where(np.isfinite(values), abs(values), 0.0)
    return 1e-8 * sizes + 1e-12 * sizes.max(initial=0.0) + 1e-14


def log_rounding(lp: Floats) -> Floats:
    """The same for a log density. A constant counts only for the digits that it takes up."""
    return 1e-4 + 1e-12 * np.where(np.isfinite(lp), abs(lp), 0.0)


class Comparison(NamedTuple):
    python: Floats | None
    compiled: Floats | None
    wrong: int | None  # the first entry that noise does not explain
    is_noisy: bool  # whether noise explains some difference, and so could hide a fault

    def values(self) -> str:
        """Both sides of the wrong entry."""
        sides = ("an exception" if at is None else at[self.wrong or 0] for at in self[:2])
        one, other = distinct(*sides)
        return f"Python gives {one} and compiled code gives {other}"


def describe_point(point: Floats | Mapping[str, Any]) -> str:
    """Write x, or named parameters, such as "mu = 0.5, r = [0.7, -0.2]"."""
    values = point if isinstance(point, Mapping) else {"x": point}
    style: Any = {"threshold": 8, "separator": ", ", "formatter": {"all": "{:.6g}".format}}
    texts = (f"{name} = {np.array2string(np.asarray(at), **style)}" for name, at in values.items())
    return " ".join(", ".join(texts).split())


def distinct(one: Any, other: Any) -> list[str]:
    """Two numbers, with the digits that tell them apart. Text is left as it is."""

    def written(digits: int) -> list[str]:
        return [at if isinstance(at, str) else f"{at:.{digits}g}" for at in (one, other)]

    return written(2 + next((n for n in range(4, 15) if len({*written(n)}) > 1), 15))


@np.errstate(all="ignore")
def gaps(one: Floats | None, other: Floats | None) -> Floats:
    """Entry by entry. Infinite where only one side has a number."""
    if one is None or other is None:
        return np.array([0.0 if one is other else np.inf])
    is_same = (one == other) | (np.isnan(one) & np.isnan(other))
    return np.where(is_same, 0.0, np.fmin(abs(one - other), np.inf))


@np.errstate(all="ignore")
def compared(
    python: Answer,
    compiled: Answer,
    x: Floats,
    sizes: Floats,
    tolerance: Tolerance = rounding,
    looser: tuple[Answer, Answer] | None = None,
) -> Comparison:
    """Compare two functions at x. Each entry is nudged in the last bits of its `sizes`.

    `looser` are the same two with looser tolerances, which show their solvers' share of the noise.
    """

    def beyond(noise: Floats | float, one: Floats | None, other: Floats | None) -> Any:
        return gaps(one, other) > MARGIN * noise + (0.0 if one is None else tolerance(one))

    plain, fast = python(x), compiled(x)
    if not (wrong := beyond(0.0, plain, fast)).any():
        return Comparison(plain, fast, None, False)
    rng, noise = np.random.default_rng(0), np.zeros(1)
    if looser and plain is not None:
        noise = _solver_noise(
            plain, np.maximum(gaps(plain, looser[0](x)), gaps(fast, looser[1](x)))
        )
        if not (wrong := beyond(noise, plain, fast)).any():
            return Comparison(plain, fast, None, True)
    for nudge in NUDGES:
        near = x + nudge * sizes * rng.choice([-1, 1], len(x))
        noise = np.maximum(noise, gaps(plain, again := python(near)))
        wrong = wrong & beyond(noise, plain, fast) & beyond(noise, again, compiled(near))
        if not wrong.any():
            return Comparison(plain, fast, None, True)
    return Comparison(plain, fast, int(wrong.argmax()), False)


def _solver_noise(values: Floats, errors: Floats) -> Floats:
    """One entry's error may vanish by chance, so each is allowed a small share of the largest."""
    sizes = np.where(np.isfinite(values), abs(values), 0.0)
    shares = 1e-7 * sizes + 1e-9 * sizes.max(initial=0.0)
    return np.maximum(errors, np.minimum(errors.max(initial=0.0), shares))


def fractional(x: Floats) -> Floats:
    """Sizes that leave whole numbers alone, since they may be counts or discrete states."""
    return np.where(x == x.round(), 0.0, abs(x))
