"""A target's gradient against finite differences of its log density.

Along each line, steps are measured against the *reach*: the distance over which the log density
changes by about 1. So neither a coordinate's scale nor its offset matters. A gradient is called
wrong only where the differences have settled on another value, which the density bears out.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice, pairwise
from typing import NamedTuple

import numpy as np

from chainsweep.errors import ChainError
from chainsweep.mcmc.checks.effort import cpu_seconds
from chainsweep.mcmc.checks.finding import Finding
from chainsweep.mcmc.checks.walk import LONGEST_STEP, Walk, safe_log_density
from chainsweep.mcmc.protocols import Density
from chainsweep.mcmc.targets.base import Target
from chainsweep.settings import Floats
from chainsweep.usercode.compiling.comparison import describe_point

RUNGS, RATIO = 12, 4.0  # the ladder of steps below the reach
# Both are shares of the slope plus one over the reach.
TOLERANCE = 5e-4
SEEN = 0.01  # the least error that these limits are sure to catch
SETTLED = 3e-3  # three steps in a row must agree so well, noise included
FIRST_AXES, RANDOM_LINES, MOST_AXES = 16, 4, 256  # at each point
NODES = 12  # of the rule that integrates slopes
EPSILON = np.finfo(float).eps


class _Rung(NamedTuple):
    step: float
    ahead: float  # the change in log density a step forward, and a step back
    behind: float
    claimed: float  # the slope that the gradient gives

    @property
    def slope(self) -> float:
        return (self.ahead - self.behind) / (2 * self.step)

    @property
    def gap(self) -> float:
        return self.claimed - self.slope

    def roughness(self, longer: "_Rung") -> float:
        """The second difference, less what a longer step's curvature explains."""
        return abs(self.ahead + self.behind - (longer.ahead + longer.behind) / RATIO**2)


class _Line:
    """The log density along a direction through x. A step of 1 is the first guess at the reach."""

    def __init__(
        self, density: Density, x: Floats, lp: float, grad: Floats, direction: Floats
    ) -> None:
        self.density, self.x, self.lp, self.direction = density, x, lp, direction
        self.moved = np.flatnonzero(direction)
        self.grad = grad[self.moved]
        self.shortest = np.min(np.spacing(abs(x[self.moved])) / abs(direction[self.moved]))

    def shifted(self, step: float) -> "_Line":
        x = self.x + step * self.direction
        return _Line(self.density, x, *_value_and_grad(self.density, x), self.direction)

    def rung(self, step: float) -> _Rung:
        ends = self.x + step * self.direction, self.x - step * self.direction
        ahead, behind = (safe_log_density(self.density, end) - self.lp for end in ends)
        half, along = (ends[0] - ends[1])[self.moved] / 2, self.direction[self.moved]
        taken = np.float64(half @ along / (along @ along))  # since a large x rounds the step
        return _Rung(taken, ahead, behind, np.float64(self.grad @ half) / taken)

    @cached_property
    def reach(self) -> float:
        def is_near(step: float) -> bool:
            rung = self.rung(step)
            return abs(rung.ahead) <= 1 and abs(rung.behind) <= 1  # so not outside the support

        step = 1.0
        if is_near(step):
            while step < LONGEST_STEP and is_near(step * RATIO):
                step *= RATIO
            return step
        while (step := step / RATIO) > 1e-30 and not is_near(step):
            pass
        return step

    def verdict(self) -> _Rung | bool:
        """True if the differences bear the gradient out, a rung if they refute it, else False."""
        reach, rungs = self.reach, []

        def is_close(rung: _Rung, error: float = 0.0) -> bool:
            return abs(rung.gap) <= 4 * error + TOLERANCE * (abs(rung.slope) + 1 / reach)

        for depth in range(1, RUNGS + 1):
            if (step := reach / RATIO**depth) < self.shortest:
                break
            rungs.append(self.rung(step))
            if depth > 1 and all(map(is_close, rungs[-2:])):
                return True
        if not (settled := sorted(_settled(rungs, reach, 4 * EPSILON * abs(self.lp)))):
            return False
        least, best = settled[0]
        slack = 4 * least + abs(best.gap) / 4
        if any(abs(rung.gap - best.gap) > 4 * error + slack for error, rung in settled):
            return False  # the slope depends on how closely one looks
        return is_close(best, least) or best


def _settled(rungs: list[_Rung], reach: float, rounding: float) -> Iterator[tuple[float, _Rung]]:
    """The rungs whose slope is known well, each with its possible error."""
    finest = pairwise(rungs[-4:])
    noise = rounding + max((rung.roughness(longer) for longer, rung in finest), default=0.0)
    changes = [abs(change) for rung in rungs for change in (rung.ahead, rung.behind)]
    if 0 in changes:  # the density comes in steps, as in single precision
        noise += min(filter(None, changes), default=0.0)
    for longer, rung, shorter in zip(rungs, rungs[1:], rungs[2:], strict=False):
        unsteadiness = abs(longer.gap - rung.gap) / RATIO + abs(rung.gap - shorter.gap)
        kink = shorter.roughness(rung) / shorter.step  # where any slope between the two will do
        if (error := unsteadiness + kink + noise / rung.step) <= SETTLED * (
            abs(rung.slope) + 1 / reach
        ):
            yield error, rung


@np.errstate(all="ignore")
def check_gradient(target: Target, walk: Walk, seconds: float) -> Finding:
    """Compare along every axis, or in high dimension along many axes and some random lines.

    The points are those of a walk. After so many CPU `seconds` it stops early.
    """
    if not walk.points:
        return Finding("skipped", "log_density is not finite at the start")
    density, rng = target.density(), np.random.default_rng(0)
    deadline, borne_out, undefined, refutation = cpu_seconds() + seconds, 0, 0, ""
    for x in reversed(walk.points):
        lp, grad = _value_and_grad(density, x)
        if not np.isfinite(grad).all():  # a chain rejects such a point, and counts it
            undefined += 1
            continue
        suspects = _furthest_from_automatic(target, x, grad, walk.scales)
        for axis, direction in chain(suspects, _directions(walk.scales, rng)):
            if cpu_seconds() > deadline:
                break
            verdict = (line := _Line(density, x, lp, grad, direction)).verdict()
            borne_out += verdict is True
            if isinstance(verdict, _Rung) and _stands(line, verdict):
                refutation = _refutation(target, x, axis, direction, verdict)
                if axis is not None:
                    break
        if refutation:
            return Finding("FAILED", refutation)
    if undefined == len(walk.points):
        density.gradient(x, np.empty(len(x)))  # it may raise, which says more
        cause = target.explain_nan(x)
        return Finding("FAILED", f"it is not finite at any point tried{cause and f' [{cause}]'}")
    if not borne_out:
        return Finding("skipped", "log_density is too rough or too slow for finite differences")
    bound = f"It would have seen an error of {SEEN:.0%} in a smooth slope along any of them"
    return Finding("ok", f"agrees with finite differences along {borne_out:,} lines", bound)


def _furthest_from_automatic(
    target: Target, x: Floats, grad: Floats, scales: Floats
) -> Iterator[tuple[int | None, Floats]]:
    """This sees every axis at once. Differences then decide, since a density may come in steps."""
    python = target.model.python if target.model else None
    if python and (automatic := python.automatic_gradient(x)) is not None:
        excess = np.nan_to_num(abs(grad - automatic) / (abs(automatic) + 1 / scales))
        if excess[axis := int(excess.argmax())] > TOLERANCE:
            yield axis, scales * (np.arange(len(x)) == axis)


def _value_and_grad(density: Density, x: Floats) -> tuple[float, Floats]:
    grad = np.full(len(x), math.nan)
    with suppress(ChainError):
        return density.value_and_grad(x, grad), grad
    return math.nan, grad


def _directions(scales: Floats, rng: np.random.Generator) -> Iterator[tuple[int | None, Floats]]:
    """A random line covers every axis, in case time runs out, but an axis names the fault."""
    d = len(scales)
    axes = ((int(k), scales * (np.arange(d) == k)) for k in rng.permutation(d)[:MOST_AXES])
    yield from islice(axes, FIRST_AXES)
    for _ in range(RANDOM_LINES if d > MOST_AXES else int(d > FIRST_AXES)):
        yield None, scales * rng.standard_normal(d) / math.sqrt(d)
    yield from axes


def _stands(line: _Line, rung: _Rung) -> bool:
    """Whether a refutation is due to the gradient, and not to chance, a kink or a ragged density.

    It must recur a step away. And over the reach the differences must add up to the density's
    change better than the gradient does, as they do not if a quadrature's error is a sawtooth.
    """
    if not isinstance(line.shifted(0.7 * rung.step).verdict(), _Rung):
        return False
    nodes, weights = np.polynomial.legendre.leggauss(NODES)
    half = line.reach / 2
    rungs = [line.shifted(half * node).rung(min(rung.step, half / 64)) for node in nodes]
    claimed, found = weights @ [(at.claimed, at.slope) for at in rungs] / 2 - line.rung(half).slope
    return abs(claimed) > 3 * abs(found)


def _refutation(target: Target, x: Floats, axis: int | None, direction: Floats, rung: _Rung) -> str:
    line = "a random direction" if axis is None else target.transform().name(axis)
    claimed, found = np.divide([rung.claimed, rung.slope], np.linalg.norm(direction))
    hint = ": the sign is wrong" if math.isclose(claimed, -found, rel_tol=0.01) else ""
    point = describe_point(target.model.expand(x) if target.model else x)
    name = (target.model and target.model.extras.get("written_gradient")) or "grad_log_density"
    return (
        f"along {line} {name} gives {claimed:.6g}, but finite differences give"
        f" {found:.6g}{hint} (at {point})"
    )
