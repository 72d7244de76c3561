"""Log-log slopes against dimension, with bootstrap intervals over seeds."""

import operator
from functools import reduce
from typing import Any

import numpy as np
import xarray as xr

from chainsweep.settings import Floats
from chainsweep.summary.bare import BareSummary
from chainsweep.summary.measures import RUNS, HeldOut, choice_variance
from chainsweep.summary.messages import joined, phrase

REPLICATES, SEED = 200, 0
TAIL = 0.025
SOUND = {"esjd": ("esjd_is_measured", "the jump distance is not well measured")}


def scaling(summary: BareSummary, held_out: dict[str, HeldOut]) -> dict[str, Any]:
    answers: dict[str, Any] = {}
    is_run = summary["in_grid"].any("h")
    for name, best in held_out.items():
        overall = best.out_of_sample.overall()
        sound, lacking = SOUND.get(name, ("trusted", "no cell is trusted"))
        untrusted = ~summary[sound].any("h")
        obstacles = {
            lacking: untrusted,
            "thinning hides some ESS": summary["best_is_lower_bound"] & (name == "scaling"),
            "there is no criterion": overall.isnull() & ~untrusted,
            "the median is censored": overall == np.inf,
            "the median is 0": overall == 0,
        }
        usable = ~reduce(operator.or_, obstacles.values())
        fitted = usable & (usable.sum("dimension") > 1)
        parts = _fit(best, summary["dimension_value"], fitted)
        has_slope = fitted.any("dimension")
        reasons = [
            phrase(~has_slope, "a slope needs two usable dimensions"),
            phrase(has_slope & (summary.sizes["seed"] == 1), "an interval needs two seeds"),
            *(_left_out(summary, why, where & is_run) for why, where in obstacles.items()),
        ]
        parts |= {"fitted": fitted, "reason": joined(reasons)}
        answers |= {f"{name}_{part}": values for part, values in parts.items()}
    return answers


def _left_out(summary: BareSummary, why: str, where: xr.Variable) -> xr.Variable:
    where = where.transpose(..., "dimension")
    dimensions = summary["dimension_value"].set_dims(where.sizes)
    rows = (each.values.reshape(-1, where.shape[-1]) for each in (dimensions, where))
    lists = np.array([", ".join(map(str, row[at])) for row, at in zip(*rows, strict=True)], object)
    anywhere = where.any("dimension")
    listed = anywhere.copy(data=lists.reshape(anywhere.shape))
    return phrase(anywhere, why + " at dimension {}", listed)


def _fit(best: HeldOut, dimensions: xr.Variable, fitted: xr.Variable) -> dict[str, Any]:
    """Least squares makes a slope a weighted sum of logs, with a term for each dimension."""
    x = xr.ufuncs.log(dimensions).where(fitted).transpose(..., "dimension")
    x = x - x.mean("dimension")
    weights = (x / (x * x).sum("dimension")).values
    runs, statistic, _, resolution = best.out_of_sample
    values = runs.transpose(*x.dims, *RUNS).values

    def terms(heights: Floats) -> Floats:
        return np.where(np.isnan(weights), 0, weights * np.log(heights))

    held_out = terms(statistic(values))
    slope = np.where(np.isnan(weights).all(-1), np.nan, held_out.sum(-1))
    low = high = np.full_like(slope, np.nan)
    if (seeds := values.shape[-2]) > 1 and fitted.any():
        rng, rows = np.random.default_rng(SEED), np.arange(x.shape[-1])[:, None]
        draws = (rng.integers(seeds, size=(len(rows), seeds)) for _ in range(REPLICATES))
        replicates = np.stack([terms(statistic(values[..., rows, drawn, :])) for drawn in draws])
        luck = choice_variance(terms(best.in_sample.transpose(*x.dims).values), held_out)
        # Seeds that tie show no scatter, though each value is good only to its rounding.
        rounding = np.nan_to_num(weights * resolution / statistic(values)) ** 2 / 12
        low, high = _interval(slope, replicates, luck + rounding, seeds)
    ends = {"exponent": slope, "exponent_low": low, "exponent_high": high}
    return {name: xr.Variable(x.dims[:-1], end) for name, end in ends.items()}


def _interval(
    slope: Floats, replicates: Floats, unseen: Floats, seeds: int
) -> tuple[Floats, Floats]:
    """Student's interval from the terms' replicates, stretched to take in the bootstrap's bias.

    Percentiles would cover too seldom with few seeds. The runs at different dimensions are
    independent, so their variances add, with Welch's degrees of freedom. `unseen` are the
    variances that resampling cannot show.
    """
    lost = ~np.isfinite(replicates)  # a resampled median was censored, or 0
    replicates = np.where(lost, np.nan, replicates)
    variances = np.nanvar(replicates, 0, ddof=1) * seeds / (seeds - 1)
    freedom = (seeds - 1) * np.nan_to_num(variances.sum(-1) ** 2 / (variances**2).sum(-1), nan=1)
    reach = student(freedom) * np.sqrt((variances + unseen).sum(-1))
    reach = np.where(lost.any(-1).mean(0) > TAIL, np.inf, reach)
    corrected = 2 * slope - np.nanmean(replicates, 0).sum(-1)
    return np.minimum(slope, corrected) - reach, np.maximum(slope, corrected) + reach


def student(freedom: Floats) -> Floats:
    from scipy.special import stdtrit  # slow to import, and needed only for a slope

    return stdtrit(freedom, 1 - TAIL)
