"""Estimate a sweep's CPU time from the measured time of a step."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from chainsweep.experiment.grid import Grid


def sweep_seconds(grid: Grid, costs: Mapping[str, Mapping[int, float]]) -> float:
    """`costs[sampler][dimension]` is the seconds per step, interpolated as a power of d."""
    runs, total = Counter(cell.setup for cell in grid.cells), 0.0
    for number, (setup, place) in enumerate(zip(grid.setups, grid.places, strict=True)):
        dimensions, seconds = np.log(sorted(costs[place["sampler"]].items())).T
        step = np.exp(np.interp(np.log(place["dimension"]), dimensions, seconds))
        total += step * (setup.burn_in + setup.likely_draws) * runs[number]
    return total * len(grid.axes["seed"])


def readable_time(seconds: float) -> str:
    units = {"days": 86400, "hours": 3600, "min": 60, "s": 1, "ms": 1e-3, "µs": 1e-6}
    name, size = next((unit for unit in units.items() if seconds >= unit[1]), ("ns", 1e-9))
    return f"{float(f'{seconds / size:.2g}'):,g} {name}"
