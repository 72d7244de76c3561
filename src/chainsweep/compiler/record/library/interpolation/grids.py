"""Linear and nearest interpolation on a rectangular grid."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from chainsweep.compiler.record.arrays import asarray
from chainsweep.compiler.record.dispatch import dispatch
from chainsweep.compiler.record.library.indexing import gathered
from chainsweep.compiler.record.library.interpolation.pieces import along, piece_of


@dataclass(frozen=True)
class GridInterpolant:
    """Its fields are those of SciPy's `RegularGridInterpolator`."""

    grid: list[Any]
    values: Any
    method: str
    bounds_error: bool
    fill_value: Any

    def _coordinates(self, xi: Any) -> list[Any]:
        """From a tuple of them, or from an array that has them along its last axis."""
        if isinstance(xi, tuple) and len(xi) > 1:
            return list(map(asarray, dispatch(np.broadcast_arrays, *xi)))
        xi = asarray(xi[0] if isinstance(xi, tuple) else xi)
        xi = xi.reshape(-1, len(self.grid)) if xi.ndim < 2 else xi
        return [xi[..., at] for at in range(xi.shape[-1])]

    def _is_outside(self, coordinates: list[Any]) -> Any:
        pairs = zip(coordinates, self.grid, strict=True)
        return sum(1.0 * ((x < axis[0]) | (x > axis[-1])) for x, axis in pairs) > 0

    def refuses(self, xi: Any, *_: Any, **__: Any) -> Any:
        """Where SciPy raises."""
        return self.bounds_error and self._is_outside(self._coordinates(xi))

    def __call__(self, xi: Any, method: str | None = None) -> Any:
        if (method := method or self.method) not in ("linear", "nearest"):
            raise ValueError(f"it has the method {method}")
        coordinates, extra = self._coordinates(xi), self.values.ndim - len(self.grid)

        def between(*corner: Any) -> Any:
            """Interpolate along the axes for which a corner has no index yet."""
            if len(corner) == len(self.grid):
                return gathered(self.values, *corner)
            cell, share = cells[len(corner)]
            if method == "nearest":
                return between(*corner, cell + (share > 0.5))
            share = along(share, extra)
            return (1 - share) * between(*corner, cell) + share * between(*corner, cell + 1)

        cells = []
        for x, axis in zip(coordinates, self.grid, strict=True):
            cell = piece_of(axis, x)
            cells.append((cell, (x - gathered(axis, cell)) / gathered(axis[1:] - axis[:-1], cell)))
        if self.bounds_error or self.fill_value is None:
            return between()
        outside = along(self._is_outside(coordinates), extra)
        return dispatch(np.where, outside, self.fill_value, between())


def on_grid(
    points: Any,
    values: Any,
    method: str = "linear",
    bounds_error: bool = True,
    fill_value: Any = math.nan,
) -> GridInterpolant:
    grid, values = [asarray(asarray(axis).unwrapped()) for axis in points], asarray(values)
    for at, axis in enumerate(grid):
        if axis[0] > axis[-1]:
            grid[at], values = axis[::-1], dispatch(np.flip, values, at)
    return GridInterpolant(grid, values, method, bounds_error, fill_value)
