"""The statistics of one run's stored draws."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from chainsweep.diagnostics.concentration import FEWEST_RADIAL_DRAWS
from chainsweep.diagnostics.ensembles import ensemble_ess, ensemble_statistics
from chainsweep.diagnostics.estimates import COLUMN_STATISTICS, table_statistics
from chainsweep.diagnostics.moments import ESS, VARIANCE
from chainsweep.diagnostics.pooled import ess_in_turns
from chainsweep.diagnostics.squares import ess_of_squares
from chainsweep.settings import Floats
from chainsweep.store.runs import LP, Draws, Layout, Strip, columns
from chainsweep.sweep.dask.heartbeat import beat

STATISTICS_VERSION = 3  # raise it to have stored statistics, a run's and a cell's, recomputed
ROUNDING = 2.0**-48  # a relative range this small is the noise of a constant's arithmetic


def run_statistics(
    draws: Draws, index: np.ndarray, extras: Mapping[str, Floats], stuck: bool, discrete: bool
) -> dict[str, Any]:
    """`index` gives the coordinate behind each recorded column, or NaN if there is none.

    A coordinate of a `discrete` target may rightly keep one value for a whole run.
    """
    strips = coordinate_masks(draws.layout, index).items()
    parts = [_strip_statistics(draws, strip, mask, stuck, discrete) for strip, mask in strips]
    named = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    everywhere = ess_of_coordinates(extras["probes/moments"], discrete)
    unrecorded = np.delete(everywhere, index[np.isfinite(index)].astype(int))
    return {
        "version": STATISTICS_VERSION,
        **{name: values[:-1] for name, values in named.items()},
        "ess": np.fmin.reduce(np.r_[unrecorded, named["ess_bulk"], named["ess_of_squares"]]),
        "mean_lp": named["posterior_mean"][-1],
        "mcse_lp": named["mcse"][-1],
        "ess_lp": named["ess_bulk"][-1],
        **radial_check(extras.get("probes/radial_cdf", np.empty(0)), stuck, draws.layout.walkers),
    }


def ess_of_coordinates(table: Floats, may_rest: bool) -> Floats:
    """From a run's table of moments. If `may_rest`, a constant coordinate gets the largest ESS."""
    return np.where(may_rest & (table[VARIANCE] == 0), table[ESS].max(), table[ESS])


def coordinate_masks(layout: Layout, index: np.ndarray) -> dict[Strip, np.ndarray]:
    """For each strip that is judged, which of its columns stand for a coordinate."""
    masks = {strip: np.isfinite(index[place]) for strip, place in layout.places().items()}
    return masks | {Strip(LP): np.zeros(1, bool)}


def says_nothing_of_mixing(must_vary: np.ndarray, values: Floats) -> np.ndarray:
    """Which rows, of those that need not vary, are constant or not always a finite number."""
    if must_vary.all():
        return ~must_vary
    values = values.reshape(len(values), -1)
    low, high = values.min(axis=1), values.max(axis=1)
    with np.errstate(all="ignore"):
        varies = (high - low < math.inf) & (high - low > ROUNDING * np.maximum(-low, high))
    return ~must_vary & ~varies


def _strip_statistics(
    draws: Draws, strip: Strip, is_coordinate: np.ndarray, stuck: bool, discrete: bool
) -> dict[str, Floats]:
    beat()
    values = columns(draws, strip)
    ignored = says_nothing_of_mixing(is_coordinate & (not discrete), values) & (not stuck)
    walkers = draws.layout.walkers
    table = table_statistics(values) if walkers == 1 else ensemble_statistics(values, walkers)
    named = dict(zip(COLUMN_STATISTICS, table.T, strict=True))
    # A NaN would be skipped by whoever averages, so the worst case takes the worst number.
    for name, worst in ("ess_bulk", 0.0), ("ess_tail", 0.0), ("mcse", math.inf):
        named[name][stuck | np.isnan(named[name])] = worst
        named[name][ignored] = math.nan
    ess = partial(ess_in_turns, walkers=walkers)
    named["ess_of_squares"] = np.full(len(values), math.nan)
    for at in np.flatnonzero(is_coordinate):
        named["ess_of_squares"][at] = 0.0 if stuck else ess_of_squares(values[at][None], ess)
    named["nonfinite_draws"] = np.zeros(len(values))
    if np.isnan(named["posterior_mean"]).any():
        named["nonfinite_draws"] += (~np.isfinite(values)).sum(axis=1)
    return named


def radial_check(cdf: Floats, stuck: bool, walkers: int = 1) -> dict[str, float]:
    if len(cdf) == 0 or np.isnan(cdf).all():
        return {}
    ess = 0.0 if stuck else float(np.nan_to_num(ensemble_ess(cdf.reshape(-1, walkers).T)))
    z = (cdf.mean() - 0.5) * math.sqrt(12 * ess) if ess >= FEWEST_RADIAL_DRAWS else math.nan
    return {"radial_mean": cdf.mean(), "radial_ess": ess, "radial_z": z}
