"""One of a user's functions, with its arguments, run as plain Python, and trial calls of it."""

import math
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import chdir, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from chainsweep.errors import ChainError, ChainsweepError, InputError
from chainsweep.usercode.calling.faults import MisuseError, NumericalError, ShapeError, fault
from chainsweep.usercode.calling.marshalling import read_only, store

TAKEN_NAMES = ("lp", "accepted", "norm2", "chain", "draw", "coordinate")  # in a stored run

Shapes = dict[str, tuple[int, ...]]
Example = Callable[[], tuple[Any, tuple[Any, ...]]]  # makes a fresh `out` and `inputs`


@dataclass
class UserFunction:
    title: str
    function: Callable[..., Any]
    keywords: dict[str, Any]  # every parameter after those that the contract fixes
    folder: str | None  # what its relative paths start from
    may_give_nan: bool  # in place of a numerical exception

    def __call__(self, *inputs: Any) -> Any:
        try:
            if self.folder in (None, os.getcwd()):  # noqa: PTH109, a Path costs more than the call
                return self.function(*inputs, **self.keywords)
            with chdir(str(self.folder)):
                return self.function(*inputs, **self.keywords)
        except ChainsweepError:
            raise
        except (Exception, SystemExit) as error:
            raise fault(self.title, error) from error

    def into(self, out: Any, inputs: tuple[Any, ...]) -> None:
        """Call it with x and any other inputs, and copy the result to `out`."""
        try:
            # It gets a copy of x, which a model object may keep while the chain moves on.
            self.keep(out, self(read_only(inputs[0].copy()), *inputs[1:]))
        except NumericalError:
            if not self.may_give_nan:
                raise
            out[...] = math.nan

    def keep(self, out: Any, result: Any) -> Any:
        try:
            store(out, result)
        except ShapeError as error:
            raise fault(self.title, error) from None
        return out


@np.errstate(all="ignore")
def outcome(into: Callable[..., None], example: Example) -> np.ndarray:
    """All the numbers that a call gives on an example."""
    out, inputs = example()
    into(out, inputs)
    return _flat(out)


def outcome_or_none(into: Callable[..., None], example: Example) -> np.ndarray | None:
    """None stands for an exception."""
    try:
        return outcome(into, example)
    except ChainError:
        return None


def _flat(out: Any) -> np.ndarray:
    return np.concatenate([[], *map(_flat, out)]) if isinstance(out, tuple) else out.ravel()


def alike(first: np.ndarray, second: np.ndarray, is_log: bool = False) -> bool:
    """Whether two outcomes differ by no more than another order of arithmetic can explain.

    Log densities are judged by their difference, whatever constant they carry.
    """
    if (first == second).all():
        return True
    if is_log:
        return np.allclose(first, second, rtol=1e-12, atol=1e-5, equal_nan=True)
    size = np.abs(first).max(where=np.isfinite(first), initial=1e-5)
    return np.allclose(first, second, rtol=1e-6, atol=1e-9 * size, equal_nan=True)


@contextmanager
def on_trial(remark: str = "") -> Iterator[None]:
    """A breach of the contract is bad input. Any other exception fails only the runs it meets."""
    with suppress(ChainError):
        try:
            yield
        except MisuseError as error:
            raise InputError(f"{error}{remark}") from None


def try_twice(function: UserFunction, example: Example, is_log: bool = False) -> None:
    first, second = (outcome(function.into, example) for _ in range(2))
    if not alike(first, second, is_log):
        raise MisuseError(
            f"{function.title} gives two results for one input: it must not use global variables"
            " that change, nor random numbers (np.random) other than those of an `rng` argument"
        )


def named_shapes(
    title: str, values: Mapping[Any, Any], taken: Collection[str], flat: bool = False
) -> Shapes:
    """Those of what a `monitor` gives. If `flat`, an array gives `rate_0`, `rate_1` and so on."""
    shapes = Shapes()
    for key, value in values.items():
        try:
            array = np.asarray(value)
        except ValueError:  # parts of different lengths
            array = np.empty(0)
        if not array.size or array.dtype.kind not in "biuf":
            raise InputError(f"{title}: {key}: expected numbers, got {value!r:.40}")
        name = re.sub(r"\W+", "_", str(key)).strip("_")  # since it will name a folder
        new = numbered(name, array.size) if flat else {name: array.shape}
        if not name or new.keys() & {*TAKEN_NAMES, *taken, *shapes}:
            raise InputError(f"{title}: the name {key!r} is taken or has no letters; use another")
        shapes |= new
    return shapes


def numbered(name: str, count: int) -> Shapes:
    return {name: ()} if count == 1 else {f"{name}_{at}": () for at in range(count)}
