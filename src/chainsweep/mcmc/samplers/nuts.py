"""The No-U-Turn sampler, in its multinomial form (Betancourt, 2017). Leapfrogs have length √h.

A path doubles, forward or backward in time, until it turns back on itself. Each new half is a
binary tree whose leaves are leapfrogs. The tree is built a leaf at a time, as a binary counter
counts: leaf i completes one subtree for each trailing 1 of i.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from chainsweep.compiler.jit import inline, kernel
from chainsweep.compiler.simd.elementary import exp, log
from chainsweep.compiler.simd.loops import summed
from chainsweep.compiler.simd.random import Random
from chainsweep.compiler.simd.vectors import copy, squared_norm, zeros
from chainsweep.compiler.simd.ziggurat import NORMAL
from chainsweep.mcmc.adaptation.base import Adaptation
from chainsweep.mcmc.adaptation.path_length import TreeDepthTuner
from chainsweep.mcmc.protocols import Density
from chainsweep.mcmc.samplers.base import Statistic, StepSize
from chainsweep.mcmc.samplers.hmc import DIVERGENCE, DIVERGING, N_STEPS, SelfTuningHmc
from chainsweep.mcmc.state import DENSITY_CALLS, GRADIENT_CALLS, Outcome, State, note_nan_at
from chainsweep.mcmc.targets.base import Target
from chainsweep.settings import Count, Floats

BACKWARD, FORWARD = range(2)
CANDIDATE = SUMMED = 2  # the row after the two ends, of `points` and of `momenta`
HEAVIEST = 300.0  # a log weight past this becomes the unit of weight, so that none overflows
TYPICAL_LEAPFROGS = 15
HOT_DEPTH = 5
ENERGY = Statistic("energy", "float64", "mean_energy", "the mean Hamiltonian at a draw", True)
ACCEPTANCE_RATE = Statistic(
    "acceptance_rate",
    "float64",
    "acceptance",
    "the share of steps after burn-in that were accepted; for nuts, the mean chance of"
    " accepting a point of the path",
    True,
)


@partial(summed, stores=1, outputs=6, width=8)
def _headings(a: Any, a_first: Any, a_last: Any, b: Any, b_first: Any, b_last: Any) -> Any:
    whole, a_and_next, b_and_previous = a + b, a + b_first, b + a_last
    return (
        whole,
        whole * a_first,
        whole * b_last,
        a_and_next * a_first,
        a_and_next * b_first,
        b_and_previous * a_last,
        b_and_previous * b_last,
    )


@partial(summed, stores=1, outputs=2)
def _headings_of_leaves(a: Any, b: Any) -> Any:
    """Half of all joins are of two leaves, whose six headings are only two."""
    return a + b, (a + b) * a, (a + b) * b


@inline
def _join(
    whole: Floats,
    a: Floats,
    a_first: Floats,
    a_last: Floats,
    b: Floats,
    b_first: Floats,
    b_last: Floats,
) -> bool:
    """Sum two parts of a path. Return whether they make a U-turn, together or across their join.

    Each is given by the sum of its momenta, and by its first and last momentum.
    """
    p, q, r, s, t, u = _headings(whole, a, a_first, a_last, b, b_first, b_last)
    return not min(p, q, r, s, t, u) > 0.0


@kernel
class Tree(NamedTuple):
    """The momenta that U-turn tests have yet to read. Rows are reused, and nothing is copied."""

    # An even leaf starts subtrees. It has the row of how many are open, the 1 bits of its number.
    # An odd leaf ends subtrees. It has the row `levels` + how many, its trailing 1 bits.
    leaves: Floats
    sums: Floats  # row k: of the latest subtree with 2^k leaves
    levels: int

    def leaf_row(self, opened: int, closed: int) -> int:
        return self.levels + closed if closed else opened

    def close_subtrees(self, opened: int, closed: int) -> bool:
        """Join the subtrees that the latest leaf completes. Return whether one of them turns."""
        if closed == 0:
            return False
        leaves, whole = self.leaves, self.sums[closed]
        first, last = leaves[opened - 1], leaves[self.levels + closed]
        p, q = _headings_of_leaves(whole, first, last)
        if not min(p, q) > 0.0:
            return True
        for level in range(1, closed):
            a_first, a_last = leaves[opened - level - 1], leaves[self.levels + level]
            if _join(whole, self.sums[level], a_first, a_last, whole, first, last):
                return True
            first = a_first
        return False


class NutsMemory(NamedTuple):
    max_depth: NDArray[np.int64]  # one number, which tuning lowers early in burn-in


@kernel
class Leapfrog(NamedTuple):
    """Moves an end of a path on, by one leapfrog."""

    ahead: Floats  # the momenta half a leapfrog beyond the two ends

    def set_out(self, state: State, length: float, z: Floats) -> float:
        """Begin a path at the current point, with the momentum z. Return its kinetic energy."""
        state.metric.add_kick(self.ahead[FORWARD], z, 0.5 * length, state.current.grad)
        return 0.5 * _mirror(self.ahead[BACKWARD], self.ahead[FORWARD], z)

    def move_end(
        self,
        density: Density,
        state: State,
        side: int,
        x: Floats,
        grad: Floats,
        stride: float,
        momentum: Floats,
    ) -> tuple[float, float]:
        """Put the end's new momentum in `momentum`, and return its log density and energy."""
        return leap(density, state, x, grad, self.ahead[side], stride, momentum)

    def has_diverged(
        self, state: State, side: int, x: Floats, lp: float, energy: float, kinetic: float
    ) -> bool:
        return is_divergence(state, x, self.ahead[side], lp, energy, kinetic)

    def outcome(self, acceptance: float, moves: int) -> tuple[float, float]:
        """The rate that tunes h, from the moves' chances of acceptance; and the leapfrogs taken."""
        return acceptance / moves, 1.0 * moves


@inline
def leap(
    density: Density,
    state: State,
    x: Floats,
    grad: Floats,
    ahead: Floats,
    stride: float,
    momentum: Floats,
) -> tuple[float, float]:
    """One leapfrog, where `ahead` is the momentum half a leapfrog on, both before and after it."""
    state.metric.add_jump(x, x, stride, ahead)
    lp = density.value_and_grad(x, grad)
    state.counts[DENSITY_CALLS] += 1
    if not lp > -math.inf:
        return lp, -lp
    state.counts[GRADIENT_CALLS] += 1
    state.metric.add_kick(momentum, ahead, 0.5 * stride, grad)
    return lp, 0.5 * _mirror(ahead, ahead, momentum) - lp


@inline
def is_divergence(
    state: State, x: Floats, ahead: Floats, lp: float, energy: float, kinetic: float
) -> bool:
    """Judge a path with a huge or NaN energy error. Leaving the support is no divergence."""
    was_lost = 0.5 * squared_norm(ahead) - kinetic > DIVERGENCE
    if lp == -math.inf:
        return was_lost
    if math.isnan(energy) and not was_lost:
        note_nan_at(state, x)
        return not math.isnan(lp)  # a NaN density is judged as a NaN
    return True


@kernel
class NoUTurnStep(NamedTuple):
    """All of it is scratch."""

    tree: Any
    points: Floats  # the path's two ends, and the candidate from its new half
    grads: Floats  # at those points
    momenta: Floats  # at the two ends, then summed over the path
    mover: Any  # a `Leapfrog`, or another kernel with its methods

    def step(self, density: Density, state: State, h: float, rng: Random) -> Outcome:
        chosen, tree, momenta, length = state.proposed, self.tree, self.momenta, math.sqrt(h)
        kinetic, mover = self.begin_path(state, length, rng), self.mover
        start = energy = candidate_energy = unit = kinetic - state.current.lp[0]
        weight, acceptance, candidate_lp = 1.0, 0.0, 0.0  # a weight is exp(unit - energy)
        depth, leapfrogs, moved, diverged, stopped = 0, 0, False, False, False

        max_depth = min(state.memory.max_depth[0], tree.levels)
        while depth < max_depth and not stopped:
            side = int(rng.uniform() < 0.5)
            x, grad, stride = self.points[side], self.grads[side], length if side else -length
            new_weight, opened, closed = 0.0, 0, 0
            for leaf in range(1 << depth):
                closed = _trailing_ones(leaf)
                momentum = tree.leaves[tree.leaf_row(opened, closed)]
                lp, leaf_energy = mover.move_end(density, state, side, x, grad, stride, momentum)
                leapfrogs += 1
                if not leaf_energy - start <= DIVERGENCE:
                    diverged = mover.has_diverged(state, side, x, lp, leaf_energy, kinetic)
                    stopped = True
                    break
                if unit - leaf_energy > HEAVIEST:
                    shrink, unit = exp(leaf_energy - unit), leaf_energy
                    weight, new_weight = weight * shrink, new_weight * shrink
                own_weight = exp(unit - leaf_energy)
                acceptance += min(own_weight if unit == start else exp(start - leaf_energy), 1.0)
                new_weight += own_weight
                if leaf == 0 or rng.uniform() * new_weight < own_weight:
                    copy(self.points[CANDIDATE], x)
                    copy(self.grads[CANDIDATE], grad)
                    candidate_lp, candidate_energy = lp, leaf_energy
                if tree.close_subtrees(opened, closed):
                    stopped = True
                    break
                opened += 1 - closed
            if stopped:  # the new half is thrown away whole, or the path could not be retraced
                break

            # Favouring the new half keeps the target invariant, and moves further.
            if new_weight >= weight or rng.uniform() * weight < new_weight:
                copy(chosen.x, self.points[CANDIDATE])
                copy(chosen.grad, self.grads[CANDIDATE])
                chosen.lp[0], energy, moved = candidate_lp, candidate_energy, True
            first, last = tree.leaves[0], tree.leaves[tree.leaf_row(0, depth)]
            total = tree.sums[depth] if depth else first
            whole = momenta[SUMMED]
            stopped = _join(whole, whole, momenta[1 - side], momenta[side], total, first, last)
            copy(momenta[side], last)
            weight, depth = weight + new_weight, depth + 1

        rate, taken = mover.outcome(acceptance, leapfrogs)
        statistics = 1.0 * diverged, energy, 1.0 * depth, taken, rate
        return Outcome(moved, log(rate) if rate > 1e-300 else -math.inf, diverged, statistics)

    def begin_path(self, state: State, length: float, rng: Random) -> float:
        """Draw a momentum, make the current point a path, and return the kinetic energy."""
        x = state.current.x
        at = rng.reserve(NORMAL, len(x))
        z = rng.stock[NORMAL][at : at + len(x)]
        for side in range(2):
            copy(self.points[side], x)
            copy(self.grads[side], state.current.grad)
            copy(self.momenta[side], z)
        copy(self.momenta[SUMMED], z)
        return self.mover.set_out(state, length, z)


@partial(summed, stores=1)
def _mirror(point: Any, centre: Any) -> Any:
    """Reflect a point through a centre, and return the centre's squared length."""
    return centre + (centre - point), centre * centre


@inline
def _trailing_ones(number: int) -> int:
    count = 0
    while number >> count & 1:
        count += 1
    return count


class Nuts(SelfTuningHmc):
    """The No-U-Turn sampler: Hamiltonian Monte Carlo that chooses the length of each path."""

    name = "nuts"
    steps_per_draw = 1
    reach = 2.0  # a path ends when most coordinates turn, however far the slowest has yet to go
    needs_few_steps = True
    statistics = (
        DIVERGING,
        ENERGY,
        Statistic("tree_depth", "int64", "mean_tree_depth", "how often a path doubled", True),
        N_STEPS,
        ACCEPTANCE_RATE,
    )

    max_depth: Count = Field(10, le=20, description="A path doubles at most this many times.")

    def adaptation(self, target: Target, step: StepSize, burn_in: int) -> Adaptation:
        adaptation = super().adaptation(target, step, burn_in)
        if not self.learns_metric:
            return adaptation
        return adaptation.plus(TreeDepthTuner(burn_in, self.max_depth))

    def init(self, target: Target, density: Density, x: Floats, h: float, key: Any) -> State:
        state = super().init(target, density, x, h, key)
        return state._replace(memory=NutsMemory(np.array([self.max_depth])))

    def kernel(self, target: Target) -> NoUTurnStep:
        d, levels = target.dimension, self.max_depth
        tree = Tree(zeros(2 * levels, d), zeros(levels, d), levels)
        return NoUTurnStep(tree, zeros(3, d), zeros(3, d), zeros(3, d), self.mover(d))

    def mover(self, dimension: int) -> Any:
        return Leapfrog(zeros(2, dimension))

    def hot_kernel(self, target: Target) -> NoUTurnStep:
        """A hot posterior is often a deep funnel, where every path would reach the limit."""
        return self.model_copy(update={"max_depth": min(self.max_depth, HOT_DEPTH)}).kernel(target)

    def work(self, target: Target) -> float:
        return TYPICAL_LEAPFROGS * super().work(target)
