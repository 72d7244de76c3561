"""A worksheet of an .xlsx file as a sheet of entries."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np

from chainsweep.errors import InputError
from chainsweep.experiment.tables.sheet import Sheet, StoredRows
from chainsweep.experiment.tables.source import MAX_BYTES, MAX_ENTRIES, Source, check_size
from chainsweep.experiment.tables.spelling import is_number, matches
from chainsweep.settings import unknown

MAX_VISITS = 10 * MAX_ENTRIES  # entries looked at, since formatting alone can fill a worksheet
LAST_ROW = 2**20  # of a worksheet, by the format


def read_workbook(source: Source) -> Sheet:
    """Read the worksheet that the source names, or the only one with numbers in it."""
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(source.file) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_BYTES:
                raise InputError(f"unpacks past the limit of {MAX_BYTES // 10**6} MB")
        # openpyxl warns of styles and extensions, which hold no numbers.
        with (
            warnings.catch_warnings(action="ignore"),
            closing(load_workbook(source.file, read_only=True, data_only=True)) as book,
        ):
            return _as_sheet(_choose(book.worksheets, source.sheet), source.skip_rows)
    except InputError:
        raise
    except Exception as error:  # a damaged workbook fails in any of several parsers
        raise InputError(f"not a readable .xlsx workbook: {error}") from None


def _filled_rows(worksheet: Any) -> Iterator[tuple[int, dict[int, Any]]]:
    """Yield the number of each row that holds something, with its values by column."""
    worksheet.reset_dimensions()  # the size that a file declares is often wrong
    visits = 0
    for number, row in enumerate(worksheet.values, 1):
        visits += len(row)
        if number > LAST_ROW or visits > MAX_VISITS:
            raise InputError(
                f"sheet {worksheet.title!r} is too large, if empty entries with a format count;"
                " copy the data to a new sheet"
            )
        if filled := {column: value for column, value in enumerate(row, 1) if value is not None}:
            yield number, filled


def _choose(worksheets: list[Any], wanted: str | int | None) -> Any:
    titles = [worksheet.title for worksheet in worksheets]
    if wanted is None:
        found = [at for at, worksheet in enumerate(worksheets) if _has_numbers(worksheet)]
        found = found or list(range(len(titles)))
    elif not (found := matches(str(wanted), titles)):
        raise InputError(unknown("sheet", wanted, titles))
    if len(found) > 1:
        listed = ", ".join(titles[at] for at in found)
        raise InputError(f"has the sheets {listed}; choose one with `sheet: NAME`")
    return worksheets[found[0]]


def _has_numbers(worksheet: Any) -> bool:
    rows = _filled_rows(worksheet)
    return any(is_number(_text(value)) for _, row in rows for value in row.values())


def _text(value: Any) -> str:
    whole = type(value) is float and value.is_integer() and abs(value) <= 2**53
    return str(int(value) if whole else value).strip()


def _as_sheet(worksheet: Any, skip_rows: int) -> Sheet:
    """Keep only the rows and columns in use, however far apart they lie."""
    rows, used = {}, set[int]()
    for number, row in _filled_rows(worksheet):
        if number > skip_rows:
            rows[number] = row
            used.update(row)
            check_size(len(rows), len(used))
    if not rows:
        raise InputError("holds no data")
    columns = sorted(used)
    values = np.array([[row.get(at, "") for at in columns] for row in rows.values()], object)
    stored = np.frompyfunc(lambda value: value if type(value) in (int, float) else np.nan, 1, 1)
    text, places = np.frompyfunc(_text, 1, 1)(values), (np.array([*rows]), np.array(columns))
    content, lengths = (
        StoredRows(text, stored(values).astype(float)),
        np.full(len(rows), columns[-1]),
    )
    sheet = Sheet(content, np.arange(len(columns)), *places, lengths, title=worksheet.title)
    return sheet.take_rows((text != "").any(axis=1))
