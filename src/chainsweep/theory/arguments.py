"""Read the arguments of the closed forms, or refuse them by name."""

import math

import numpy as np
from numpy.typing import ArrayLike

from chainsweep.errors import InputError
from chainsweep.settings import Floats


def reals(
    name: str,
    value: ArrayLike,
    *,
    above: float = -math.inf,
    least: float = -math.inf,
    below: float = math.inf,
    most: float = math.inf,
) -> Floats:
    """Return a number, a list or an array as finite floats within the limits."""
    try:
        array = np.asarray(value).astype(float, casting="same_kind")
    except (TypeError, ValueError):
        raise InputError(
            f"{name} must be real numbers, in rows of equal length, got {value!r:.60}"
        ) from None
    if array.size == 0:
        raise InputError(f"{name} is empty")
    for holds, demand in [
        (np.isfinite(array), "finite"),
        (array > above, f"above {above:g}"),
        (array >= least, f"at least {least:g}"),
        (array < below, f"below {below:g}"),
        (array <= most, f"at most {most:g}"),
    ]:
        if not holds.all():
            raise InputError(f"{name} must be {demand}, got {array[~holds][0]:g}")
    return array


def real(name: str, value: ArrayLike, **limits: float) -> float:
    """Return a single finite number within the limits."""
    array = reals(name, value, **limits)
    if array.ndim:
        raise InputError(f"{name} must be a single number, got {value!r:.60}")
    return float(array)


def counts(name: str, value: ArrayLike, **limits: float) -> Floats:
    """Return whole numbers within the limits, as floats."""
    array = reals(name, value, **limits)
    if (fractions := array[array % 1 != 0]).size:
        raise InputError(f"{name} must be a whole number, got {fractions[0]:g}")
    return array


def together(**arrays: Floats) -> tuple[Floats, ...]:
    """Broadcast arguments against each other."""
    try:
        return np.broadcast_arrays(*arrays.values())
    except ValueError:
        shapes = ", ".join(f"{name} is {array.shape}" for name, array in arrays.items())
        raise InputError(f"the shapes do not broadcast: {shapes}") from None


def regression(A: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
    """Return a matrix and one response per row."""
    # The limit keeps fourth powers finite.
    A, y = reals("A", A, least=-1e50, most=1e50), reals("y", y, least=-1e50, most=1e50)
    if A.ndim != 2:
        raise InputError(f"A must be a matrix (a list of rows), got shape {A.shape}")
    if y.shape != A.shape[:1]:
        raise InputError(f"y must hold one number per row of A ({len(A)}), got shape {y.shape}")
    return A, y


def points(name: str, value: ArrayLike, A: Floats) -> Floats:
    """Return one point, or many along the leading axes."""
    array = reals(name, value)
    if array.shape[-1:] != A.shape[1:]:
        raise InputError(
            f"{name} must hold one number per column of A ({A.shape[1]}), got shape {array.shape}"
        )
    return array
