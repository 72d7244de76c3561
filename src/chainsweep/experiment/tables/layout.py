"""Find the data among a sheet's titles, header, row names, blank rows and footer."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from chainsweep.errors import InputError
from chainsweep.experiment.tables.sheet import SAMPLED_ROWS, Sheet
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

_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|somme|mean|average)\W*", re.I)


class Found(NamedTuple):
    """The entries of the data alone, the columns' names if any, and words for what was left out."""

    body: Sheet
    names: tuple[str, ...] | None
    left_out: list[str]


def find_data(sheet: Sheet, source: Source) -> Found:
    """Find the data in a sheet by the source's keys, and refuse what they leave ambiguous."""
    sheet = sheet.take_rows(slice(-source.skip_footer if source.skip_footer else None))
    if not sheet.rows.size:
        raise InputError("holds no data")
    top, sheet = sheet.rows[0], _without_titles(sheet)
    left_out = []
    if source.skip_rows or sheet.rows[0] > top:
        left_out.append(f"all above row {sheet.rows[0]}")
    if source.skip_footer:
        left_out.append(f"all below row {sheet.rows[-1]}")
    sheet = sheet.take_columns(_filled_columns(sheet))
    names, body = _split_header(sheet, source)
    if not body.rows.size:
        raise InputError(f"holds no data below the header in row {sheet.rows[0]}")
    if source.skip_footer is None:
        _refuse_labelled_total(body)
    if len(sheet.columns) == 1 and not source.skip_blank_rows:
        _refuse_gaps(sheet)
    first = body.take_columns([0])
    if names and not names[-1] and sheet.lengths[0] < sheet.columns[-1]:
        # R's write.table leaves out the entry above the row names.
        is_labels = counts_rows(whole_column(first, 0)) or not _has_numbers(first)
        names = ["", *names[:-1]] if source.row_names or is_labels else names
    _refuse_ragged_rows(body, names)
    if _has_row_names(first, names, source):
        left_out.append(f"the row names in column {body.columns[0]}")
        body, names = body.take_columns(slice(1, None)), names and names[1:]
    if not body.columns.size:
        raise InputError("holds row names only; add `row_names: false` if they are the data")
    return Found(body, tuple(" ".join(name.split()) for name in names) if names else None, left_out)


def whole_numbers(entries: Sequence[str] | np.ndarray) -> list[int]:
    """Return the entries as integers if all are written as such, or else an empty list."""
    whole = all(entry.isdecimal() and len(entry) < 20 for entry in entries)
    return [int(entry) for entry in entries] if whole else []


def whole_column(sheet: Sheet, j: int) -> np.ndarray:
    """A column if it is all written as integers with no sign, or else an empty array."""
    if (values := sheet.parsed(j)) is not None:
        return values if values.dtype.kind in "iu" and values.min() >= 0 else np.empty(0)
    text, codes = sheet.distinct_text(j)
    return np.array(whole, np.uint64)[codes] if (whole := whole_numbers(text)) else np.empty(0)


def has_distinct_integers(sheet: Sheet, j: int) -> bool:
    values = np.sort(whole_column(sheet, j))
    return len(values) > 0 and bool(np.diff(values).all())


def counts_rows(values: Sequence[int] | np.ndarray) -> bool:
    """Tell whether integers read 0, 1, 2, ... or 1, 2, 3, ..."""
    return len(values) > 0 and values[0] <= 1 and bool((np.diff(values) == 1).all())


def _has_numbers(column: Sheet) -> bool:
    if (values := column.parsed(0)) is not None:
        return values.dtype.kind != "b" and bool(np.isfinite(values).any())
    return any(map(is_number, column.distinct_text(0)[0]))


def _filled_columns(sheet: Sheet) -> np.ndarray:
    """Which columns hold anything. For most, a sample of the rows shows it."""
    filled = (sheet.sample.text != "").any(axis=0)
    if len(sheet.rows) > SAMPLED_ROWS and not filled.all():
        filled[~filled] = sheet.take_columns(~filled).frame.notna().any()
    return filled


def _without_titles(sheet: Sheet) -> Sheet:
    """Drop the opening rows that cannot be a header or data."""
    lower_half = sheet.take_rows(slice(len(sheet.rows) // 2, None))
    table = np.flatnonzero((lower_half.sample.text != "").any(axis=0))
    for top, (row, below) in enumerate(pairwise(map(sheet.row, range(len(sheet.rows))))):
        filled = np.flatnonzero(row != "")
        above_names = all(is_name(entry) for entry in below if entry)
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
            return sheet.take_rows(slice(top, None))
    return sheet.take_rows(slice(-1, None))


def _split_header(sheet: Sheet, source: Source) -> tuple[list[str] | None, Sheet]:
    first, rest = list(sheet.row(0)), sheet.take_rows(slice(1, None))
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
    first, sample = sheet.row(0), sheet.take_rows(slice(1, 21)).text
    numeric = [j for j in range(len(first)) if not sample.size or any(map(is_number, sample[:, j]))]
    words = [j for j in numeric if not is_value(first[j])]
    names = [first[j] for j in numeric or range(len(first)) if is_name(first[j])]
    if len(numeric) == 1:  # `about 3.5` may be a bad entry, and nothing else speaks for a header
        names = [name for name in names if not any(map(is_number, name.split()))]
    if names and not any(map(is_value, first)):
        return True
    labels = map(whole_numbers, [first[1:], sample[:, 0]])
    if first[:2].tolist() == ["", "0"] and all(map(counts_rows, labels)):
        return True  # an unnamed DataFrame with its index
    choice = "add `header: true` if the row holds names, or `header: false` if data"
    if words:
        cause = (
            f"{first[words[0]]!r:.40} is not a number" if first[words[0]] else "the entry is empty"
        )
        raise InputError(
            f"{sheet.place(0, words[0])}: {cause}, but the row is not plainly a header; {choice}; "
            f"if it is a note above the table, add `skip_rows: {sheet.rows[0]}`"
        )
    top, below = first[numeric], sample[:, numeric]
    if below.size and (_look_like_labels(whole_numbers(top), below) or _stands_apart(top, below)):
        raise InputError(f"row {sheet.rows[0]} may be a header made of numbers; {choice}")
    return False


def _look_like_labels(values: list[int], below: np.ndarray) -> bool:
    """Spot pandas' 0, 1, 2, years, and rising integers above rows of fractions."""
    if not values or any(a >= b for a, b in pairwise(values)):
        return False
    unlike = not any(whole_numbers([entry.lstrip("-") for entry in row]) for row in below)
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
    for j, entry in enumerate(body.row(-1)):
        if _TOTAL.fullmatch(entry) and entry not in body.text[:-1, j]:
            raise total_error(body)


def total_error(body: Sheet) -> InputError:
    """Say that the last row may sum up the others."""
    return InputError(
        f"row {body.rows[-1]} looks like a row of totals; add `skip_footer: 1` to leave it out, "
        "or `skip_footer: 0` if it is data"
    )


def _refuse_gaps(sheet: Sheet) -> None:
    absent = np.setdiff1d(np.arange(sheet.rows[0], sheet.rows[-1]), sheet.rows, assume_unique=True)
    if gaps := set(absent.tolist()) - sheet.comments.keys():
        raise InputError(
            f"row {min(gaps)}, column {sheet.columns[0]}: the entry is empty; "
            "if no value is missing there, add `skip_blank_rows: true`"
        )


def _refuse_ragged_rows(body: Sheet, names: list[str] | None) -> None:
    """Refuse an entry too many or too few in any column, since it shifts its neighbours."""
    for j, name in enumerate(names or []):
        if j and not name:
            i = int(np.argmax(body.text[:, j] != ""))
            raise InputError(
                f"{body.place(i, j)}: {body.text[i, j]!r:.40} has no name above it; complete the "
                "header, or add `skip_rows` to pass a title, or `row_names: true` or `separator`"
            )
    short = np.flatnonzero(body.lengths < body.columns[-1])
    if short.size:
        i, full = short[0], np.argmax(body.lengths)
        raise InputError(
            f"row {body.rows[i]}, column {body.lengths[i] + 1}: the entry is missing, though "
            + (f"row {body.rows[full]}" if len(short) < len(body.rows) else "the header")
            + " has one; `skip_rows` and `skip_footer` leave out notes, and `separator` splits rows"
        )


def _has_row_names(first: Sheet, names: list[str] | None, source: Source) -> bool:
    if source.row_names is not None:
        return source.row_names
    if not names or names[0] not in ("", "Unnamed: 0", "...1"):
        return False
    if has_distinct_integers(first, 0) or not _has_numbers(first):
        return True
    raise InputError(
        f"column {first.columns[0]} has no name; add `row_names: true` to leave it out, "
        "or `row_names: false` if it is data"
    )
