"""A user's `sample`, which wraps a whole sampler from another library."""

import math
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from chainsweep.compiler.simd.random import generator, seed_sequence
from chainsweep.errors import ChainError
from chainsweep.mcmc.chain.start import starting_point
from chainsweep.mcmc.chain.whole import Request, Returned, WholeSampler
from chainsweep.mcmc.targets.base import Target
from chainsweep.mcmc.user_samplers.calls import CountedTarget, split_cost
from chainsweep.mcmc.user_samplers.part import SamplerPart
from chainsweep.settings import Floats
from chainsweep.usercode.calling.faults import MisuseError
from chainsweep.usercode.inspection.introspection import reached

PILOT_DRAWS, MARGIN = 100, 1.2  # for finding how many draws a budget pays for


class OutsideSampler(SamplerPart, WholeSampler):
    """A library may take seconds to compile at each call, so no trial call is made."""

    def obstacle_to_compiling(self) -> str:
        return f"sample of {self.title} runs in Python"

    def notice(self) -> str | None:
        return self.user.why_rerun() or None

    @cached_property
    def _integers_checked(self) -> set[int]:
        """It takes no single steps, so `sample` checks a short run, once in each dimension."""
        return set()

    def sample(
        self, target: Target, request: Request, budget: int | None, beat: Callable[[], None]
    ) -> Returned:
        """Under a budget a short call shows what a draw costs, and a longer one is cut to fit."""
        held = reached([*self.user.members.values(), *self.user.keys.values()])
        has_integers = any(isinstance(at, np.ndarray) and at.dtype.kind in "iu" for at in held)
        if has_integers and target.dimension not in self._integers_checked:
            short = request._replace(burn_in=min(request.burn_in, 10), draws=10)
            self.user.check_integers([lambda: self._call(CountedTarget(target, beat), short)])
            self._integers_checked.add(target.dimension)
        draws = min(PILOT_DRAWS, request.draws) if budget else request.draws
        while True:
            counted = CountedTarget(target, beat)
            points = self._call(counted, request._replace(draws=draws))
            returned = split_cost(counted.log, points, request.burn_in, budget)
            if not budget or returned.calls[-1] >= budget or draws == request.draws:
                return returned
            needed = math.ceil(MARGIN * draws * budget / max(returned.calls[-1], 1))
            draws = min(needed, request.draws)

    def least_cost(self, target: Target) -> float:
        """The mean cost of a step, with room to spare, since its steps are not seen."""
        counted = CountedTarget(target, lambda: None)
        start = starting_point(target, target.default_start, generator("trial"))
        self._call(counted, Request(start, 0.01 / target.dimension, 0, PILOT_DRAWS, "trial"))
        return (len(counted.log.places) + counted.owed) / PILOT_DRAWS / 2

    def _call(self, counted: CountedTarget, request: Request) -> Floats:
        function = self.user.function("sample", d := len(request.start))
        if self.has_step:
            function = replace(function, keywords=function.keywords | {"h": request.h})
        own, shared = map(np.random.default_rng, seed_sequence(request.key).spawn(2))
        inputs = request.start.copy(), request.burn_in, request.draws, counted, own
        try:
            with _global_generators_seeded(shared), np.errstate(all="ignore"):
                points = _as_draws(function(*inputs), request.draws, d, function.title)
        except ChainError:
            if not counted.fault:
                raise
        if counted.fault:
            raise counted.fault
        return points


@contextmanager
def _global_generators_seeded(rng: np.random.Generator) -> Iterator[None]:
    """Some libraries, such as emcee, draw from them unless they are told otherwise."""
    numpys, pythons = np.random.get_state(), random.getstate()
    np.random.seed(rng.integers(2**32, size=4))
    random.seed(rng.bytes(16))
    try:
        yield
    finally:
        np.random.set_state(numpys)
        random.setstate(pythons)


def _as_draws(result: Any, draws: int, dimension: int, title: str) -> Floats:
    """Return (draw, walker, dimension), or say what is wrong."""
    wanted = f"({draws}, {dimension}), or ({draws}, walkers, {dimension}) for an ensemble"
    try:
        points = np.asarray(result)
    except (TypeError, ValueError):
        points = np.asarray(None)
    if points.dtype.kind not in "biuf":
        raise MisuseError(f"{title} must give an array of shape {wanted}, not {result!r:.60}")
    shape = (*points.shape, 1) if points.ndim == dimension == 1 else points.shape
    if len(shape) not in (2, 3) or (shape[0], shape[-1]) != (draws, dimension) or 0 in shape:
        hint = "; leave out burn-in" * (len(shape) > 1 and shape[0] > draws not in shape[1:])
        raise MisuseError(f"{title} gave an array of shape {points.shape}, not {wanted}{hint}")
    points = np.array(points, float, order="C").reshape(draws, -1, dimension)
    if len(spoilt := np.flatnonzero(~np.isfinite(points).all(axis=(1, 2)))):
        raise ChainError(
            f"{title} gave NaN or infinity in {len(spoilt):,} of its {draws:,} draws, first in"
            f" draw {spoilt[0]:,}"
        )
    return points
