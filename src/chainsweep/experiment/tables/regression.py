"""A table as a linear regression with an intercept."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from chainsweep.errors import InputError
from chainsweep.experiment.tables.files import read_table
from chainsweep.experiment.tables.source import naming
from chainsweep.experiment.tables.table import DataTable
from chainsweep.prose import counted
from chainsweep.settings import Floats

MIN_ROWS = 3  # centring two rows makes every column a multiple of every other


class Regression(NamedTuple):
    """Centred data. A coefficient of `A`, divided by its scale, is in the table's units."""

    A: Floats
    y: Floats
    names: tuple[str, ...]
    scales: Floats
    reading: str


def regression(
    value: object,
    folder: Path,
    response: object,
    predictors: Sequence[object] | None,
    standardize: bool,
) -> Regression:
    """Read a table, and centre the columns of these names. Predictors of None are all the others.

    With `standardize`, each predictor is also divided by its standard deviation.
    """
    table = read_table(value, folder)
    with naming(table.source), np.errstate(all="ignore"):
        values = table.numbers(names := _choose(table, response, predictors))
        if len(values) < MIN_ROWS:
            raise InputError(f"a regression needs at least {MIN_ROWS} rows, got {len(values)}")
        centred = values - values.mean(axis=0)
        deviations = centred.std(axis=0, ddof=1)
        for name, column, deviation in zip(names, values.T, deviations, strict=True):
            if np.ptp(column) <= 4 * np.spacing(abs(column[0])):  # 0.3 and 0.1 + 0.2 are one value
                raise InputError(f"column {name!r} is constant, and centring would leave zeros")
            if not 0 < deviation < np.inf:
                raise InputError(f"column {name!r} is too large or too small to square; rescale it")
    scales = deviations[1:] if standardize else np.ones(len(names) - 1)
    reading = f"{table.reading()}; response {names[0]!r} on {counted(len(scales), 'predictor')}"
    return Regression(centred[:, 1:] / scales, centred[:, 0].copy(), names[1:], scales, reading)


def _choose(
    table: DataTable, response: object, predictors: Sequence[object] | None
) -> tuple[str, ...]:
    """Return the names of the response and then the predictors, as the table spells them."""
    first, names = table.position(response), table.names or ()
    if predictors is None:
        others = [j for j in range(len(names)) if j != first]
        table.refuse_index(others)
    else:
        others = [table.position(name) for name in predictors]
    if not others:
        raise InputError(f"there is no predictor beside the response {names[first]!r}")
    if len(set(chosen := [first, *others])) < len(chosen):
        twice = names[max(chosen, key=chosen.count)]
        raise InputError(f"{twice!r} is listed twice among the response and the predictors")
    return tuple(names[j] for j in chosen)
