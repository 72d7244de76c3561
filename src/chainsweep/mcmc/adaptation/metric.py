"""Learn the metric: at the end of each window, fit its scales and its directions afresh.

A random walk's draws show only what it has explored, which would take too long. So for a sampler
without gradients the density's widths are measured directly (see `probing.py`). If the dimension is
low beside the length of a window, gradients are found by finite differences too.
"""

from functools import partial
from typing import cast

import numpy as np

from chainsweep.mcmc.adaptation.base import Boundary, Tuner
from chainsweep.mcmc.adaptation.directions import FEWEST_POINTS, fit_directions
from chainsweep.mcmc.adaptation.payoff import Prices, search_work
from chainsweep.mcmc.adaptation.probing import Prober
from chainsweep.mcmc.adaptation.scales import fit_scales, without_noise
from chainsweep.mcmc.adaptation.step_size import STEP_SIZE, STREAK, new_search
from chainsweep.mcmc.adaptation.window import (
    DRAWS,
    GRADIENTS,
    KEPT_ENTRIES,
    LAST_END,
    LAST_START,
    WHOLE,
    new_window,
    variances_of,
)
from chainsweep.mcmc.metric import LowRank, Shape, mean_variance_ratio, reshape, shape_of
from chainsweep.mcmc.state import DENSITY_CALLS, State
from chainsweep.mcmc.targets.base import Target
from chainsweep.settings import Floats

KEPT_ROWS = 512
LOWEST_RANK, HIGHEST_RANK, RANK_ENTRIES = 4, 256, 2**18
SEARCHED_WHOLE = 64  # in more dimensions than these, directions are sought in a subspace
SMALLEST_SEARCH = 24  # the least dimension of that subspace
SEARCH_SHARE = 0.03  # of the chain's work so far, which a search may risk on finding nothing
CHEAP_SEARCH = 2e6  # about the work of any fit, in Python
FEWEST_TRIAL_ROWS = 96
CALLS_PER_WIDTH = 8  # what the chain must have spent, for one width to be worth measuring
LATEST, SMOOTHED = range(2)  # the rows of `widths`


def highest_rank(dimension: int) -> int:
    """Each direction adds O(d) to a step, so there is room for fewer in high dimension."""
    if dimension == 1 or KEPT_ENTRIES // dimension < FEWEST_POINTS:
        return 0
    return min(dimension, HIGHEST_RANK, max(RANK_ENTRIES // dimension, LOWEST_RANK))


class MetricTuner(Tuner):
    """It makes the `search` for h too, since h settles only once the metric is final.

    A `fixed_step` suits only the final metric, so h is tuned until `last_fit` all the same, if
    there is a target acceptance rate. `rank` is the most directions that the metric has room for.
    """

    def __init__(
        self,
        target: Target,
        burn_in: int,
        last_fit: int,
        rank: int,
        prices: Prices,
        with_gradients: bool,
        target_acceptance: float | None,
        fixed_step: float | None,
    ) -> None:
        self.target, self.rank, self.with_gradients = target, rank, with_gradients
        d, self.fixed_step, self.prices = target.dimension, fixed_step, prices
        first_step = 1 / d if fixed_step is None or (target_acceptance and last_fit) else fixed_step
        freeze_at = burn_in if fixed_step is None else last_fit
        self.search = new_search(first_step, target_acceptance, np.inf, last_fit, freeze_at)

        longest = int((LAST_END - LAST_START) * burn_in)
        rows = min(longest, max(KEPT_ROWS, 16 * d), KEPT_ENTRIES // d)
        self.window = new_window(d, rows if rank and rows >= FEWEST_POINTS else 0, with_gradients)
        self.measures_widths = not with_gradients and longest >= CALLS_PER_WIDTH * d
        self.widths = np.ones((2, d * self.measures_widths))
        super().__init__(self.window, arrays=[*self.window, self.widths])

    def fit(self, boundary: Boundary, state: State) -> None:
        metric, search = cast(LowRank, state.metric), self.search
        prober, old = Prober(self.target, state), shape_of(metric)
        tunes_step = search.schedule.freeze_at > 0
        if boundary.is_first:
            new = self._first_shape(prober, old)
        elif self.window.jumps.any():
            new = self._fitted_shape(prober, old)
            if tunes_step:
                search.values[STEP_SIZE] = _carried_over(search.values[STEP_SIZE], old, new)
        else:  # the chain stood still, so its steps must shrink: by h, or else by the scales
            new = old if tunes_step else old._replace(scale=old.scale / 100)
        reshape(metric, new)
        search.values[STREAK] = 0
        if boundary.windows_left == 0 and self.fixed_step is not None:
            search.values[STEP_SIZE] = self.fixed_step

    def _first_shape(self, prober: Prober, shape: Shape) -> Shape:
        if self.with_gradients or self.measures_widths:
            prober.climb()
        if not self.measures_widths:
            return shape
        self.widths[:] = prober.widths(np.arange(len(shape.scale)), shape.scale)
        return shape._replace(scale=self.widths[SMOOTHED])

    def _fitted_shape(self, prober: Prober, old: Shape) -> Shape:
        spreads, points, widths = self.window.variances, self.window.points, None
        if self.measures_widths:
            if (length := self.window.length) >= CALLS_PER_WIDTH * len(old.scale):
                self._measure_widths(prober)
            if (with_grads := self._add_gradients(prober, points[DRAWS], 2 * length)) is not None:
                spreads, points = variances_of(with_grads), with_grads
            else:
                widths = self.widths[SMOOTHED]
        if len(spreads) > GRADIENTS:
            _add_walls(prober, spreads, points, old.scale)
        scale = fit_scales(spreads, self.window.jumps, old.scale, widths)
        spent = self.prices.call * int(prober.state.counts[DENSITY_CALLS])
        allowance = max(SEARCH_SHARE * spent, CHEAP_SEARCH)
        return self._with_directions(points, scale, len(old.variances), allowance)

    def _with_directions(self, points: Floats, scale: Floats, held: int, allowance: float) -> Shape:
        """Search as widely as an allowance of work buys, or as the directions `held` need."""
        _, rows, d = points.shape
        searched = SEARCHED_WHOLE if d <= SEARCHED_WHOLE else max(SMALLEST_SEARCH, 3 * held)
        while searched < min(d, HIGHEST_RANK) and search_work(rows, d, searched + 8) <= allowance:
            searched += 8
        fit = partial(
            fit_directions,
            scale=scale,
            searched=min(searched, HIGHEST_RANK),
            most=self.rank,
            prices=self.prices,
        )
        # Until some direction has paid, a part of the points must show that one would.
        stride = int(min(search_work(rows, d, searched) / allowance, rows / FEWEST_TRIAL_ROWS))
        if stride > 1 and not held and not len((trial := fit(points[:, ::stride])).variances):
            return trial
        return fit(points)

    def _measure_widths(self, prober: Prober) -> None:
        """Measure them again here, and smooth away what differs from the last measurement."""
        earlier = self.widths[LATEST]
        latest = prober.widths(np.arange(len(earlier)), earlier)
        both = np.array([earlier, latest, np.sqrt(earlier) * np.sqrt(latest)])
        self.widths[LATEST], self.widths[SMOOTHED] = latest, without_noise(both)

    def _add_gradients(self, prober: Prober, draws: Floats, calls: int) -> Floats | None:
        """Some of the draws with their gradients, if so many calls buy enough to span the space."""
        d = draws.shape[1]
        half = min(calls // (2 * d + 2), len(draws) // 2, 2 * d + 64)
        if not d + 4 <= half or d > SEARCHED_WHOLE:
            return None
        draws = draws[np.arange(2 * half) * len(draws) // (2 * half)]
        points = np.array([draws, prober.difference_gradients(draws, self.widths[LATEST])])
        return points if np.isfinite(points).all() else None


def _carried_over(h: float, old: Shape, new: Shape) -> float:
    """The h that keeps the acceptance rate, if the new metric is right.

    Under a right metric h lies between 1/d and 1, so h never moves further from that range.
    """
    matched = h * mean_variance_ratio(old, new)
    return min(max(matched, min(h, 1 / len(new.scale))), max(h, 1.0)) if matched > 0 else h


def _add_walls(prober: Prober, spreads: Floats, points: Floats, scale: Floats) -> None:
    """Where the density is far narrower than its gradients show, add a normal's gradient.

    That is so between walls, and on a flat slope that ends in a cliff. A smooth density that has
    been explored has var x var g >= 1, so only coordinates that fall short of it are measured.
    """
    draws, gradients = np.sqrt(spreads[:, WHOLE])
    axes = np.flatnonzero((draws * gradients < 0.25) & (draws > 0))
    if not 0 < 2 * CALLS_PER_WIDTH * len(axes) <= prober.state.counts[DENSITY_CALLS]:
        return
    widths = prober.widths(axes, scale[axes])
    pull = np.zeros(len(scale))
    pull[axes] = 1 / (widths * widths)
    pull *= 4 * gradients < pull * draws
    points[GRADIENTS] -= pull * (points[DRAWS] - prober.state.current.x)
    spreads[GRADIENTS] += pull * pull * spreads[DRAWS]
