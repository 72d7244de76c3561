"""A worksheet of an .xlsx file as a sheet of entries."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from chainsweep.errors import InputError
from chainsweep.experiment.tables.sheet import Sheet
from chainsweep.experiment.tables.source import MAX_BYTES, MAX_ENTRIES, Source, check_size
from chainsweep.experiment.tables.spelling import is_number, joined, matches, proven_marks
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
            return _as_sheet(_choose(book.worksheets, source.sheet), source)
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
        if filled := {j: at for j, at in enumerate(row, 1) if at is not None and str(at).strip()}:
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


def _text(value: Any, decimal: str = ".") -> str:
    if type(value) is not float:
        return str(value).strip()
    is_whole = value.is_integer() and abs(value) <= 2**53
    return str(int(value) if is_whole else value).replace(".", decimal)


def _as_sheet(worksheet: Any, source: Source) -> Sheet:
    """Numbers are written with the decimal mark of any that the sheet holds as text."""
    rows = {number: row for number, row in _filled_rows(worksheet) if number > source.skip_rows}
    if not rows:
        raise InputError("holds no data")
    check_size(len(rows), width := max(map(max, rows.values())))
    texts = (value.strip() for row in rows.values() for value in row.values() if type(value) is str)
    mark: str = source.decimal or max(proven_marks(joined(texts)) or {"."})
    entries = {
        n: [_text(row.get(j, ""), mark) for j in range(1, width + 1)] for n, row in rows.items()
    }
    return Sheet.of(entries, source.decimal, worksheet.title)
