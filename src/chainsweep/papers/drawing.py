"""The samplers' names and marks, and the plots that both papers use."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from chainsweep.report.typesetting.style import Style, plain_log, sampler_styles, tick_label

NAMES = {
    "imh": "independence",
    "rwm": "random walk",
    "ei_mala": "EI-MALA",
    "mala": "MALA",
    "pcn": "pCN",
    "shifted": "shifted EI-MALA",
    "rejection": "accept-reject",
}
STYLES = sampler_styles(NAMES)
REFERENCE: Style = {"color": "black", "linestyle": "--", "linewidth": 0.8}


def colour(sampler: str) -> str:
    return STYLES[sampler]["color"]


def sampler_legend(samplers: Iterable[Any]) -> dict[str, Style]:
    return {NAMES[sampler]: STYLES[sampler] for sampler in samplers}


def against_dimension(ax: Axes, values: xr.DataArray, low: Any, high: Any, **style: Any) -> None:
    """Each sampler's values with bars from `low` to `high`, on a logarithmic axis."""
    for sampler in values.sampler.values:
        middle, bottom, top = (array.sel(sampler=sampler) for array in (values, low, high))
        ax.plot(values.dimension, middle, **STYLES[sampler], **style)
        ax.vlines(values.dimension, bottom, top, color=colour(sampler), linewidth=0.8)
    ax.set(xscale=plain_log(), xlabel="dimension")
    if values.sizes["dimension"] <= 4:
        ax.set_xticks(values.dimension, map(tick_label, values.dimension.values))


def over_runs(ax: Axes, values: xr.DataArray) -> None:
    """The median over runs against dimension, with the quartiles."""
    runs = list(set(values.dims) - {"sampler", "dimension"})
    against_dimension(ax, *values.quantile([0.5, 0.25, 0.75], runs, method="inverted_cdf"))


def histogram(ax: Axes, draws: np.ndarray, edges: np.ndarray, **style: Any) -> None:
    """Scaled so that all the draws, those beyond the edges too, have area 1."""
    heights = np.histogram(draws, edges)[0] / draws.size / np.diff(edges)
    ax.stairs(heights, edges, fill=True, **style)
