"""The next round of a sweep that finishes itself: more step sizes, or longer runs.

Each choice follows from the draws alone, never from a timing, so it is the same everywhere.
"""

import math
from itertools import groupby
from typing import NamedTuple

import xarray as xr

from chainsweep.errors import InputError
from chainsweep.experiment.grid import Cell, Grid
from chainsweep.experiment.lattice import allows, rung_of, step_at
from chainsweep.experiment.lengths import cheap_doublings
from chainsweep.experiment.limits import check_length
from chainsweep.store.manifests import Manifest

MOST_STEP_SIZES = 12  # for each setup


class CellResult(NamedTuple):
    """What the summary says of a cell."""

    efficiency: float
    trusted: bool
    lacks_draws: bool
    failed: bool
    hopeless: bool  # whatever its step size
    gradients_per_draw: float


def next_cells(grid: Grid, manifest: Manifest, summary: xr.Dataset) -> list[Cell]:
    """The grid's cells for the next round. They are the same as now once nothing is left to do."""
    cells, results = [], dict(zip(grid.cells, _results(grid, summary), strict=True))
    for number, group in groupby(grid.cells, key=lambda cell: cell.setup):
        own = {cell: results[cell] for cell in group}
        best = max(own, key=lambda cell: (own[cell].trusted, own[cell].efficiency))
        longer = {cell: _lengthened(grid, cell, result) for cell, result in own.items()}
        # Step sizes are compared only once the best of them is measured as well as it can be.
        rungs = _more_rungs(grid, own, best) if number in grid.searched else []
        if rungs and longer[best] == best:
            cells += sorted([*own, *(best._replace(h=h, step=h) for h in map(step_at, rungs))])
        else:
            cells += longer.values()
    return cells if cells != grid.cells else _without_overshoots(grid, manifest)


def _results(grid: Grid, summary: xr.Dataset) -> list[CellResult]:
    per_call = summary["mean_ess_per_call"].fillna(summary["mean_ess_per_step"])
    columns = [per_call.fillna(0), summary["trusted"], summary["lacks_draws"]]
    columns += [summary["failed_seeds"] > 0, summary["failed_check"] != ""]
    columns += [(summary["gradient_calls"] / summary["draws_made"]).fillna(0).mean("seed")]
    dims = summary["trusted"].dims
    arrays = [column.transpose(*dims).values for column in xr.broadcast(*columns)]
    position = {dim: {value: at for at, value in enumerate(grid.axes[str(dim)])} for dim in dims}
    results = []
    for cell in grid.cells:
        place = grid.places[cell.setup] | {"h": cell.h}
        at = tuple(position[dim].get(place[str(dim)], 0) for dim in dims)  # no h serves every h
        results.append(CellResult(*(array[at] for array in arrays)))
    return results


def _lengthened(grid: Grid, cell: Cell, result: CellResult) -> Cell:
    """Doubled if it lacks draws. A length that we chose is also doubled for as long as is cheap."""
    more = int(result.lacks_draws)
    if cell.setup in grid.halved and not (result.failed or result.hopeless):
        more = max(more, cheap_doublings(grid.setup_of(cell), result.gradients_per_draw))
    longer = cell._replace(doublings=min(cell.doublings + more, grid.most_doublings(cell.setup)))
    try:
        check_length(grid.setup_of(longer))
    except InputError:
        return cell
    return longer


def _more_rungs(grid: Grid, own: dict[Cell, CellResult], best: Cell) -> list[int]:
    """The step sizes to try next. There are none once both neighbours of the best were tried."""
    found, setup = own[best], grid.setups[best.setup]
    tried, centre = {rung_of(cell.h or math.nan) for cell in own}, rung_of(best.h or math.nan)
    rungs = [centre - 1, centre + 1]
    if not (found.trusted or found.lacks_draws or found.hopeless or found.failed):
        rungs += [min(tried) - 2, min(tried) - 4]  # a bias or a divergence falls with h
    fresh = [rung for rung in dict.fromkeys(rungs) if rung not in tried and allows(setup, rung)]
    all_failed = all(result.failed for result in own.values())
    return [] if all_failed else fresh[: max(MOST_STEP_SIZES - len(own), 0)]


def _without_overshoots(grid: Grid, manifest: Manifest) -> list[Cell]:
    """Drop the searched cells that blew up above every step size that works.

    The search chose them, so they are not the user's failures. A run that was lost by accident,
    as with its worker, stays as a failure, since its step size may be the best.
    """
    failures = manifest["failures"]
    blown = {run for run, failure in failures.items() if not failure.get("accidental", True)}
    runs = {cell: {*own["runs"]} for cell, own in zip(grid.cells, manifest["cells"], strict=True)}
    highest = {cell.setup: cell for cell in grid.cells if runs[cell].isdisjoint(blown)}
    return [
        cell
        for cell in grid.cells
        if cell.setup not in grid.searched or cell <= highest.get(cell.setup, cell)
    ]
