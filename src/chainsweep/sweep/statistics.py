"""The statistics of one run's stored draws."""

import math
from typing import Any

import numpy as np

from chainsweep.diagnostics import COLUMN_STATISTICS, ess_mean, table_statistics
from chainsweep.diagnostics.concentration import FEWEST_RADIAL_DRAWS
from chainsweep.settings import Floats
from chainsweep.store.runs import Draws, Strip, X, columns

STATISTICS_VERSION = 1  # raise it to have them, and those across seeds, worked out again


def run_statistics(draws: Draws, radial_cdf: Floats, stuck: bool) -> dict[str, Any]:
    parts = [_strip_statistics(draws, strip, stuck) for strip in draws.layout.strips()[:-1]]
    named = {name: np.concatenate([part[name] for part in parts]) for name in COLUMN_STATISTICS}
    return {
        "version": STATISTICS_VERSION,
        **{name: values[:-1] for name, values in named.items()},
        "ess": np.nanmin(named["ess_bulk"]),
        "mean_lp": named["posterior_mean"][-1],
        "mcse_lp": named["mcse"][-1],
        "ess_lp": named["ess_bulk"][-1],
        **_radial_check(radial_cdf, stuck),
    }


def is_beside_the_point(strip: Strip, values: Floats) -> bool:
    """Whether this is a constant function or `lp`, which says nothing of how a chain mixes."""
    return strip.array != X and values.min() == values.max()


def _strip_statistics(draws: Draws, strip: Strip, stuck: bool) -> dict[str, Floats]:
    values = columns(draws, strip)
    ignored = not stuck and is_beside_the_point(strip, values)
    named = dict(zip(COLUMN_STATISTICS, table_statistics(values).T, strict=True))
    # A NaN would be skipped by whoever averages, so the worst case takes the worst number.
    for name, worst in ("ess_bulk", 0.0), ("ess_tail", 0.0), ("mcse", math.inf):
        named[name][stuck | ignored | np.isnan(named[name])] = math.nan if ignored else worst
    return named


def _radial_check(cdf: Floats, stuck: bool) -> dict[str, float]:
    if len(cdf) == 0 or np.isnan(cdf).all():
        return {}
    ess = 0.0 if stuck else float(np.nan_to_num(ess_mean(cdf)))
    z = (cdf.mean() - 0.5) * math.sqrt(12 * ess) if ess >= FEWEST_RADIAL_DRAWS else math.nan
    return {"radial_mean": cdf.mean(), "radial_ess": ess, "radial_z": z}
