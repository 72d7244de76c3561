"""Motion at unit speed, in which the gradient only turns the velocity. MCLMC and MAMS share it."""

import math
from functools import partial
from typing import Any, NamedTuple

from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.elementary import exp, log
from chainsweep.compiler.simd.loops import elementwise, summed
from chainsweep.errors import InputError
from chainsweep.mcmc.protocols import Density
from chainsweep.mcmc.state import Point, State, find_value_and_grad
from chainsweep.mcmc.targets.base import Target
from chainsweep.settings import Floats

OUTER = 0.1931833275037836  # the share of a step's turn at each end: McLachlan's least-error choice


@elementwise
def _blend(a: Any, x: Any, b: Any, y: Any) -> Any:
    return a * x + b * y


@partial(summed, outputs=2)
def _square_and_dot(force: Any, velocity: Any) -> Any:
    return force * force, force * velocity


@kernel
class Isokinetic(NamedTuple):
    """Both fields are scratch."""

    velocity: Floats
    force: Floats

    def travel(
        self, density: Density, state: State, start: Point, length: float, steps: int
    ) -> float:
        """Take the proposal so many steps, of two gradients each. Return the energy gained.

        It stops where that is not finite, or outside the support.
        """
        end, kinetic = state.proposed, 0.0
        for stage in range(2 * steps + 1):
            share = 1 - 2 * OUTER if stage % 2 else 2 * OUTER if 0 < stage < 2 * steps else OUTER
            kinetic += self.steer(state, start.grad, length * share)
            if stage == 2 * steps or not math.isfinite(kinetic):
                break
            state.metric.add_jump(end.x, start.x, 0.5 * length, self.velocity)
            find_value_and_grad(density, state, end)
            if not end.lp[0] > -math.inf:
                break
            start = end
        return kinetic

    def steer(self, state: State, grad: Floats, length: float) -> float:
        """Turn the velocity as a fixed gradient does over a length. Return the energy gained."""
        velocity, force, freedom = self.velocity, self.force, len(self.velocity) - 1
        state.metric.add_kick(force, 0.0, 1.0, grad)
        square, along = _square_and_dot(force, velocity)
        if square == 0.0:
            return 0.0
        if square == math.inf:
            return math.inf
        size = math.sqrt(square)
        cosine, rapidity = min(max(along / size, -1.0), 1.0), length * size / freedom
        fade = exp(-rapidity)  # cosh and sinh are written in this, so that nothing overflows
        norm = 1.0 + cosine + (1.0 - cosine) * fade * fade
        pull = (1.0 - fade) * (1.0 + fade + cosine * (1.0 - fade))
        _blend(velocity, 2.0 * fade / norm, velocity, pull / (norm * size), force)
        return freedom * (rapidity + log(0.5 * norm))


def refuse_a_line(name: str, target: Target) -> None:
    if target.dimension < 2:
        raise InputError(f"{name} needs 2 dimensions or more, since on a line it cannot turn")
