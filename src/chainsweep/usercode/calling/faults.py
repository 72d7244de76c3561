"""Say which of a user's functions went wrong, and why."""

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from numpy.linalg import LinAlgError

from chainsweep.errors import ChainError, ChainsweepError
from chainsweep.usercode.inspection.libraries import in_library, users_place

# The ValueErrors by which `math` (whose words changed in Python 3.14) and SciPy refuse a number.
BAD_NUMBER = re.compile(
    r"math domain error|expected (a|an|argument) .*(input|range|value|noninteger|number between)"
    r"|infs or NaNs|cannot convert float NaN"
)


class MisuseError(ChainError):
    """A function breaks its contract, such as by a wrong shape, and so would in any run."""


class NumericalError(ChainError):
    """A function met a number that it cannot work with, such as a singular matrix."""


class ShapeError(ValueError):
    """A function's result does not fit where it is wanted."""


def describe(error: BaseException) -> str:
    """The cause, with the last line of the user's own that led to it."""
    message = error.msg if isinstance(error, SyntaxError) else str(error)
    return ": ".join(filter(None, [type(error).__name__, message])) + place_of(error)


def place_of(error: BaseException) -> str:
    """Such as " (model.py, line 8)", or nothing if no line of the user's is known."""
    if isinstance(error, SyntaxError) and error.filename and not in_library(error.filename):
        return f" ({Path(error.filename).name}, line {error.lineno})"
    return users_place(reversed([*traceback.walk_tb(error.__traceback__)]))


def is_numerical(error: BaseException) -> bool:
    """Whether an exception says what a NaN would, as opposed to showing a bug."""
    return isinstance(error, ArithmeticError | LinAlgError) or (
        isinstance(error, ValueError) and bool(BAD_NUMBER.search(str(error)))
    )


def fault(title: str, error: BaseException) -> ChainError:
    """The error to report for an exception in the function with this title."""
    if isinstance(error, ShapeError):
        return MisuseError(f"{title} {error}")
    if isinstance(error, ValueError) and "read-only" in str(error):
        return MisuseError(
            f"{title} writes into x, an argument or a global array; work on a copy"
            f" [{describe(error)}]"
        )
    kind = NumericalError if is_numerical(error) else ChainError
    return kind(f"{title} raised {describe(error)}")


@contextmanager
def blaming(*kernels: Any) -> Iterator[None]:
    """Name the user's function inside some kernels that raised an exception.

    Compiled code has no traceback, so each call sets a `running` flag and clears it on return.
    """
    try:
        yield
    except (Exception, SystemExit) as error:
        running = list(_interrupted(kernels))
        if not running or isinstance(error, ChainsweepError):
            raise
        call = running[-1]  # a sampler comes before the density that it calls
        raise fault(call.title, error) from error


def _interrupted(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple):
        call: Any = value
        if hasattr(call, "running") and call.running[0]:
            call.running[0] = False
            yield call
        for part in value:
            yield from _interrupted(part)
