"""Find the data among a sheet's titles, header, row names, blank rows and footer."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from chainsweep.errors import InputError
from chainsweep.experiment.tables.sheet import Sheet
from chainsweep.experiment.tables.source import Source
from chainsweep.experiment.tables.spelling import (
    is_name,
    is_number,
    is_value,
    joined,
    proven_marks,
    respelled,
    to_floats,
)

ABOVE_HINT = "if it is a note above the table, add `skip_rows: {}`"
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|somme|mean|average)\W*", re.I)


class Found(NamedTuple):
    """The cells of the data alone, the columns' names if any, and words for what was left out."""

    body: Sheet
    names: tuple[str, ...] | None
    left_out: list[str]


def find_data(sheet: Sheet, source: Source) -> Found:
    """Find the data in a sheet by the source's keys, and refuse what they leave ambiguous."""
    sheet = sheet.take(np.flatnonzero((sheet.cells != "").any(axis=1)))
    sheet = sheet.take(slice(-source.skip_footer if source.skip_footer else None))
    if not sheet.rows.size:
        raise InputError("holds no data")
    top, sheet = sheet.rows[0], _without_titles(sheet)
    left_out = []
    if source.skip_rows or sheet.rows[0] > top:
        left_out.append(f"all above row {sheet.rows[0]}")
    if source.skip_footer:
        left_out.append(f"all below row {sheet.rows[-1]}")
    sheet = sheet.take(columns=(sheet.cells != "").any(axis=0))
    names, body = _split_header(sheet, source)
    if not body.rows.size:
        raise InputError(f"holds no data below the header in row {sheet.rows[0]}")
    if source.skip_footer is None:
        _refuse_labelled_total(body)
    if len(sheet.columns) == 1 and not source.skip_blank_rows:
        _refuse_gaps(sheet)
    if names and not names[-1] and sheet.lengths[0] < sheet.columns[-1]:
        # R's write.table leaves out the cell above the row names.
        first = body.cells[:, 0]
        if source.row_names or counts_rows(first) or not any(map(is_number, first)):
            names = ["", *names[:-1]]
    _refuse_ragged_rows(body, names)
    if _has_row_names(body, names, source):
        left_out.append(f"the row names in column {body.columns[0]}")
        body, names = body.take(columns=slice(1, None)), names and names[1:]
    if not body.columns.size:
        raise InputError("holds row names only; add `row_names: false` if they are the data")
    return Found(body, tuple(" ".join(name.split()) for name in names) if names else None, left_out)


def whole_numbers(cells: Sequence[str] | np.ndarray) -> list[int]:
    """Return the cells as integers if all are written as such, or else an empty list."""
    whole = all(cell.isdecimal() and len(cell) < 20 for cell in cells)
    return [int(cell) for cell in cells] if whole else []


def counts_rows(cells: Sequence[str] | np.ndarray) -> bool:
    """Tell whether cells read 0, 1, 2, ... or 1, 2, 3, ..."""
    values = whole_numbers(cells)
    return bool(values) and values[0] <= 1 and all(b == a + 1 for a, b in pairwise(values))


def counts_shuffled_rows(cells: np.ndarray) -> bool:
    """Tell whether cells count the rows in any order, and are too many to do so by chance."""
    return len(cells) >= 5 and counts_rows([str(value) for value in sorted(whole_numbers(cells))])


def _without_titles(sheet: Sheet) -> Sheet:
    """Drop the opening rows that cannot be a header or data."""
    table = np.flatnonzero((sheet.cells[len(sheet.rows) // 2 :] != "").any(axis=0))
    for top, (row, below) in enumerate(pairwise(sheet.cells)):
        filled = np.flatnonzero(row != "")
        above_names = all(is_name(cell) for cell in below if cell)
        above_header = above_names and (below != "").sum() > 1
        set_apart = sheet.rows[top + 1] > sheet.rows[top] + 1
        # Right above one or two columns, a lone word may be their header.
        wide = len(table) > (1 if set_apart else 2)
        above_data = wide and filled[0] <= table[0] and not is_name(below[filled[0]])
        if len(filled) == 1 and (above_header or above_data):
            title = is_name(row[filled[0]]) or (above_header and not is_value(row[filled[0]]))
        else:
            title = above_names and set_apart and is_name(row[filled[0]])
        if not title:
            return sheet.take(slice(top, None))
    return sheet.take(slice(-1, None))


def _split_header(sheet: Sheet, source: Source) -> tuple[list[str] | None, Sheet]:
    first, rest = list(sheet.cells[0]), sheet.take(slice(1, None))
    if source.header is False:
        return None, sheet
    comment = sheet.comments.get(sheet.rows[0] - 1, [])  # np.savetxt writes its header as one
    if len(comment) == len(first) and all(map(is_name, comment)) and all(map(is_value, first)):
        if source.header:
            raise InputError(
                f"row {sheet.rows[0] - 1} or the next may be the header; remove `header` for "
                f"the first, or add `skip_rows: {sheet.rows[0] - 1}` for the second"
            )
        return comment, sheet
    return (first, rest) if source.header or _opens_with_header(sheet) else (None, sheet)


def _opens_with_header(sheet: Sheet) -> bool:
    first, sample = sheet.cells[0], sheet.cells[1:21]
    numeric = [j for j in range(len(first)) if not sample.size or any(map(is_number, sample[:, j]))]
    words = [j for j in numeric if not is_value(first[j])]
    names = [first[j] for j in numeric or range(len(first)) if is_name(first[j])]
    if len(numeric) == 1:  # `about 3.5` may be a bad cell, and nothing else speaks for a header
        names = [name for name in names if not any(map(is_number, name.split()))]
    if names and not any(map(is_value, first)):
        return True
    if first[:2].tolist() == ["", "0"] and counts_rows(first[1:]) and counts_rows(sample[:, 0]):
        return True  # an unnamed DataFrame with its index
    choice = "add `header: true` if the row holds names, or `header: false` if data"
    if words:
        cause = (
            f"{first[words[0]]!r:.40} is not a number" if first[words[0]] else "the cell is empty"
        )
        raise InputError(
            f"{sheet.place(0, words[0])}: {cause}, but the row is not plainly a header; {choice}; "
            + ABOVE_HINT.format(sheet.rows[0])
        )
    top, below = first[numeric], sample[:, numeric]
    if below.size and (_look_like_labels(whole_numbers(top), below) or _stands_apart(top, below)):
        raise InputError(f"row {sheet.rows[0]} may be a header made of numbers; {choice}")
    return False


def _look_like_labels(values: list[int], below: np.ndarray) -> bool:
    """Spot pandas' 0, 1, 2, years, and rising integers above rows of fractions."""
    if not values or any(a >= b for a, b in pairwise(values)):
        return False
    unlike = not any(whole_numbers([cell.lstrip("-") for cell in row]) for row in below)
    if len(values) == 1:
        return values == [0] and unlike
    years = values[0] >= 1900 and values[-1] <= 2100
    return years or values[-1] == len(values) - 1 or (unlike and len(below) > 2)


def _stands_apart(top: np.ndarray, below: np.ndarray) -> bool:
    """Spot distinct numbers, such as wavelengths or codes, unlike those in every column below."""
    if len(below) < 5 or len(top) < 2 or len(set(top)) < len(top):
        return False
    text = joined([*top, *below.ravel()])
    values = to_floats(respelled(text, max(proven_marks(text), default="."), False))
    values = values.reshape(-1, len(top))
    first, rest = values[0], values[1:]
    with np.errstate(all="ignore"):
        far = abs(first - np.median(rest, axis=0)) > 10 * np.ptp(rest, axis=0)
        only_whole = len(top) > 2 and bool(whole_numbers(top)) and (rest % 1 > 0).all()
    return bool(far.all() or only_whole)


def _refuse_labelled_total(body: Sheet) -> None:
    for j, cell in enumerate(body.cells[-1]):
        if _TOTAL.fullmatch(cell) and cell not in body.cells[:-1, j]:
            raise total_error(body)


def total_error(body: Sheet) -> InputError:
    """Say that the last row may sum up the others."""
    return InputError(
        f"row {body.rows[-1]} looks like a row of totals; add `skip_footer: 1` to leave it out, "
        "or `skip_footer: 0` if it is data"
    )


def _refuse_gaps(sheet: Sheet) -> None:
    gaps = set(range(sheet.rows[0], sheet.rows[-1])) - {*sheet.rows.tolist(), *sheet.comments}
    if gaps:
        raise InputError(
            f"row {min(gaps)}, column {sheet.columns[0]}: the cell is empty; "
            "if no value is missing there, add `skip_blank_rows: true`"
        )


def _refuse_ragged_rows(body: Sheet, names: list[str] | None) -> None:
    """Refuse a cell too many or too few in any column, since it shifts its neighbours."""
    for j, name in enumerate(names or []):
        if j and not name:
            i = int(np.argmax(body.cells[:, j] != ""))
            raise InputError(
                f"{body.place(i, j)}: {body.cells[i, j]!r:.40} has no name above it; complete the "
                "header, or add `skip_rows` to pass a title, or `row_names: true` or `separator`"
            )
    short = np.flatnonzero(body.lengths < body.columns[-1])
    if short.size:
        i, full = short[0], np.argmax(body.lengths)
        raise InputError(
            f"row {body.rows[i]}, column {body.lengths[i] + 1}: the cell is missing, though "
            + (f"row {body.rows[full]}" if len(short) < len(body.rows) else "the header")
            + " has one; `skip_rows` and `skip_footer` leave out notes, `separator` parts the cells"
        )


def _has_row_names(body: Sheet, names: list[str] | None, source: Source) -> bool:
    if source.row_names is not None:
        return source.row_names
    if not names or names[0] not in ("", "Unnamed: 0", "...1"):
        return False
    first = body.cells[:, 0]
    if len(set(whole_numbers(first))) == len(first) or not any(map(is_number, first)):
        return True
    raise InputError(
        f"column {body.columns[0]} has no name; add `row_names: true` to leave it out, "
        "or `row_names: false` if it is data"
    )
