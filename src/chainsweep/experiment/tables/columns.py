"""The types in which columns reach a user's code, whether from a file or from memory."""

from collections.abc import Callable, Iterable, Sequence
from datetime import date
from numbers import Integral, Number

import numpy as np

from chainsweep.errors import InputError
from chainsweep.settings import Floats, has_long_integers

ROUNDS_IDS = ", so the column would be floats, which round its long integers. Fill it in"


def tidied(values: np.ndarray) -> np.ndarray:
    """An array of objects in NumPy's own type, if one holds it. A blank is always NaN.

    Only text, booleans and dates with blanks stay objects, and so do integers past 64 bits.
    """
    if not values.dtype.hasobject:
        return values
    import pandas as pd

    is_blank = pd.isna(values)
    present, values = values[~is_blank].tolist(), np.where(is_blank, np.nan, values)
    kinds = set(map(type, present))
    if all(issubclass(kind, Number) and kind is not bool for kind in kinds):
        if not kinds or not all(issubclass(kind, Integral) for kind in kinds):
            return values.astype(float)
        if max(map(abs, present)) < 2**63:
            return values.astype(float if is_blank.any() else np.int64)
    elif not kinds <= {bool, np.bool_} and not any(issubclass(kind, str) for kind in kinds):
        if not all(issubclass(kind, date) for kind in kinds):
            raise InputError(f"expected numbers or text, got {present[0]!r:.40}")
    elif not is_blank.any():
        return values.astype(bool if kinds <= {bool, np.bool_} else str)
    return values


def has_long_ids(floats: Floats, written: Iterable[object]) -> bool:
    """Whether a column of integers became floats for its blanks, and so may be rounded."""
    if not (np.isnan(floats).any() and (abs(floats) >= 2**53).any()):
        return False
    present = (str(entry) for entry, value in zip(written, floats, strict=True) if value == value)
    return all(entry.lstrip("+-").isdecimal() for entry in present)


def as_one_array(
    columns: Sequence[np.ndarray], floats: Callable[[int], Floats], fault: Callable[[int, int], str]
) -> np.ndarray:
    """Columns side by side: floats, unless all are booleans or text, or floats would round them.

    `floats` gives a column's numbers, and `fault` says why a row of a column holds none.
    """
    kinds = {column.dtype.kind for column in columns}
    is_long = list(map(has_long_integers, columns))
    # A single column may mix words and numbers. Calling the model shows whether that is a fault.
    is_text = kinds <= {"O", "U"} and (
        len(columns) == 1 or all(np.isnan(floats(j)).all() for j in range(len(columns)))
    )
    if is_text or kinds == {"b"} or (kinds in ({"i"}, {"u"}) and any(is_long)):
        return np.column_stack(columns)
    numbers = []
    for j, column in enumerate(columns):
        if is_long[j]:
            raise InputError(
                f"one array of floats would round the long integers of column {j + 1}; give the"
                " table as `data`, and take its columns by name"
            )
        numbers.append(column.astype(float) if column.dtype.kind in "biuf" else floats(j))
        if (is_word := np.isnan(numbers[j]) & (column == column)).any():
            raise InputError(fault(int(is_word.argmax()), j))
    return np.column_stack(numbers)
