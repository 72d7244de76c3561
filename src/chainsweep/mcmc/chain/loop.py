"""The sampling loop. It is compiled for each sampler and target, or runs as plain Python."""

from typing import NamedTuple

from chainsweep.compiler.simd.random import Random
from chainsweep.compiler.simd.vectors import copy
from chainsweep.mcmc.adaptation.base import Observer
from chainsweep.mcmc.adaptation.step_size import StepSizeSearch
from chainsweep.mcmc.chain.criteria import CriterionTracker
from chainsweep.mcmc.chain.observers import NO_SEED, MoveCounts, Recorder, calls_made
from chainsweep.mcmc.chain.probes import NEVER, Milestones, ProbeBuffer
from chainsweep.mcmc.chain.trace import Trace
from chainsweep.mcmc.protocols import Density
from chainsweep.mcmc.samplers.base import Kernel
from chainsweep.mcmc.state import State, move, write_statistics


class Block(NamedTuple):
    """The steps after `start` up to `stop`, and the times at which to store and to probe."""

    start: int
    stop: int
    burning_in: bool
    next_row: int
    thin: int
    next_probe: int = NEVER
    probe_spacing: int = 1
    burn_in: int = 0
    most_calls: int = NEVER  # after burn-in; the block ends early with the step that reaches them


def advance(
    sampler: Kernel,
    density: Density,
    state: State,
    rng: Random,
    search: StepSizeSearch,
    tuning: Observer,
    counts: MoveCounts,
    criteria: CriterionTracker,
    recorder: Recorder,
    probes: ProbeBuffer,
    milestones: Milestones,
    block: Block,
    trace: Trace,
) -> tuple[int, int, int]:
    """Return the time reached, and how many rows of `trace` and of `probes` were written."""
    x, time, stop, moved = state.current.x, block.start, block.stop, True
    rows, next_row, probed, next_probe = 0, block.next_row, 0, block.next_probe
    while time < stop:
        # The inner loop holds only what every step needs, and h is constant in it.
        h, queue_is_full = search.step_size(), False
        pause = time + 1 if block.burning_in else stop
        next_cost = NEVER if block.burning_in else min(milestones.next_cost(), block.most_calls)
        while True:
            time += 1
            outcome = sampler.step(density, state, h, rng)
            if outcome.accepted:
                probes.add_stay(x, time)
                counts.count_move(time, move(state))
                moved = True
                if criteria.enqueue(x, time):
                    pause, queue_is_full = time, True
            counts.add_statistics(outcome)
            if time == next_row:
                row = trace.values[rows]
                if moved or recorder.first_seed != NO_SEED:
                    recorder.write(x, time, row)
                else:
                    copy(row, trace.values[rows - 1])
                write_statistics(outcome, row, len(row) - len(outcome.statistics))
                trace.lp[rows], trace.accepted[rows] = state.current.lp[0], outcome.accepted
                rows, next_row, moved = rows + 1, time + block.thin, False
            if time == next_probe:
                probes.take(x, time, probed)
                probed, next_probe = probed + 1, time + block.probe_spacing
            if time == pause or calls_made(state.counts) >= next_cost:
                break
        calls = calls_made(state.counts)
        if calls >= next_cost:
            milestones.note_costs(calls, time - block.burn_in, probes, x, time)
            stop = time if calls >= block.most_calls else stop
        if queue_is_full or time == stop:
            criteria.check_queue()
        if block.burning_in:
            tuning.observe(time, state, outcome)
    return time, rows, probed
