"""The record that says all about an operation: its shape, its derivative and its code.

A record's class gives the shape of its result, and so how `emit` schedules it and what its `code`
is called with. The records themselves are in `compiler/operations/`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

OPERATIONS: dict[str, "Operation"] = {}  # making a record adds it


@dataclass(frozen=True, kw_only=True)
class Operation:
    name: str = field(kw_only=False)
    # Takes the reverse pass's `Cotangents` and a node, and passes the node's on to its operands.
    # It is None if the operation is constant wherever it is smooth.
    vjp: Callable[..., None] | None = None
    # Whether a node may be NaN or infinite though its inputs are finite; or a function that says.
    unbounded: bool | Callable[..., Any] = False
    is_logical: bool = False  # it gives 1.0 for true and 0.0 for false
    is_call: bool = False  # it calls an elementary function, so four numbers cost as much as one
    cost: Callable[..., float] | None = None  # of a node, if the default in `cost.py` is far off

    def __post_init__(self) -> None:
        OPERATIONS[self.name] = self


class InMemory(Operation):
    """Its entries already lie in memory, so it has no code."""


@dataclass(frozen=True, kw_only=True)
class Elementwise(Operation):
    """On numbers, and on vectors of one size. Those on vectors are fused into loops."""

    code: Callable[..., str]  # adds to `Instructions` for a node, and names the result
    evaluate: Callable[..., Any]  # on NumPy's arrays, for constant operands
    simplify: Callable[..., Any] | None = None  # of the graph and the operands: a node, or None


@dataclass(frozen=True, kw_only=True)
class Gather(Operation):
    """A vector that a loop loads through a table of addresses."""

    code: Callable[..., str]  # adds to `Instructions`, given the table, and names the result


@dataclass(frozen=True, kw_only=True)
class Reduction(Operation):
    """From a vector to a number, within the loop that computes the vector."""

    code: Callable[..., str]  # adds to `Instructions` what combines two values of so many lanes
    neutral: float


@dataclass(frozen=True, kw_only=True)
class Routine(Operation):
    """A function of its own, which runs between loops and writes a vector of any size."""

    code: Callable[..., None]  # writes its body, given LLVM's builder and its parameters
    arguments: Callable[..., list[Any]]  # those of a call, given the `EntryWriter` and a node


@dataclass(frozen=True, kw_only=True)
class Control(Operation):
    """It runs between loops as a routine does, but writes functions and calls for each node."""

    code: Callable[..., None]  # of the `EntryWriter` and a node
