"""The draws that an outside sampler has returned, recorded and measured as a chain's would be."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from chainsweep.diagnostics.ensembles import ensemble_mean_and_error, has_stray_walker
from chainsweep.diagnostics.error import COSTS, Truth, running_misses
from chainsweep.diagnostics.hits import HIT_STATISTICS, hit_statistics
from chainsweep.diagnostics.run_lengths import FEWEST_STAYS
from chainsweep.diagnostics.squares import cover_squares
from chainsweep.errors import ChainError
from chainsweep.mcmc.chain.chain import Chain
from chainsweep.mcmc.chain.criteria import CriterionTracker, new_tracker
from chainsweep.mcmc.chain.moments import moment_table, sample_size
from chainsweep.mcmc.chain.nans import nan_measures
from chainsweep.mcmc.chain.observers import Recorder, new_recorder
from chainsweep.mcmc.chain.probes import MOST_PROBES, locate
from chainsweep.mcmc.chain.run import Run
from chainsweep.mcmc.chain.runner import RecordingRunner
from chainsweep.mcmc.chain.start import insist_on_finite, start_of
from chainsweep.mcmc.chain.trace import Trace
from chainsweep.mcmc.chain.whole import Request, WholeSampler
from chainsweep.mcmc.pointwise import call_compiled, log_densities
from chainsweep.mcmc.protocols import Feature
from chainsweep.settings import Floats

FEWEST_PROBES = 250  # of a whole ensemble, however many walkers it has


def new_chain(
    run: Run, probed: bool, truth: Truth | None = None, beat: Callable[[], None] = lambda: None
) -> RecordingRunner:
    """Begin a run. An outside sampler makes all its draws now, and calls `beat` as it goes."""
    if isinstance(run.setup.sampler, WholeSampler):
        return Replay(run, run.setup.sampler, truth, beat)
    return Chain(run, probed, truth)


def request_for(run: Run) -> Request:
    setup, start = run.setup, start_of(run)
    insist_on_finite(run, "log_density", log_densities(setup.target, start[None]))
    h = run.step if isinstance(run.step, float) else math.nan
    return Request(start, h, setup.burn_in, setup.draws, run.noise_key("chain"))


class Replay(RecordingRunner):
    """A step moves every walker once, and a trace has a row for each walker at each stored step."""

    def __init__(
        self, run: Run, sampler: WholeSampler, truth: Truth | None, beat: Callable[[], None]
    ) -> None:
        super().__init__(setup := run.setup)
        self.truth, self.beat, self.density = truth, beat, setup.target.density()
        self.h = (request := request_for(run)).h
        self.returned = sampler.sample(setup.target, request, setup.budget, beat)
        self.points = self.returned.points
        self.walkers, self.seconds = self.points.shape[1], np.array(self.returned.sampling.seconds)
        self.most_rows = len(self.points) // setup.record.thin * self.walkers
        self.moved = np.ones(self.points.shape[:2], bool)  # what came before the first is unknown
        self.moved[1:] = (self.points[1:] != self.points[:-1]).any(axis=-1)
        self._recorder = new_recorder(run, self.density, setup.target.transform())

    @property
    def done(self) -> bool:
        return self.time * self.walkers == self.most_rows

    @property
    def step_size(self) -> float:
        return self.h

    def checkpoint_arrays(self) -> list[Any]:
        """The draws themselves are made again, from the same seed."""
        return [self.clock]

    @np.errstate(all="ignore")
    def advance(self, room: Trace) -> int:
        """Here `time` counts stored steps."""
        thin = self.setup.record.thin
        steps = slice((self.time + 1) * thin - 1, None, thin)
        points = self.points[steps][: len(room.lp) // self.walkers]
        states = np.concatenate(points)
        rows = room.part(0, len(states))
        rows.lp[:] = log_densities(self.setup.target, states)
        if not np.isfinite(rows.lp).all():
            raise ChainError(f"{self.setup.sampler.title} gave draws outside the target's support")
        rows.accepted[:] = self.moved[steps][: len(points)].ravel()
        call_compiled(_record, self._recorder, states, self.time * self.walkers, rows.values)
        self.clock += len(points)
        return len(states)

    def _spaced(self, most: int) -> Floats:
        """Evenly spaced steps that hold about so many states, but never too few for an ESS."""
        steps = min(max(most // self.walkers, FEWEST_PROBES), most)
        return self.points[:: math.ceil(len(self.points) / steps)]

    def states(self) -> Floats:
        return np.concatenate(self._spaced(min(sample_size(self.points.shape[2]), MOST_PROBES)))

    @np.errstate(all="ignore")
    def measures(self) -> dict[str, Any]:
        points, calls = self.points, self.returned.calls
        burn_in, spent = self.returned.burn_in, self.returned.sampling
        draws, transitions = len(points), max(len(points) - 1, 1) * self.walkers
        squared_jumps = sum(
            (np.diff(walker, axis=0) ** 2).sum() for walker in points.swapaxes(0, 1)
        )
        steps_at_cost = calls.searchsorted(COSTS[calls[-1] >= COSTS]) + 1
        errors = {"squared_error": self.setup.error.combine(self._misses(steps_at_cost)).tolist()}
        return {
            "stuck": self._is_stuck(),
            "step": self.h,
            "draws_made": draws,
            "walkers": self.walkers,
            "acceptance": self.moved[1:].sum() / transitions,
            "esjd": squared_jumps / transitions,
            "seconds": spent.seconds,
            "density_calls": spent.densities,
            "gradient_calls": spent.gradients,
            "burn_in_seconds": burn_in.seconds,
            "burn_in_calls": burn_in.densities + burn_in.gradients,
            "burn_in_gradients": burn_in.gradients,
            "nan_count": spent.nans + burn_in.nans,
            "divergences": 0,
            "probes": min(draws, MOST_PROBES),
            "steps_at_cost": (steps_at_cost * self.walkers).tolist(),  # counted over all walkers
            **(errors if self.truth else {}),
            "compiled": False,
            **nan_measures(self.setup.target, False, self.returned.nan_moves, spent.nans),
            **self._hits(),
        }

    def _is_stuck(self) -> bool:
        stays = np.diff(np.flatnonzero(self.moved.T), append=self.moved.size).astype(float)
        if self.moved.size**2 < FEWEST_STAYS * (stays @ stays):
            return True
        return self.walkers > 1 and any(map(has_stray_walker, self.points.T))

    def _misses(self, steps: np.ndarray) -> Floats:
        """The errors of the running means over all walkers, after so many steps."""
        if not (self.truth and len(steps)):
            return np.empty((0, 2, 0))
        values = self.points.reshape(-1, self.points.shape[2]).T
        return running_misses(values, steps * self.walkers, self.truth)

    def _hits(self) -> dict[str, list[float]]:
        """Those of the median walker. Burn-in is unseen, so no time is earlier than its end."""
        setup, found = self.setup, []
        for walker in self.points.swapaxes(0, 1) if setup.criteria else ():
            criteria = new_tracker(setup, self.density)
            for criterion in range(len(setup.criteria)):
                criteria.hits.note(criterion, 0, False)
            call_compiled(_judge, criteria, walker.copy(), setup.burn_in)
            found.append(hit_statistics(criteria.hits, setup.burn_in + len(walker)))
            self.beat()
        return {
            name: [
                sorted(each)[len(each) // 2]
                for each in zip(*(at[name] for at in found), strict=True)
            ]
            for name in HIT_STATISTICS
        }

    @np.errstate(all="ignore")
    def extras(self) -> dict[str, Floats]:
        """What `Probes` would give, over all walkers."""
        target, points, half = self.setup.target, self.points, len(self.points) // 2
        halves = points[: 2 * half].reshape(2, -1, target.dimension)
        centred = points - (centre := points[-1, 0])
        shift, error = ensemble_mean_and_error(centred)
        sample = self._spaced(min(sample_size(target.dimension), MOST_PROBES * self.walkers))
        table = moment_table(target, sample, centre + shift, error, centred.var(axis=(0, 1)))
        cover_squares(table["probes/moments"], sample, (centred - shift) ** 2)
        return {
            "probes/radial_cdf": self._radial_cdf(),
            "probes/mean": halves.mean(axis=1),
            "probes/variance": (halves - centre).var(axis=1, ddof=1),
            "probes/misses": self._misses(np.array([len(points)])).reshape(2, -1),
            **table,
        }

    def _radial_cdf(self) -> Floats:
        if not self.setup.target.offers(Feature.RADIAL_LAW):
            return np.empty(0)
        sample = self._spaced(500 if self.setup.target.ray_is_expensive else MOST_PROBES)
        cdf = np.empty(sample.shape[1::-1])
        try:
            for walker, out in zip(sample.swapaxes(0, 1), cdf, strict=True):
                call_compiled(locate, self.density, walker.copy(), out)
                self.beat()
        except ChainError:  # a ray leads where no walker went, so the run is not at fault
            cdf[:] = math.nan
        return cdf.T.ravel()


@np.errstate(all="ignore")
def recorded_at(run: Run, states: Floats) -> Floats:
    """The rows that a run would record at some points of the target's space."""
    target, rows = run.setup.target, np.empty((len(states), run.setup.columns))
    recorder = new_recorder(run, target.density(), target.transform())
    call_compiled(_record, recorder, np.ascontiguousarray(states), 0, rows)
    return rows


def _record(recorder: Recorder, states: Floats, first: int, values: Floats) -> None:
    for row in range(len(states)):
        recorder.write(states[row], first + row, values[row])


def _judge(criteria: CriterionTracker, states: Floats, burn_in: int) -> None:
    for row in range(len(states)):
        if criteria.enqueue(states[row], burn_in + row + (row > 0)):
            criteria.check_queue()
    criteria.check_queue()
