"""One chain, from its start to its last draw, a block at a time."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from chainsweep.compiler.clock import working_seconds
from chainsweep.compiler.simd.random import generator
from chainsweep.diagnostics.error import Truth
from chainsweep.diagnostics.hits import hit_statistics
from chainsweep.diagnostics.run_lengths import FEWEST_STAYS
from chainsweep.errors import ChainError
from chainsweep.mcmc.chain.criteria import new_tracker
from chainsweep.mcmc.chain.loop import Block, advance
from chainsweep.mcmc.chain.nans import nan_measures
from chainsweep.mcmc.chain.observers import (
    ACCEPTED,
    SQUARED_JUMPS,
    SQUARED_STAYS,
    STAYING_SINCE,
    History,
    MoveCounts,
    calls_made,
    new_recorder,
)
from chainsweep.mcmc.chain.probes import NEVER, Probes, measure_last, new_buffer, new_milestones
from chainsweep.mcmc.chain.run import Run
from chainsweep.mcmc.chain.runner import RecordingRunner
from chainsweep.mcmc.chain.start import initial_state
from chainsweep.mcmc.chain.trace import Trace, empty_trace
from chainsweep.mcmc.chain.tries import Prospect, first_hopeful, length_of_a_try, prospect
from chainsweep.mcmc.state import DENSITY_CALLS, GRADIENT_CALLS, NANS, checkpoint_arrays
from chainsweep.settings import Floats
from chainsweep.usercode.calling.hangs import progress


class Chain(RecordingRunner):
    """If `probed`, it watches every coordinate, and measures its error against any `truth`."""

    def __init__(
        self, run: Run, probed: bool, truth: Truth | None = None, purpose: str = "chain"
    ) -> None:
        super().__init__(setup := run.setup)
        self.run = run
        target, sampler = setup.target, setup.sampler
        self.most_rows, self.eigenbasis = setup.stored_draws, sampler.works_in_eigenbasis(target)
        density = target.density(self.eigenbasis)
        self.adaptation = sampler.adaptation(target, run.step, setup.burn_in)
        self.state = initial_state(run, density, self.adaptation.search.step_size(), purpose)
        self.rng = generator(run.noise_key(purpose), target.dimension)
        self.counts = MoveCounts(np.zeros(4), np.zeros(len(sampler.statistics)))
        self.criteria = new_tracker(setup, density)
        self.criteria.enqueue(self.state.current.x, 0)
        self.probes = Probes(setup, self.eigenbasis) if probed else None
        self.milestones = new_milestones(truth, setup.error)
        self.history = History(sampler, setup.burn_in)
        self.seconds, self.burn_in_seconds = np.array(0.0), np.array(0.0)
        self.burn_in_counts = np.zeros_like(self.state.counts)

        self._buffer = self.probes.buffer if self.probes else new_buffer(0, 0)
        recorder = new_recorder(run, density, target.transform(self.eigenbasis))
        kernels = sampler.kernel(target), density, self.state, self.rng
        tuning = self.adaptation.search, self.adaptation.observer
        observers = self.counts, self.criteria, recorder, self._buffer, self.milestones
        examples = Block(0, 0, False, 0, 0), empty_trace(setup, 0)
        self._compile(advance, (*kernels, *tuning, *observers), *examples)

    @property
    def draws(self) -> int:
        """How many steps it has taken since burn-in."""
        return self.time - self.setup.burn_in

    @property
    def calls(self) -> int:
        """What those have cost."""
        return int(calls_made(self.state.counts)) if self.draws > 0 else 0

    @property
    def done(self) -> bool:
        return self.draws == self.setup.draws or self.calls >= (self.setup.budget or NEVER)

    @property
    def step_size(self) -> float:
        return float(self.adaptation.search.step_size())

    def states(self) -> Floats:
        states = self.probes.sample if self.probes else self.state.current.x[None]
        return self.setup.target.transform(self.eigenbasis).to_target(states)

    def warmup(self) -> dict[str, Floats]:
        return self.history.arrays()

    def checkpoint_arrays(self) -> list[Any]:
        return [self.seconds, self.burn_in_seconds, *self.untimed_arrays()]

    def untimed_arrays(self) -> list[Any]:
        """The checkpoint's arrays but for the timings, which differ from one try to the next."""
        return self._arrays(
            *(self.probes.checkpoint_arrays() if self.probes else ()),
            *self.milestones.checkpoint_arrays(),
        )

    def _arrays(self, *of_the_draws: Any) -> list[Any]:
        return [
            *(self.clock, self.burn_in_counts, *self.counts),
            *(self.criteria.hits.table, self.criteria.queued, self.history.values),
            *of_the_draws,
            *checkpoint_arrays(self.state, self.rng),
            *self.adaptation.checkpoint_arrays(),
        ]

    def advance(self, room: Trace) -> int:
        if self.time == 0 and self.setup.tries > 1:
            self._choose_among_tries(room)
            return 0
        if self.time < self.setup.burn_in:
            self._burn_in(room, self.block_steps)
            return 0
        if self.time == self.setup.burn_in:
            self.counts.totals[:] = self.counts.statistics[:] = 0
            self.counts.totals[STAYING_SINCE] = self.time + 1
            self.burn_in_counts[:], self.state.counts[:] = self.state.counts, 0
            if self.probes:
                self.probes.begin(self.state.current.x, self.time)
        return self._sample(room)

    def _choose_among_tries(self, room: Trace) -> None:
        """Go on as the first try that is not in a trap, and pay for them all."""
        chains, prospects = [self], [self._try(room)]
        for number in range(1, self.setup.tries):
            with suppress(ChainError):  # it might have been dropped anyway
                other = Chain(self.run, False, purpose=f"try {number}")
                prospects.append(other._try(room))
                chains.append(other)
        chosen = chains[first_hopeful(prospects, self.setup.target.dimension)]
        calls = [DENSITY_CALLS, GRADIENT_CALLS]
        spent = sum(each.state.counts[calls] for each in chains)
        self.burn_in_seconds[...] = sum(each.burn_in_seconds for each in chains)
        for own, its in zip(self._arrays(), chosen._arrays(), strict=True):
            own[...] = its
        self.state.counts[calls] = spent

    def _try(self, room: Trace) -> Prospect:
        lp = []
        for _ in range(length_of_a_try(self.adaptation.boundaries)):
            self._burn_in(room, 1)
            lp.append(self.state.current.lp[0])
            progress()
        return prospect(lp, self.state.metric)

    def _burn_in(self, room: Trace, most_steps: int) -> None:
        """`room` serves as scratch, for the rows that go into the history."""
        start, spacing = self.time, self.history.spacing
        next_fit, next_row = self.adaptation.next_fit(start), self.history.next_row(start)
        stop = min(
            start + most_steps,
            next_fit or self.setup.burn_in,
            next_row + len(room.lp) * spacing - 1,
        )
        with self._timed(self.burn_in_seconds):
            rows, _ = self._run(Block(start, stop, True, next_row, spacing), room)
            self.history.keep(start, room.part(0, rows))
            if stop == next_fit:
                self.adaptation.fit(stop, self.state)

    def _sample(self, room: Trace) -> int:
        setup, probes = self.setup, self.probes
        if probes and not setup.budget:  # so that no probe is taken only to be dropped later
            probes.widen(setup.draws)
        thin, spacing = setup.record.thin, int(probes.spacing) if probes else NEVER
        next_row, next_probe = (self.time + every - self.draws % every for every in (thin, spacing))
        stop = min(
            self.time + self.block_steps,
            setup.burn_in + setup.draws,
            next_row + len(room.lp) * thin - 1,
            next_probe + len(self._buffer.states) * spacing - 1,
        )
        most_calls = setup.budget or NEVER
        block = Block(
            self.time, stop, False, next_row, thin, next_probe, spacing, setup.burn_in, most_calls
        )
        with self._timed(self.seconds):
            rows, probed = self._run(block, room)
        if probes and probed:
            probes.examine(probed)
        return rows

    @contextmanager
    def _timed(self, seconds: np.ndarray) -> Iterator[None]:
        """Add this thread's CPU time, less what the criteria and any compiling took."""
        self.criteria.nanoseconds[0], began = 0, working_seconds()
        yield
        seconds += working_seconds() - began - 1e-9 * self.criteria.nanoseconds[0]

    def _run(self, block: Block, room: Trace) -> tuple[int, int]:
        self.clock[...], rows, probed = self._run_block(block.stop - block.start, block, room)
        if not math.isfinite(self.state.current.lp[0]):
            raise ChainError(f"the chain left the target's support by step {self.time:,}")
        return rows, probed

    def measures(self) -> dict[str, Any]:
        setup, totals, draws = self.setup, self.counts.totals, self.draws
        counts, burn_in = self.state.counts.tolist(), self.burn_in_counts.tolist()
        last_stay = self.time + 1 - totals[STAYING_SINCE]
        sums = zip(setup.sampler.statistics, self.counts.statistics.tolist(), strict=True)
        return {
            "stuck": bool(draws**2 < FEWEST_STAYS * (totals[SQUARED_STAYS] + last_stay**2)),
            "step": self.step_size,
            "draws_made": draws,
            "walkers": 1,
            "acceptance": totals[ACCEPTED] / draws,
            "esjd": totals[SQUARED_JUMPS] / draws,
            "seconds": float(self.seconds),
            "density_calls": counts[DENSITY_CALLS],
            "gradient_calls": counts[GRADIENT_CALLS],
            "burn_in_seconds": float(self.burn_in_seconds),
            "burn_in_calls": burn_in[DENSITY_CALLS] + burn_in[GRADIENT_CALLS],
            "burn_in_gradients": burn_in[GRADIENT_CALLS],
            "nan_count": counts[NANS] + burn_in[NANS],
            "divergences": 0,
            **({"probes": self.probes.total, **self.milestones.measures()} if self.probes else {}),
            "compiled": not setup.obstacle_to_compiling,
            **{each.total: total / (draws if each.averaged else 1) for each, total in sums},
            **nan_measures(setup.target, self.eigenbasis, self.state.nan_moves, counts[NANS]),
            **hit_statistics(self.criteria.hits, self.time),
        }

    def extras(self) -> dict[str, Floats]:
        if not self.probes:
            return {}
        end = self.state.current.x, self.time
        measure_last(self.milestones, self.draws, self._buffer, *end)
        return self.probes.extras(*end) | {"probes/misses": self.milestones.misses}


def growing_trace(chain: RecordingRunner, pauses: Iterable[int] = ()) -> Iterator[Trace]:
    """Run a chain in memory. Yield its draws so far at each of these numbers, and at its end."""
    # Rows that stay untouched, as most do under a budget, take no memory.
    trace, rows = empty_trace(chain.setup, chain.most_rows), 0
    for pause in *pauses, None:
        while not chain.done and rows != pause:
            rows += chain.advance(trace.part(rows, pause))
        yield trace.part(0, rows)


def whole_trace(chain: RecordingRunner) -> Trace:
    return next(growing_trace(chain))
