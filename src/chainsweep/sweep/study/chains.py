"""One fit's chains. They are lengthened until their ESS is enough, and judged together."""

import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from chainsweep.diagnostics import limits
from chainsweep.diagnostics.calibration import RANKED_DRAWS
from chainsweep.diagnostics.pooled import Mixed, mixed_statistics
from chainsweep.errors import ChainError, DamagedRunError
from chainsweep.mcmc.chain.chain import Chain
from chainsweep.mcmc.chain.replay import new_chain
from chainsweep.mcmc.chain.run import Run, Setup
from chainsweep.mcmc.chain.runner import RecordingRunner
from chainsweep.mcmc.chain.trace import Trace, empty_trace
from chainsweep.mcmc.samplers.base import StepSize
from chainsweep.settings import Floats
from chainsweep.store.checkpoints import Checkpoints
from chainsweep.sweep.dask.heartbeat import beat
from chainsweep.sweep.job import CheckpointTimer
from chainsweep.sweep.statistics import says_nothing_of_mixing

MOST_ENTRIES = 2**27  # in a fit's draws, beyond which it is not lengthened
HOPE = 4  # an ESS may grow this much faster than the draws, before a fit is given up
SUMMED = ("divergences", "density_calls", "gradient_calls", "burn_in_calls", "nan_lost_moves")
SUMMED += ("seconds", "burn_in_seconds")  # type: ignore[assignment]


class FitChains:
    """Making it runs them all, from any checkpoint."""

    def __init__(
        self,
        setup: Setup,
        step: StepSize,
        seeds: Sequence[int | str],
        most_doublings: int,
        checkpoints: Checkpoints | None,
    ) -> None:
        self.first, self.step, self.seeds, self.checkpoints = setup, step, seeds, checkpoints
        self.timer, self.doublings = CheckpointTimer(), np.array(0)
        self._begin(setup)
        entries = len(seeds) * self.chains[0].most_rows * (setup.columns + 1)
        self.most_doublings = min(most_doublings, int(math.log2(max(MOST_ENTRIES / entries, 1))))
        self._restore()
        while True:
            self._advance()
            self._judge()
            if not self._is_worth_doubling():
                break
            self._lengthen(int(self.doublings) + 1)

    def _begin(self, setup: Setup) -> None:
        runs = (Run(setup, self.step, seed) for seed in self.seeds)
        self.chains: list[RecordingRunner] = [new_chain(run, False, beat=beat) for run in runs]
        self.traces = [empty_trace(setup, chain.most_rows) for chain in self.chains]
        self.rows = np.zeros(len(self.seeds), int)

    def _lengthen(self, doublings: int) -> None:
        """Another library's sampler cannot go on, so it starts again."""
        self.doublings[...] = doublings
        setup = self.first.with_length(self.first.length << doublings)
        if not isinstance(self.chains[0], Chain):
            self._begin(setup)
            return
        for at, chain in enumerate(self.chains):
            chain.setup, chain.most_rows = setup, setup.stored_draws
            old, self.traces[at] = self.traces[at], empty_trace(setup, chain.most_rows)
            self.traces[at].fill_from(old.part(0, self.rows[at]))

    def _arrays(self, traces: Sequence[Trace]) -> list[Any]:
        own = (array for chain in self.chains for array in chain.checkpoint_arrays())
        return [self.doublings, self.rows, *own, *(part for trace in traces for part in trace)]

    def _restore(self) -> None:
        if not (self.checkpoints and self.checkpoints.position()):
            return
        try:
            if doublings := int(self.checkpoints.first_part()):
                self._lengthen(doublings)
            self.checkpoints.restore(self._arrays(self.traces))
        except (DamagedRunError, FileNotFoundError):
            self.doublings[...] = 0
            self._begin(self.first)

    def _save(self) -> None:
        if self.checkpoints:
            filled = [at.part(0, rows) for at, rows in zip(self.traces, self.rows, strict=True)]
            self.checkpoints.save(sum(at.time for at in self.chains), self._arrays(filled))

    def _advance(self) -> None:
        for at, (chain, trace) in enumerate(zip(self.chains, self.traces, strict=True)):
            while not chain.done:
                self.rows[at] += chain.advance(trace.part(self.rows[at]))
                if time.monotonic() >= self.timer.due:
                    self.timer.run(self._save)
                beat()

    def _judge(self) -> None:
        """Under a budget chains differ in length, and all are cut to the shortest."""
        setup, rows, walkers = self.first, self.rows.min(), self.chains[0].walkers
        if rows * len(self.seeds) < RANKED_DRAWS or rows < 10 * walkers:
            raise ChainError(f"the budget pays for only {rows} draws a seed; raise `budget`")
        self.draws = np.empty((setup.columns + 1, len(self.seeds), rows))  # the last is lp
        for at, trace in enumerate(self.traces):
            self.draws[:-1, at], self.draws[-1, at] = (
                trace.values[:rows, : setup.columns].T,
                trace.lp[:rows],
            )
        must_vary = np.r_[np.isfinite(setup.recorded.index) & (not setup.target.discrete), False]
        self.is_idle = says_nothing_of_mixing(must_vary, self.draws)
        table = np.array([mixed_statistics(column, walkers) for column in self.draws])
        self.mixed = Mixed(*table.T)
        self.measures = [chain.measures() for chain in self.chains]
        self.stuck = sum(each["stuck"] for each in self.measures)
        self.sizes = np.where(
            self.is_idle, math.inf, np.nan_to_num(self.mixed.ess) * (not self.stuck)
        )
        self.rhats = np.where(
            self.is_idle, 1, np.nan_to_num(self.mixed.rhat, nan=math.inf, posinf=math.inf)
        )
        self.ess, self.rhat = float(self.sizes.min()), float(self.rhats.max())

    def _is_worth_doubling(self) -> bool:
        left = self.most_doublings - int(self.doublings)
        is_enough = self.ess >= limits.LEAST_ESS and self.rhat < limits.RHAT_LIMIT
        return left > 0 and not is_enough and HOPE * self.ess * 2**left >= limits.LEAST_ESS

    def totals(self) -> dict[str, float]:
        """What the summary has of the fit as a whole."""
        sums = {name: sum(each[name] for each in self.measures) for name in SUMMED}
        means = ("acceptance", "step", "draws_made")
        sums |= {at: sum(each[at] for each in self.measures) / len(self.seeds) for at in means}
        return sums | {"ess": self.ess, "rhat": self.rhat}

    @property
    def loses_moves(self) -> bool:
        lost = sum(each["nan_lost_moves"] for each in self.measures)
        return lost > limits.LOST_MOVES * max(self.ess, limits.LEAST_ESS)

    def doubt(self) -> str:
        """Why it is not trusted, after a word for the kind of fault; or ""."""
        totals, d = self.totals(), self.first.target.dimension
        names = [*self.first.recorded.names, "lp"]
        share = totals["divergences"] / (totals["draws_made"] * len(self.seeds))
        bfmi = d / (d / 2 + self.mixed.sd[-1] ** 2) if d > 1 else 1
        if self.stuck:
            return f"stuck chains: {self.stuck} of {len(self.seeds)}"
        if share > limits.DIVERGENT_SHARE or (share and bfmi < limits.LEAST_BFMI):
            return f"divergences: {share:.2%} of the steps, with an E-BFMI of {bfmi:.2f}"
        if self.loses_moves:
            worst = max(self.measures, key=lambda each: each["nan_lost_moves"])
            return f"NaNs: they may be cutting off mass, {worst['nan_place']}"
        if self.rhat >= limits.RHAT_LIMIT:
            return f"R-hat: {self.rhat:#.4g} for {names[self.rhats.argmax()]}"
        if self.ess < limits.LEAST_ESS:
            return f"ESS: {self.ess:.0f} for {names[self.sizes.argmin()]}"
        return ""

    def thinned(self) -> Floats:
        """`RANKED_DRAWS` rows, evenly spaced along the chains."""
        draws = self.draws[:-1].reshape(len(self.draws) - 1, -1)
        places = (2 * np.arange(RANKED_DRAWS) + 1) * draws.shape[1] // (2 * RANKED_DRAWS)
        return np.ascontiguousarray(draws[:, places].T)
