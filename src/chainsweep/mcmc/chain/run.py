"""The settings that decide one run's draws, and its name, which is their hash."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from chainsweep.diagnostics.error import ErrorMeasure
from chainsweep.errors import InputError, within
from chainsweep.mcmc.adaptation.base import ADAPTATION_VERSION
from chainsweep.mcmc.chain.columns import Columns, columns_of
from chainsweep.mcmc.chain.options import Coupling, Criterion, Record
from chainsweep.mcmc.protocols import Feature
from chainsweep.mcmc.samplers.base import Sampler, StepSize
from chainsweep.mcmc.targets.base import Target
from chainsweep.settings import Floats, digest, plain

CHAIN_VERSION = 1  # raise it when the loop, the starts or the generator give other draws
LONGEST_CHAIN = 10**13
SHORTEST_TUNING = 200
USUAL_ERROR = ErrorMeasure()


@dataclass(frozen=True, eq=False)
class Setup:
    """What the runs of one sampler on one problem share."""

    target: Target
    sampler: Sampler
    burn_in: int
    draws: int
    start: str | Floats | dict[str, Floats]
    record: Record
    criteria: tuple[Criterion, ...]
    coupling: Coupling | None
    # The calls after burn-in that end a run. `draws` is then the most steps that they can pay for.
    budget: int | None = None
    tries: int = 1  # see `tries.py`
    error: ErrorMeasure = USUAL_ERROR

    def __post_init__(self) -> None:
        object.__setattr__(self, "sampler", self.sampler.on(self.target))

    @cached_property
    def recorded(self) -> Columns:
        return columns_of(self.target, self.record)

    @property
    def indices(self) -> np.ndarray:
        """The coordinates that are recorded."""
        return self.recorded.indices

    @property
    def functions(self) -> tuple[str, ...]:
        """What is recorded under a name of its own: named parameters, then functions."""
        return tuple(each.name for each in self.recorded.variables)

    @cached_property
    def levels(self) -> list[float]:
        return [criterion.level(self.target) for criterion in self.criteria]

    @property
    def stored_draws(self) -> int:
        return self.draws // self.record.thin

    @property
    def likely_draws(self) -> int:
        """An upper bound: under a budget, a step with a gradient costs two calls or more."""
        is_halved = self.budget == self.draws and self.sampler.keeps_grad
        return self.draws // 2 if is_halved else self.draws

    @property
    def step_seconds(self) -> float:
        """A rough guess for compiled code, good enough to order and to batch work."""
        return 3e-8 + 3e-10 * self.sampler.work(self.target)

    @property
    def likely_steps(self) -> int:
        return self.burn_in + self.likely_draws

    @property
    def length_key(self) -> str:
        """The key of the experiment that set its length."""
        return "budget" if self.budget else "draws"

    @property
    def columns(self) -> int:
        return len(self.recorded)

    @property
    def obstacle_to_compiling(self) -> str | None:
        return self.target.obstacle_to_compiling() or self.sampler.obstacle_to_compiling()

    @property
    def notice(self) -> str | None:
        notices = filter(
            None, [self.target.notice(), self.sampler.notice(), self.record.notice(self.target)]
        )
        return "\n".join(notices) or None

    @cached_property
    def settings(self) -> dict[str, Any]:
        return {
            "target": self.target.settings,
            "sampler": self.sampler.settings,
            "code": [CHAIN_VERSION, self.target.code, self.sampler.code],
            "burn_in": self.burn_in,
            "draws": self.draws,
            "start": plain(self.start),
            "coordinates": self.recorded.plain_indices,
            "functions": list(self.functions),
            "thin": self.record.thin,
            "criteria": [[q, c.window] for q, c in zip(self.levels, self.criteria, strict=True)],
            "coupling": plain(self.coupling),
            **({"budget": self.budget} if self.budget else {}),
            **({"tries": self.tries} if self.tries > 1 else {}),
            **({"error": plain(self.error)} if self.error != USUAL_ERROR else {}),
        }

    @property
    def length(self) -> int:
        """Its budget, or else its draws."""
        return self.budget or self.draws

    def with_length(self, length: int) -> "Setup":
        if self.budget:
            return replace(self, draws=self.sampler.most_steps(length), budget=length)
        return replace(self, draws=length)

    @cached_property
    def doubled(self) -> "Setup":
        return self.with_length(2 * self.length)

    @cached_property
    def lineage(self) -> str:
        """A hash of the settings but for the length. Runs that share it can be continued."""
        return digest(self.settings | {"draws": 0, "budget": bool(self.budget)})

    @cached_property
    def key(self) -> str:
        return digest(self.settings)

    def check(self, step: StepSize) -> None:
        """Refuse settings that cannot work, and name the key at fault."""
        target, sampler = self.target, self.sampler
        if target.discrete and (sampler.is_built_in or sampler.learns_metric):
            what = sampler.title if sampler.is_built_in else f"`preconditioned` {sampler.title}"
            raise InputError(
                f"{what} moves through continuous space, but the states of {target.title} are"
                " discrete; use a sampler of your own that moves from state to state"
            )
        sampler.check(target, None if step == "auto" else step)
        if step == "auto" and sampler.tuned_rate(target.dimension) is None:
            raise InputError(
                f"h: `auto` needs a best acceptance rate, and {sampler.title} has none;"
                " `search` needs none"
            )
        if (step == "auto" or sampler.learns_metric) and self.burn_in < SHORTEST_TUNING:
            raise InputError(
                f"burn_in: `auto` tunes during burn-in, so give {SHORTEST_TUNING} or more"
            )
        if self.tries > 1 and not (sampler.is_built_in and sampler.learns_metric):
            raise InputError(
                f"tries: they are judged by a built-in's learnt metric, which {sampler.title} lacks"
            )
        if self.burn_in + self.draws > LONGEST_CHAIN:
            raise InputError(f"{self.length_key}: a chain is limited to {LONGEST_CHAIN:,} steps")
        if self.stored_draws < 1:
            raise InputError(f"record.thin: {self.record.thin} is more than the {self.draws} draws")
        self._check_start()
        _ = self.settings  # which refuses a record or criterion that does not fit

    def _check_start(self) -> None:
        target, start = self.target, self.start
        if not isinstance(start, str):
            with within("start"):
                target.transform().given_point(start, np.zeros(target.dimension))
        elif start == "stationary" and (obstacle := target.obstacle_to_drawing()):
            raise InputError(f"start: stationary: {obstacle}")
        elif start == "far" and target.discrete:
            raise InputError(
                f"start: the states of {target.title} are discrete, so none can be guessed; give"
                " `start`, or define start(dimension, rng)"
            )
        elif start == "mode":
            target.require(Feature.MODE, "start: mode")


class Run(NamedTuple):
    """One chain: a setup at one step size and seed."""

    setup: Setup
    step: StepSize
    seed: int | str

    @property
    def run_id(self) -> str:
        name = f"{self.setup.key} {self.step} {self.seed}"
        if self.step == "auto" or self.setup.sampler.learns_metric:
            name += f" {ADAPTATION_VERSION}"
        if self.setup.sampler.learns_metric:  # the directions that it keeps depend on this count
            name += f" {self.setup.target.work:.0f}"
        return hashlib.sha256(name.encode()).hexdigest()[:32]

    @property
    def settings(self) -> dict[str, Any]:
        return {**self.setup.settings, "step": self.step, "seed": self.seed}

    def noise_key(self, purpose: str) -> list[Any]:
        """The chain's seed. It leaves out lengths, records and code, which so change no draw."""
        return [
            purpose,
            self.setup.target.settings,
            self.setup.sampler.settings,
            self.step,
            self.seed,
        ]

    def start_key(self, purpose: str) -> list[Any]:
        """The start's seed. It leaves out the sampler, so that all start at the same points."""
        return [purpose, "start", self.setup.target.settings, self.seed]
