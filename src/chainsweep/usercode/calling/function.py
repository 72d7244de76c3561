"""One of a user's functions, with its arguments, run as plain Python."""

import math
import os
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass
from typing import Any

import numpy as np

from chainsweep.errors import ChainError, ChainsweepError
from chainsweep.usercode.calling.faults import NumericalError, ShapeError, fault
from chainsweep.usercode.calling.marshalling import read_only, store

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
