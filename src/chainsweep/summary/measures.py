"""ESS per unit of cost, and any measure's value at a step size that other seeds chose."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from chainsweep.settings import Floats
from chainsweep.summary.bare import BareSummary, at_positions

FOLDS = 10
RUNS = ("seed", "column")


def costs(summary: BareSummary) -> dict[str, xr.Variable]:
    calls = summary["density_calls"] + summary["gradient_calls"]
    return {
        "step": summary["draws_made"],
        "call": calls.where(calls > 0),
        "gradient": summary["gradient_calls"].where(summary["gradient_calls"] > 0),
        "second": summary["seconds"],
    }


def _columns(recorded: xr.Variable, lp: xr.Variable, unrecorded: xr.Variable) -> xr.Variable:
    parts = recorded.values, lp.values[..., None], unrecorded.values[..., None]
    return xr.Variable([*lp.dims, "column"], np.concatenate(parts, axis=-1))


def worst_mean(rates: xr.Variable) -> tuple[xr.Variable, xr.Variable]:
    """The smallest of the columns' means over seeds, and its standard error.

    The mean of each run's smallest would be biased down, the more so the shorter the run.
    """
    worst = at_positions(rates, "column", rates.mean("seed").fillna(np.inf).argmin("column"))
    return worst.mean("seed"), worst.std("seed", ddof=1) / worst.count("seed") ** 0.5


def is_lower_bound(summary: BareSummary, ess: xr.Variable, draws: xr.Variable) -> xr.Variable:
    """Whether thinning hides some ESS, as it does when the stored draws are nearly independent."""
    walkers = summary["walkers"].max(set(summary["walkers"].dims) - set(ess.dims)).fillna(1)
    return (ess > walkers * (draws // summary["thin"]) / 2) & (summary["thin"] > 1)


def efficiency(summary: BareSummary) -> dict[str, Any]:
    """Among the variables, `column_ess` is each run's ESS for each `column`.

    The columns are what is recorded, `lp`, and the slowest unrecorded coordinate. A coordinate's
    ESS is that of its squared deviation, if that is the smaller over the cell's seeds.
    """
    bulk, squares = summary["ess_bulk"], summary["ess_of_squares"]
    is_slower = squares.notnull() & ((squares - bulk).sum("seed") < 0)
    ess = _columns(bulk.where(~is_slower, squares), summary["ess_lp"], summary["ess_unrecorded"])
    recorded = xr.ufuncs.fmin(summary["pooled_ess_bulk"], summary["pooled_ess_of_squares"])
    pooled = _columns(recorded, summary["pooled_ess_lp"], summary["total_ess_unrecorded"])
    pooled = pooled.fillna(ess.sum("seed", min_count=1))  # until the seeds have been compared
    answers = {"column_ess": ess, "slowest_column": pooled.fillna(np.inf).argmin("column")}
    for unit, cost in costs(summary).items():
        answers[f"ess_per_{unit}"] = summary["ess"] / cost
        answers[f"mean_ess_per_{unit}"], answers[f"mean_ess_per_{unit}_se"] = worst_mean(ess / cost)
    mean_ess = answers["mean_ess_per_step"] * summary["draws"]
    return answers | {
        "total_ess": pooled.min("column"),
        "ess_is_lower_bound": is_lower_bound(summary, summary["ess"], summary["draws_made"]),
        "mean_is_lower_bound": is_lower_bound(summary, mean_ess, summary["draws"]),
    }


def smallest_mean(values: Floats) -> Floats:
    return np.fmin.reduce(values.mean(-2), -1)


def median(values: Floats) -> Floats:
    """A median that does not interpolate, which between censored times would give NaN."""
    return np.quantile(values[..., 0], 0.5, axis=-1, method="inverted_cdf")


class Measure(NamedTuple):
    values: xr.Variable  # with the dims of RUNS
    statistic: Callable[[Floats], Floats] = smallest_mean  # which reduces them
    sign: int = 1  # -1 if less is better
    resolution: float = 0.0  # 1 if the values are whole numbers, which may tie

    def overall(self) -> xr.Variable:
        return xr.apply_ufunc(self.statistic, self.values, input_core_dims=[RUNS])

    def best(self, trusted: xr.Variable) -> xr.Variable:
        """The position along h of the best trusted cell; 0 if there is none."""
        worst = -np.finfo(float).max  # even a trusted cell that never hits beats an untrusted one
        score = (self.sign * self.overall()).fillna(worst).clip(min=worst)
        return score.where(trusted, -np.inf).argmax("h")

    def choose(self, trusted: xr.Variable) -> "Choice":
        """Each seed's cell is found without the seed's fold. A lone seed has no others."""
        folds = np.arange(self.values.sizes["seed"]) % FOLDS
        others = (self.values.isel(seed=(folds != k) | (len(folds) == 1)) for k in np.unique(folds))
        choices = [self._replace(values=values).best(trusted) for values in others]
        on_others = xr.Variable.concat(choices, "seed").isel(seed=folds)
        return Choice(trusted, self.best(trusted), on_others)


class Choice(NamedTuple):
    """Positions along h, chosen on all seeds and, for each seed, on the others."""

    trusted: xr.Variable
    on_all: xr.Variable
    on_others: xr.Variable

    def of_cell(self, values: xr.Variable) -> xr.Variable:
        return self._at(values, self.on_all)

    def of_runs(self, values: xr.Variable) -> xr.Variable:
        """Each seed's values in the cell that the others chose."""
        return self._at(values, self.on_others)

    def held_out(self, measure: Measure) -> "HeldOut":
        out_of_sample = measure._replace(values=self.of_runs(measure.values))
        return HeldOut(out_of_sample, self.of_cell(measure.overall()))

    def _at(self, values: xr.Variable, position: xr.Variable) -> xr.Variable:
        cells = values.set_dims({**self.trusted.sizes, **values.sizes})
        return at_positions(cells, "h", position).where(self.trusted.any("h"))


class HeldOut(NamedTuple):
    out_of_sample: Measure  # each seed's values at the h that the others chose
    in_sample: xr.Variable  # the winner's value on the seeds that chose it


def choice_variance(in_sample: Any, out_of_sample: Any) -> Any:
    """The variance that choosing among nearly tied step sizes adds, beyond the seeds' scatter.

    It is the sample variance of the two estimates, which agree when one h clearly wins.
    """
    return (in_sample - out_of_sample) ** 2 / 2


def chances(choice: Choice, chosen_by: Measure) -> xr.Variable:
    """How likely each cell was to win, from its gap to the winner in standard errors."""
    score, noise = worst_mean(chosen_by.values)
    squared_z = (choice.of_cell(score) - score) ** 2 / (choice.of_cell(noise) ** 2 + noise**2)
    weights = xr.ufuncs.exp(-squared_z.fillna(0) / 2) * choice.trusted
    return weights / weights.sum("h")


def held_out_mean(
    choice: Choice, rates: Measure, weights: xr.Variable
) -> tuple[xr.Variable, xr.Variable]:
    """The worst column's mean over seeds, and a standard error that allows for the choice.

    Among many cells that tie, one may by luck win in every fold, so that the held-out mean is the
    in-sample one. So the winner is also compared with all the cells, weighted by `chances`.
    """
    cells = rates.overall()
    (mean, error), in_sample = worst_mean(choice.of_runs(rates.values)), choice.of_cell(cells)
    rivalry = (weights * choice_variance(in_sample, cells)).sum("h")
    return mean, (error**2 + xr.ufuncs.maximum(choice_variance(in_sample, mean), rivalry)) ** 0.5


def ess_per_call(summary: BareSummary) -> Measure:
    """ESS per call. For a sampler that makes no calls, each step counts as one."""
    cost = costs(summary)
    return Measure(summary["column_ess"] / cost["call"].fillna(cost["step"]))


def slowest_hit(summary: Mapping[Any, xr.Variable]) -> xr.Variable:
    """Each run's latest sustained hit over its criteria; NaN if it has none."""
    return summary["sustained_hit"].reduce(np.fmax.reduce, "criterion", initial=np.nan)
