"""What a step is judged by, and its value on seeds that had no part in choosing the step."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import xarray as xr

from chainsweep.settings import Floats
from chainsweep.summary.efficiency import column_ess, costs

FOLDS = 10
RUNS = ("seed", "column")


def smallest_mean(values: Floats) -> Floats:
    return np.fmin.reduce(values.mean(-2), -1)


def median(values: Floats) -> Floats:
    """Interpolating between censored times would give NaN."""
    return np.quantile(values[..., 0], 0.5, axis=-1, method="inverted_cdf")


class Measure(NamedTuple):
    values: xr.DataArray  # with the dims of RUNS
    statistic: Callable[[Floats], Floats] = smallest_mean  # which reduces them
    sign: int = 1  # -1 if less is better

    def overall(self) -> xr.DataArray:
        return xr.apply_ufunc(self.statistic, self.values, input_core_dims=[RUNS])

    def best(self, trusted: xr.DataArray) -> xr.DataArray:
        """The position along h of the best trusted cell; 0 if there is none."""
        worst = -np.finfo(float).max  # even a trusted cell that never hits beats an untrusted one
        score = (self.sign * self.overall()).fillna(worst).clip(min=worst)
        return score.where(trusted, -np.inf).argmax("h")

    def best_on_others(self, trusted: xr.DataArray) -> xr.DataArray:
        """That position for each seed, found without the seed's fold. A lone seed has no others."""
        folds = np.arange(self.values.sizes["seed"]) % FOLDS
        choices = [
            self._replace(values=self.values.isel(seed=(folds != fold) | (len(folds) == 1))).best(
                trusted
            )
            for fold in range(folds.max() + 1)
        ]
        return xr.concat(choices, "seed").isel(seed=folds)

    def held_out(self, trusted: xr.DataArray) -> "Measure":
        return self._replace(values=at(self.values, self.best_on_others(trusted), trusted))


def at(values: xr.DataArray, choice: xr.DataArray, trusted: xr.DataArray) -> xr.DataArray:
    """The values at the chosen positions along h; NaN where no h is trusted."""
    return values.broadcast_like(trusted).isel(h=choice).where(trusted.any("h"))


def ess_per_call(summary: xr.Dataset) -> Measure:
    """For a sampler that makes no calls, a step stands for one."""
    cost = costs(summary)
    return Measure(column_ess(summary) / cost["call"].fillna(cost["step"]))


def jump_distance(summary: xr.Dataset) -> Measure:
    return Measure(summary["esjd"].expand_dims("column"))


def hit_time(summary: xr.Dataset) -> Measure:
    slowest = summary["sustained_hit"].reduce(np.fmax.reduce, "criterion", initial=np.nan)
    return Measure(slowest.expand_dims("column"), median, -1)
