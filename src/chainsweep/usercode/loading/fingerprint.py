"""What a user's code holds and answers, in a form that forgives another machine's rounding.

A *sketch* has a row for each array: two weighted sums of its entries, then its norm. Two sketches
are close if the sums differ by a small share of the norm. All that must match exactly, such as
shapes, whole numbers and text, is hashed into one last row, whose norm is 0.
"""

import functools
import hashlib
import os
from collections.abc import Iterable
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from chainsweep.settings import Floats

TIGHT, LOOSE = 1e-11, 1e-6  # for machines that round alike, and for those that do not
CHUNK = 16_384
MOST_SCALARS = 1000  # more than this share a row
HUGE = 1e100  # larger numbers are matched exactly, since a norm could overflow


class Fingerprint(NamedTuple):
    points: Floats  # a row each
    answers: Floats  # a sketch of what the functions give there
    held: Floats  # a sketch of the values that they reach
    drawn: Floats  # a sketch of seeded draws, whose signs may depend on the machine
    arithmetic: Floats

    def matches(self, other: "Fingerprint", tolerance: float) -> bool:
        """Whether another, taken at the same points, differs by no more than rounding."""
        if self.arithmetic != other.arithmetic:
            return close(self.answers, other.answers, LOOSE) and close(self.held, other.held, LOOSE)
        return all(close(*pair, tolerance) for pair in zip(self[1:4], other[1:4], strict=True))


def close(first: Floats, second: Floats, tolerance: float) -> bool:
    return first.shape == second.shape and bool(
        (abs(first - second) <= tolerance * first[:, 2:]).all()
    )


def sketch(values: Iterable[Any]) -> Floats:
    """Sketch the numbers, arrays, tables and text among some values, and pass over the rest."""
    exact, rows, scalars = hashlib.sha256(), [], []
    for value in map(_as_data, values):
        if isinstance(value, float):
            scalars.append(value)
        elif isinstance(value, np.ndarray):
            exact.update(f"{value.dtype.kind}{value.shape}".encode())
            if value.dtype.kind in "fc":
                parts = (value.real, value.imag) if value.dtype.kind == "c" else (value,)
                rows += [_row(part, exact) for part in parts]
            else:
                exact.update(value.tobytes())
        elif isinstance(value, Number | bytes) or (isinstance(value, str) and os.sep not in value):
            exact.update(f"{value!r},".encode())  # a path is left out, so that a folder can move
    groups = [scalars] if len(scalars) > MOST_SCALARS else [[scalar] for scalar in scalars]
    rows += [_row(np.array(group), exact) for group in groups]
    return np.array([*rows, [int(exact.hexdigest()[:12], 16), 0, 0]], float)


def _as_data(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):  # objects and records are reached one by one
        return None if value.dtype.kind in "OVT" else np.asarray(np.ma.filled(value))
    return value


@functools.cache
def _weights() -> Floats:
    return np.random.RandomState(0).uniform(-1, 1, (2, CHUNK))  # whose stream NumPy has frozen


def _row(array: np.ndarray, exact: Any) -> Floats:
    entries, sums, squares = array.reshape(-1), np.zeros(2), 0.0
    for number, at in enumerate(range(0, len(entries), CHUNK)):
        chunk = entries[at : at + CHUNK].astype(float)
        if len(odd := np.flatnonzero(~(abs(chunk) < HUGE))):
            exact.update((at + odd).tobytes() + np.nan_to_num(chunk[odd]).tobytes())
            chunk[odd] = 0
        sums += (_weights()[:, : len(chunk)] * chunk).sum(axis=1) * (1 + 1 / (1 + number))
        squares += (chunk * chunk).sum()
    return np.array([*sums, np.sqrt(squares)])


@functools.cache
def arithmetic() -> Floats:
    """A number that differs between processes whose BLAS or C library rounds differently."""
    weights = _weights()
    matrix = weights[0].reshape(128, -1)
    products = weights[0] @ weights[1], np.linalg.inv(matrix @ matrix.T)
    elementary = np.exp(matrix), np.log1p(matrix), np.sin(matrix)
    bits = hashlib.sha256(b"".join(part.tobytes() for part in (*products, *elementary)))
    return np.array(float(int(bits.hexdigest()[:12], 16)))
