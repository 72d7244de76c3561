"""Compare the cells of one problem with each other, since all should find the same moments."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr

from chainsweep.diagnostics.moments import (
    Z_LIMIT,
    Measurement,
    Moments,
    difference_z,
    ratio_z,
    z_limit,
)
from chainsweep.settings import Floats
from chainsweep.summary.accuracy import pooled_lp, pooled_means
from chainsweep.summary.bare import BareSummary
from chainsweep.summary.messages import unrecorded_name

ReadMoments = Callable[[tuple[str, ...]], Moments | None]  # from a cell's runs, if they have any


class Quantities(NamedTuple):
    """Estimates with a row for each cell and a column for each quantity."""

    estimates: Measurement
    distance: Callable[[Measurement, Measurement], Floats]
    describe: Callable[[int], str]


def disputes(summary: BareSummary, sound: xr.Variable, read: ReadMoments) -> list[xr.Variable]:
    """Each `sound` cell's worst disagreement: its *rival's* sampler and h, the quantity, and z.

    z is NaN where there is none. A biased sampler may be wrong, so it is never another's rival.
    """
    like = sound.transpose(..., "sampler", "h")
    shape = -1, like.sizes["sampler"] * like.sizes["h"]

    def by_problem(field: xr.Variable, *more: str) -> np.ndarray:
        sizes = dict(like.sizes) | {dim: field.sizes[dim] for dim in more}
        values = field.set_dims(sizes).transpose(*sizes).values
        return values.reshape(*shape, *values.shape[like.ndim :])

    # A sampler with no step size to sweep has the same cell at every h.
    repeats = (summary["runs_once"] == 1) & (xr.Variable("h", range(like.sizes["h"])) > 0)
    taking_part, biased = by_problem(sound & ~repeats), by_problem(summary["biased"] == 1)
    contested = np.flatnonzero(taking_part.sum(axis=1) > 1)
    rival, z = np.zeros(taking_part.shape, int), np.full(taking_part.shape, np.nan)
    quantity = np.full(taking_part.shape, "", object)
    if len(contested):
        lp, means = pooled_lp(summary), pooled_means(summary)
        lps = [by_problem(part)[..., None] for part in (lp.mean, lp.error)]
        labels = summary["coordinate_name"], summary["coordinate_index"]
        recorded = [by_problem(part, "coordinate") for part in (means.mean, means.error, *labels)]
        runs, outlines = by_problem(summary["run_id"], "seed"), by_problem(summary["parameters"])
    for problem in contested:
        at = problem, np.flatnonzero(taking_part[problem])
        values, errors, names, indices = (part[at] for part in recorded)
        moments = [read(tuple(ids)) for ids in runs[at]]
        groups = [
            Quantities(
                Measurement(lps[0][at], lps[1][at]), difference_z, lambda _: "the mean of lp"
            ),
            _by_name(Measurement(values, errors), names),
            *_every_coordinate(moments, names, indices, outlines[at][0]),
        ]
        worst, quantity[at], z[at] = _worst(groups, biased[at])
        rival[at] = at[1][worst]

    h = summary["h_value"].where(summary["runs_once"] == 0)
    rivals = (
        np.take_along_axis(by_problem(key), rival, 1) for key in (summary["sampler_value"], h)
    )
    found = (like.copy(data=part.reshape(like.shape)) for part in (*rivals, quantity, z))
    return [part.where(~repeats, part.isel(h=0)) for part in found]


def _by_name(recorded: Measurement, names: np.ndarray) -> Quantities:
    """Align columns by name, since samplers may record different coordinates and functions."""
    known, columns = np.unique(names.astype(str), return_inverse=True)
    table = np.full((2, len(names), len(known)), np.nan)
    table[:, np.arange(len(names))[:, None], columns.reshape(names.shape)] = recorded
    return Quantities(Measurement(*table), difference_z, lambda at: f"the mean of {known[at]}")


def _every_coordinate(
    cells: list[Moments | None], names: np.ndarray, indices: Floats, outline: str
) -> Iterator[Quantities]:
    if None in cells:
        return

    def name(index: int) -> str:
        return next(iter(names[indices == index]), unrecorded_name(index, outline))

    means, variances = np.array([cell[:2] for cell in cells if cell]).transpose(1, 2, 0, 3)
    yield Quantities(Measurement(*means), difference_z, lambda at: f"the mean of {name(at)}")
    yield Quantities(Measurement(*variances), ratio_z, lambda at: f"the spread of {name(at)}")


def _worst(groups: list[Quantities], biased: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each cell's rival, quantity and z.

    All pairs would be slow. So for each quantity, every cell is compared with just two: those with
    the highest lower bound and with the lowest upper bound.
    """
    count, quantities = len(biased), sum(each.estimates.value.shape[1] for each in groups)
    worst = np.full(count, limit := z_limit(quantities * count * (count - 1) / 2))
    rivals, texts = np.zeros(count, int), np.full(count, "", object)
    for (values, errors), distance, describe in groups:
        usable, columns = errors < np.inf, np.arange(values.shape[1])
        for side in 1, -1:
            bounds = np.where(usable & ~biased[:, None], side * values - Z_LIMIT * errors, -np.inf)
            extreme = bounds.argmax(axis=0)
            others = Measurement(values[extreme, columns], errors[extreme, columns])
            counts = usable & (bounds.max(axis=0) > -np.inf)
            z = np.where(counts, distance(Measurement(values, errors), others), 0)
            for cell, column in np.argwhere(z > limit):
                for one, rival in (cell, extreme[column]), (extreme[column], cell):
                    if z[cell, column] > worst[one] and not biased[rival]:
                        worst[one], rivals[one] = z[cell, column], rival
                        texts[one] = describe(column)
    return rivals, texts, np.where(worst > limit, worst, np.nan)
