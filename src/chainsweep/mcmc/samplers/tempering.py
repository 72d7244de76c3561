"""Parallel tempering around a local sampler, with the non-reversible swaps of Syed and others.

A step moves every rung once, then tries to swap the even pairs of rungs or, next time, the odd.
"""

import math
from functools import cached_property, partial
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.elementary import exp
from chainsweep.compiler.simd.loops import elementwise
from chainsweep.compiler.simd.random import Random
from chainsweep.compiler.simd.vectors import copy, zeros
from chainsweep.errors import InputError, within
from chainsweep.mcmc.adaptation.base import ADAPTATION_VERSION, Adaptation
from chainsweep.mcmc.adaptation.tempering import LadderTuner, geometric_betas, place_base
from chainsweep.mcmc.ladder import (
    BETA,
    HOT_STEP_SIZE,
    LOG_RATIO,
    LOWEST_PAIR,
    SWAP_CHANCE,
    SWAP_ROUNDS,
    Base,
    Ladder,
    TemperedDensity,
    fill_rungs,
)
from chainsweep.mcmc.protocols import Density
from chainsweep.mcmc.samplers.barker import Barker
from chainsweep.mcmc.samplers.base import Kernel, Sampler, Statistic, StepSize
from chainsweep.mcmc.samplers.elliptical_slice import EllipticalSlice
from chainsweep.mcmc.samplers.hmc import Hmc
from chainsweep.mcmc.samplers.mala import Mala
from chainsweep.mcmc.samplers.malt import Malt
from chainsweep.mcmc.samplers.mams import Mams
from chainsweep.mcmc.samplers.nuts import ACCEPTANCE_RATE, ENERGY, Nuts
from chainsweep.mcmc.samplers.pcn import EiMala, Pcn
from chainsweep.mcmc.samplers.proximal import ProximalMala
from chainsweep.mcmc.samplers.rwm import Rwm
from chainsweep.mcmc.samplers.walnuts import Walnuts
from chainsweep.mcmc.state import NANS, Outcome, Point, State, as_tuple, move, write_statistics
from chainsweep.mcmc.targets.base import Target
from chainsweep.settings import Floats, Number, as_name, to_whole, validated

LOCAL_SAMPLERS: dict[str, type[Sampler]] = {
    sampler.name: sampler
    for sampler in (
        Rwm,
        Mala,
        Pcn,
        EiMala,
        Barker,
        Hmc,
        Nuts,
        Walnuts,
        Malt,
        Mams,
        EllipticalSlice,
        ProximalMala,
    )
}
LARGEST_LADDER = 200_000_000  # coordinates, over all rungs
OUTBOUND, HOMEBOUND = 1, 2  # a state's heading, once it has been at the cold end
ROUND_TRIP = Statistic(
    "round_trip", "bool", "round_trips", "how many states went to the hottest rung and back"
)


def _swap_rate(k: int) -> Statistic:
    name = f"swap_rate_{k}"
    return Statistic(name, "float64", name, f"the chance that rungs {k} and {k + 1} swap", True)


@partial(elementwise, outputs=2)
def _crossed(a: Any, b: Any) -> Any:
    return b + 0.0, a + 0.0  # sums, since in plain Python the inputs themselves are overwritten


@kernel
class TemperingStep(NamedTuple):
    cold: Kernel
    hot: Kernel
    hot_nans: Floats  # scratch
    report: Floats  # scratch, for the step's statistics; the next four are views of it
    energy: Floats
    acceptance_rate: Floats
    round_trip: Floats
    swap_rates: Floats
    reported: tuple[float, ...]  # as long as `report`

    def step(self, density: Density, state: State, h: float, rng: Random) -> Outcome:
        ladder, nans = state.ladder, state.counts[NANS]
        points, grads, lps, table = ladder.points, ladder.grads, ladder.lps, ladder.table
        base = Base(ladder.centre, ladder.precision)
        copy(points[0], state.current.x)
        copy(grads[0], state.current.grad)
        lps[0], k = state.current.lp[0], len(table)
        while True:  # the cold rung goes last, and so leaves its outcome
            k -= 1
            state.counts[NANS] = nans  # NaNs on hot rungs do not bias the cold one
            current = Point(points[k], grads[k], lps[k : k + 1])
            examples = self.hot_nans if k else state.nan_moves
            rung = State(
                current, state.proposed, state.metric, state.counts, examples, state.memory, ()
            )
            tempered = TemperedDensity(density, base, table[k, BETA])
            local, step_size = (self.hot, table[k, HOT_STEP_SIZE]) if k else (self.cold, h)
            outcome = local.step(tempered, rung, step_size, rng)
            table[k, LOG_RATIO] = outcome.log_ratio
            if outcome.accepted:
                move(rung)
            if k == 0:
                break

        write_statistics(outcome, self.report, 0)
        self.acceptance_rate[0], lp_before = 1.0 * outcome.accepted, lps[0]
        moved = self.swap_pairs(ladder, base, rng) or outcome.accepted
        self.energy[0] += lp_before - lps[0]  # a swap changes the point, and leaves the momentum
        copy(state.proposed.x, points[0])
        copy(state.proposed.grad, grads[0])
        state.proposed.lp[0], statistics = lps[0], as_tuple(self.report, self.reported)
        return Outcome(moved, outcome.log_ratio, outcome.diverged, statistics)

    def swap_pairs(self, ladder: Ladder, base: Base, rng: Random) -> bool:
        """Try every other pair, with no call. Return whether the cold rung swapped."""
        points, lps, table, headings = ladder.points, ladder.lps, ladder.table, ladder.headings
        ladder.turns[SWAP_ROUNDS] += 1
        swapped, below = False, 0.0
        for k in range(len(table)):
            level = (lps[k] - base.log_base(points[k])) / table[k, BETA]  # log(π/ρ)
            if k > 0:
                log_ratio = (table[k - 1, BETA] - table[k, BETA]) * (level - below)
                chance = exp(min(log_ratio, 0.0)) if log_ratio > -math.inf else 0.0
                table[k, SWAP_CHANCE] = self.swap_rates[k - 1] = chance
                is_due = (k + ladder.turns[SWAP_ROUNDS]) % 2 and k > ladder.turns[LOWEST_PAIR]
                if is_due and rng.uniform() < chance:
                    self.exchange(ladder, base, k)
                    swapped = swapped or k == 1
                    continue  # the state that was below is now on rung k
            below = level
        self.round_trip[0], headings[0] = 1.0 * (headings[0] == HOMEBOUND), OUTBOUND
        if headings[-1] == OUTBOUND:
            headings[-1] = HOMEBOUND
        return swapped

    def exchange(self, ladder: Ladder, base: Base, k: int) -> None:
        """Swap the states of rung k and the one below."""
        points, grads, lps, headings = ladder.points, ladder.grads, ladder.lps, ladder.headings
        j, ratio = k - 1, ladder.table[k, BETA] / ladder.table[k - 1, BETA]
        _crossed(points[j], points[k], points[j], points[k])
        _crossed(grads[j], grads[k], grads[j], grads[k])
        cooled = base.temper(1.0 / ratio, points[j], grads[j], lps[k])
        lps[j], lps[k] = cooled, base.temper(ratio, points[k], grads[k], lps[j])
        headings[j], headings[k] = headings[k], headings[j]


def _local_key() -> Any:
    return Field(None, exclude=True, description="For the sampler that it is `around`.")


class Tempering(Sampler):
    """Parallel tempering. Only the cold rung is recorded, and every rung's calls are charged."""

    name = "tempering"
    version = 2
    default_step = "auto"

    around: Annotated[str, BeforeValidator(as_name)] = Field(
        "nuts", description=f"The sampler on each rung: {', '.join(LOCAL_SAMPLERS)}."
    )
    rungs: Annotated[int, Field(ge=2, le=128), BeforeValidator(to_whole)] = Field(
        12, description="How many, the cold one included."
    )
    hottest: Number = Field(
        0.01, ge=1e-9, lt=1, description="The power β of the density on the last rung."
    )
    preconditioned: Any = _local_key()
    target_acceptance: Any = _local_key()
    steps: Any = _local_key()
    friction: Any = _local_key()
    length: Any = _local_key()
    max_error: Any = _local_key()
    max_halvings: Any = _local_key()
    max_depth: Any = _local_key()
    shifted: Any = _local_key()

    @model_validator(mode="after")
    def _check_local_keys(self) -> Self:
        _ = self.local
        return self

    @cached_property
    def local(self) -> Sampler:
        if self.around not in LOCAL_SAMPLERS:
            raise ValueError(
                f"around: expected an exact local sampler ({', '.join(LOCAL_SAMPLERS)}),"
                f" got {self.around!r:.60}"
            )
        kind, fields = LOCAL_SAMPLERS[self.around], type(self).model_fields
        keys = {key: getattr(self, key) for key in self.model_fields_set if fields[key].exclude}
        if unknown := keys.keys() - kind.model_fields:
            raise ValueError(f"{min(unknown)}: it is around {self.around}, which has no such key")
        return validated(kind, keys)

    @cached_property
    def settings(self) -> dict[str, Any]:
        return {"name": self.name, **self.identity, "around": self.local.settings}

    @property
    def code(self) -> str:
        return f"{self.version} {self.local.code} {ADAPTATION_VERSION}"

    @property
    def statistics(self) -> tuple[Statistic, ...]:  # type: ignore[override]
        own = self.local.statistics
        rate = () if ACCEPTANCE_RATE in own else (ACCEPTANCE_RATE,)  # which leaves out swaps
        return (*own, *rate, ROUND_TRIP, *map(_swap_rate, range(self.rungs - 1)))

    @property
    def has_step(self) -> bool:  # type: ignore[override]
        return self.local.has_step

    @property
    def learns_metric(self) -> bool:
        return self.local.learns_metric

    def best_acceptance(self, dimension: int) -> float | None:
        return self.local.best_acceptance(dimension)

    def on(self, target: Target, step: float | None = None) -> Self:
        parts = self, self.local.on(target)
        return type(self)(**{key: getattr(p, key) for p in parts for key in p.model_fields_set})

    def check(self, target: Target, step: float | None) -> None:
        with within("tempering's `around`"):
            self.local.check(target, step)
        if self.rungs * target.dimension > LARGEST_LADDER:
            raise InputError(f"rungs: a ladder is limited to {LARGEST_LADDER:,} coordinates in all")

    def works_in_eigenbasis(self, target: Target) -> bool:
        return self.local.works_in_eigenbasis(target)

    def adaptation(self, target: Target, step: StepSize, burn_in: int) -> Adaptation:
        local, d = self.local, target.dimension
        rate, fits_base = local.best_acceptance(d), not local.keeps_gaussian_part
        tuner = LadderTuner(d, self.rungs, burn_in, rate, local.largest_step, fits_base)
        return local.adaptation(target, step, burn_in).plus(tuner)

    def init(self, target: Target, density: Density, x: Floats, h: float, key: Any) -> State:
        state, rungs, d = self.local.init(target, density, x, h, key), self.rungs, len(x)
        ladder = Ladder(
            points=zeros(rungs, d),
            grads=zeros(rungs, len(state.current.grad)),
            lps=zeros(rungs),
            table=zeros(rungs, 4),
            headings=np.zeros(rungs, np.int64),
            turns=np.zeros(2, np.int64),
            centre=zeros(d),
            precision=zeros(d),
        )
        betas = ladder.table[:, BETA] = geometric_betas(rungs, self.hottest)
        ladder.table[:, HOT_STEP_SIZE] = h if self.has_step else 1.0
        if self.local.keeps_gaussian_part:
            ladder.precision[:], ladder.centre[:] = target.gaussian_part()
        else:
            place_base(ladder, x, state.metric.scale)
            ladder.table[:, HOT_STEP_SIZE] /= betas
        fill_rungs(state := state._replace(ladder=ladder))
        return state

    def kernel(self, target: Target) -> TemperingStep:
        statistics = self.statistics
        report = zeros(len(statistics))

        def view(statistic: Statistic, is_written: bool = True) -> Floats:
            """Its entry of the report, or else a spare number that nothing reads."""
            return report[statistics.index(statistic) :][:1] if is_written else zeros(1)

        return TemperingStep(
            cold=self.local.kernel(target),
            hot=self.local.hot_kernel(target),
            hot_nans=zeros(1, 2, target.dimension),
            report=report,
            energy=view(ENERGY, ENERGY in statistics),
            acceptance_rate=view(ACCEPTANCE_RATE, ACCEPTANCE_RATE not in self.local.statistics),
            round_trip=view(ROUND_TRIP),
            swap_rates=report[statistics.index(_swap_rate(0)) :],
            reported=(0.0,) * len(statistics),
        )

    def work(self, target: Target) -> float:
        return self.rungs * self.local.work(target)
