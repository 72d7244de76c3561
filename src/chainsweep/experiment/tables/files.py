"""Read the table or array that a setting names."""

from pathlib import Path
from tokenize import TokenError
from typing import NamedTuple

import numpy as np

from chainsweep.errors import InputError
from chainsweep.experiment.tables.cmdstan import without_warm_up
from chainsweep.experiment.tables.delimited import read_text
from chainsweep.experiment.tables.layout import find_data
from chainsweep.experiment.tables.memory import (
    NamedArrays,
    check_finite,
    entries_of_array,
    has_named_entries,
)
from chainsweep.experiment.tables.source import Source, locate, naming
from chainsweep.experiment.tables.table import DataTable
from chainsweep.experiment.tables.workbook import read_workbook
from chainsweep.settings import Floats, has_long_integers
from chainsweep.usercode.diagnosis.doubts import Entries


class FileContents(NamedTuple):
    """A file's numbers, its columns' names, and a line on how it was read."""

    values: Floats
    names: tuple[str, ...] | None
    reading: str


class Argument(NamedTuple):
    """A file as one array for a user's code."""

    values: np.ndarray
    entries: Entries
    reading: str


def read_table(value: object, folder: Path) -> DataTable:
    """Read a path or a `{file: ...}` mapping, relative to a folder, as a table.

    A DataFrame or a dict of columns may stand in its place.
    """
    if has_named_entries(value):
        return NamedArrays(value).table
    with naming(source := locate(value, folder)):
        return _table(source)


def read_array(value: object, folder: Path) -> FileContents:
    """Read all of a file, given as for `read_table`. A .npy keeps its shape; a table is 2-D."""
    with naming(source := locate(value, folder)):
        if source.suffix == ".npy":
            check_finite(array := _read_npy(source, "fiub").astype(float))
            return FileContents(array, None, f"an array of shape {array.shape}")
        table = _table(source)
        return FileContents(table.numbers(), table.names, table.reading())


def read_argument(value: object, folder: Path) -> Argument:
    """As `read_array`, but with blanks, booleans, text and long integers as they are.

    A table of a single row or column is a vector.
    """
    with naming(source := locate(value, folder)):
        if source.suffix == ".npy":
            array = _read_npy(source, "fiubc")
            if array.dtype != bool and not has_long_integers(array):
                array = array.astype(complex if array.dtype.kind == "c" else float)
            entries = entries_of_array(array, source.file.name)
            return Argument(array, entries, f"an array of shape {array.shape}")
        array = (table := _table(source)).array()
        entries = table.entries(range(array.shape[1]))
        return Argument(array.ravel() if 1 in array.shape else array, entries, table.reading())


def _table(source: Source) -> DataTable:
    if source.suffix == ".npy":
        raise InputError("its columns have no names; give a table with a header")
    if source.suffix in (".r", ".rdump"):
        raise InputError(
            "this is R's own format; write it as JSON, as by cmdstanr's write_stan_json"
        )
    sheet = read_workbook(source) if source.suffix == ".xlsx" else read_text(source)
    return DataTable(source, *without_warm_up(find_data(sheet, source)))


def _read_npy(source: Source, kinds: str) -> np.ndarray:
    if keys := sorted(source.model_fields_set - {"file"}):
        raise InputError(f"`{keys[0]}` does not apply to a .npy file")
    try:
        # A map never unpickles, and allocates nothing on the word of a damaged header.
        stored = np.lib.format.open_memmap(source.file, mode="r")
    except (ValueError, OverflowError, SyntaxError, TokenError) as error:
        raise InputError(f"not an array of numbers as np.save writes one: {error}") from None
    if stored.dtype.kind not in kinds or not stored.size:
        raise InputError(f"expected real numbers, got {stored.dtype} of shape {stored.shape}")
    return np.array(stored, dtype=stored.dtype.newbyteorder("="), order="C")
