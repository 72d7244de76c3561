"""What a sweep that finishes itself runs next: more step sizes, or longer runs.

Each choice follows from the draws alone, never from a timing, so it is the same everywhere.
"""

import math
from itertools import groupby
from typing import NamedTuple

import xarray as xr

from chainsweep.errors import InputError
from chainsweep.experiment.grid import Cell, Grid
from chainsweep.experiment.lattice import allows, rung_of, step_at
from chainsweep.experiment.limits import check_length
from chainsweep.store.manifests import Manifest

MOST_STEP_SIZES = 12  # for each setup


class Finding(NamedTuple):
    """What the summary says of a cell."""

    efficiency: float
    trusted: bool
    lacks_draws: bool
    failed: bool
    hopeless: bool  # whatever its step size


def next_cells(grid: Grid, manifest: Manifest, summary: xr.Dataset) -> list[Cell]:
    """The grid's cells for the next round. They are the same as now once nothing is left to do."""
    cells, findings = [], dict(zip(grid.cells, _findings(grid, summary), strict=True))
    for number, group in groupby(grid.cells, key=lambda cell: cell.setup):
        own = {cell: findings[cell] for cell in group}
        best = max(own, key=lambda cell: (own[cell].trusted, own[cell].efficiency))
        longer = {cell for cell in own if own[cell].lacks_draws and _may_double(grid, cell)}
        # Step sizes are compared only once the best of them is measured as well as it can be.
        rungs = _more_rungs(grid, own, best) if number in grid.searched else []
        if rungs and best not in longer:
            cells += sorted([*own, *(best._replace(h=h, step=h) for h in map(step_at, rungs))])
        else:
            cells += [cell._replace(doublings=cell.doublings + (cell in longer)) for cell in own]
    return cells if cells != grid.cells else _without_overshoots(grid, manifest)


def _findings(grid: Grid, summary: xr.Dataset) -> list[Finding]:
    per_call = summary["mean_ess_per_call"].fillna(summary["mean_ess_per_step"])
    columns = [per_call.fillna(0), summary["trusted"], summary["lacks_draws"]]
    columns += [summary["failed_seeds"] > 0, summary["failed_check"] != ""]
    dims = summary["trusted"].dims
    arrays = [column.transpose(*dims).values for column in xr.broadcast(*columns)]
    position = {dim: {value: at for at, value in enumerate(grid.axes[str(dim)])} for dim in dims}
    findings = []
    for cell in grid.cells:
        place = grid.places[cell.setup] | {"h": cell.h}
        at = tuple(position[dim].get(place[str(dim)], 0) for dim in dims)  # no h serves every h
        findings.append(Finding(*(array[at] for array in arrays)))
    return findings


def _may_double(grid: Grid, cell: Cell) -> bool:
    try:
        check_length(grid.setup_of(cell).doubled)
    except InputError:
        return False
    return cell.doublings < grid.extend


def _more_rungs(grid: Grid, own: dict[Cell, Finding], best: Cell) -> list[int]:
    """The best step size is bracketed once both its neighbours have been tried."""
    found, setup = own[best], grid.setups[best.setup]
    tried, centre = {rung_of(cell.h or math.nan) for cell in own}, rung_of(best.h or math.nan)
    rungs = [centre - 1, centre + 1]
    if not (found.trusted or found.lacks_draws or found.hopeless or found.failed):
        rungs += [min(tried) - 2, min(tried) - 4]  # a bias or a divergence falls with h
    fresh = [rung for rung in dict.fromkeys(rungs) if rung not in tried and allows(setup, rung)]
    all_failed = all(finding.failed for finding in own.values())
    return [] if all_failed else fresh[: max(MOST_STEP_SIZES - len(own), 0)]


def _without_overshoots(grid: Grid, manifest: Manifest) -> list[Cell]:
    """A chain that blew up above all the step sizes that work was our guess, and no fault.

    A run that was lost by accident stays as a failure, since its step size may be the best.
    """
    failures = manifest["failures"]
    blown = {run for run, failure in failures.items() if not failure.get("accidental", True)}
    runs = {cell: {*own["runs"]} for cell, own in zip(grid.cells, manifest["groups"], strict=True)}
    highest = {cell.setup: cell for cell in grid.cells if runs[cell].isdisjoint(blown)}
    return [
        cell
        for cell in grid.cells
        if cell.setup not in grid.searched or cell <= highest.get(cell.setup, cell)
    ]
