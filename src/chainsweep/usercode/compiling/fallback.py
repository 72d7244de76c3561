"""Compile a user's function, compare it with plain Python, and otherwise take the next route.

Models, samplers and monitors all go through `compile_with_fallback`. Nothing here is mutable. A
mismatch that shows only later, at a chain's states, is returned as a `Fallback`, and whoever holds
the function builds it anew with that route ruled out.
"""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from chainsweep.compiler.errors import TraceError
from chainsweep.errors import ChainError, ChainsweepError

TRACER, NUMBA, PYTHON = "tracer", "numba", "python"

Function = TypeVar("Function")


class Fallback(NamedTuple):
    """Why one route is not used for one of a user's functions."""

    function: str  # its name, such as "log_density"
    route: str
    reason: str
    keeps_gradient: bool = False  # whether that route's gradient is right, though its value is not
    owner: str = ""  # if it was found by comparison, the `source_hash` of the target or sampler


class CompileError(ChainsweepError):
    """A route cannot compile a function. The message says why."""


class FallbackError(ChainError):
    """A chain has met a point that compiled code gets wrong, and must be made on the next route."""

    def __init__(self, fallback: Fallback) -> None:
        super().__init__(fallback)
        self.fallback = fallback

    def __str__(self) -> str:
        return f"{self.fallback.function} cannot be compiled: {self.fallback.reason}"


class Routed(NamedTuple, Generic[Function]):
    """A function, the route that made it, and why each faster route was not used."""

    function: Function
    route: str
    fallbacks: tuple[Fallback, ...] = ()


def compile_with_fallback(
    name: str,
    routes: Mapping[str, Callable[[], Function]],
    in_python: Function,
    compare: Callable[[str, Function], Fallback | None],
    ruled_out: Iterable[Fallback] = (),
) -> Routed[Function]:
    """Take the first route that compiles a function and agrees with Python.

    `routes` come fastest first, and each compiles the function or raises a `CompileError` or a
    `TraceError`. `compare` is given a route and what it compiled. `ruled_out` is what earlier
    chains have shown, of this function or of others.
    """
    known = {each.route: each for each in ruled_out if each.function == name}
    fallbacks: list[Fallback] = []
    for route, compile_it in routes.items():
        if not (fallback := known.get(route)):
            try:
                function = compile_it()
            except (CompileError, TraceError) as error:
                fallback = Fallback(name, route, briefly(error))
            else:
                if not (fallback := compare(route, function)):
                    return Routed(function, route, tuple(fallbacks))
        fallbacks.append(fallback)
    return Routed(in_python, PYTHON, tuple(fallbacks))


def briefly(error: CompileError | TraceError) -> str:
    """Its message, with a file's name in place of its path."""
    if isinstance(error, TraceError) and error.place:
        return f"{Path(error.place).name}: {error.cause}"
    return str(error)
