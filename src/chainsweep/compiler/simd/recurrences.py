"""Loops and forward derivatives for formulas that serve NumPy's arrays and SIMD lanes alike."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from chainsweep.compiler.simd.lanes import Lanes, where


def repeat_while(
    condition: Callable[..., Any], step: Callable[..., Sequence[Any]], *state: Any
) -> Sequence[Any]:
    """Apply `step` to a state for as long as `condition` holds of it, in each lane by itself.

    A lane that has finished keeps its state, so no result depends on its neighbours.
    """

    def stepped(active: Any, state: Sequence[Any]) -> list[Any]:
        return [where(active, new, old) for new, old in zip(step(*state), state, strict=True)]

    lanes = next((x for x in state if isinstance(x, Lanes)), None)
    if lanes is None:
        while np.any(active := condition(*state)):
            state = tuple(stepped(active, state))
        return state
    b, firsts = lanes.builder, list(map(lanes.like, state))
    before, (head, body, after) = b.block, (b.append_basic_block() for _ in range(3))
    b.branch(head)
    b.position_at_end(head)
    current = [Lanes(b, b.phi(first.value.type)) for first in firsts]
    active = condition(*current)
    b.cbranch((~active).all(), after, body)
    b.position_at_end(body)
    for phi, first, last in zip(current, firsts, stepped(active, current), strict=True):
        phi.value.add_incoming(first.value, before)
        phi.value.add_incoming(last.value, b.block)
    b.branch(head)
    b.position_at_end(after)
    return current


class Dual:
    """A value with its slopes by some named variables. Those that are left out are zero."""

    def __init__(self, value: Any, **slopes: Any) -> None:
        self.value, self.slopes = value, slopes

    def scaled(self, factor: Any) -> dict[str, Any]:
        return {name: slope * factor for name, slope in self.slopes.items()}

    def __add__(self, other: Any) -> "Dual":
        other = _dual(other)
        return Dual(self.value + other.value, **_added(self.slopes, other.slopes))

    def __neg__(self) -> "Dual":
        return Dual(-self.value, **{name: -slope for name, slope in self.slopes.items()})

    def __sub__(self, other: Any) -> "Dual":
        return self + -other

    def __mul__(self, other: Any) -> "Dual":
        other = _dual(other)
        slopes = _added(self.scaled(other.value), other.scaled(self.value))
        return Dual(self.value * other.value, **slopes)

    def inverse(self) -> "Dual":
        value = 1.0 / self.value
        return Dual(value, **self.scaled(-(value * value)))

    def where(self, condition: Any, otherwise: Any) -> "Dual":
        """This where a condition holds, and another value elsewhere."""
        other = _dual(otherwise)
        slopes = {
            name: where(condition, self.slopes.get(name, 0.0), other.slopes.get(name, 0.0))
            for name in self.slopes | other.slopes
        }
        return Dual(where(condition, self.value, other.value), **slopes)

    def parts(self, names: Sequence[str]) -> list[Any]:
        return [self.value, *(self.slopes.get(name, 0.0) for name in names)]


def _dual(value: Any) -> Dual:
    return value if isinstance(value, Dual) else Dual(value)


def _added(one: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    return one | other | {name: one[name] + other[name] for name in one if name in other}
