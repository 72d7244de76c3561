"""The values in a table's columns."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from chainsweep.errors import InputError
from chainsweep.experiment.tables.columns import ROUNDS_IDS, as_one_array, has_long_ids, tidied
from chainsweep.experiment.tables.layout import (
    counts_rows,
    has_distinct_integers,
    total_error,
    whole_column,
)
from chainsweep.experiment.tables.sheet import UNSEEN, Sheet, Text
from chainsweep.experiment.tables.source import SEPARATORS, Source
from chainsweep.experiment.tables.spelling import (
    EMPTY,
    is_number,
    joined,
    matches,
    proven_marks,
    respelled,
    to_floats,
    to_numbers,
    typed,
)
from chainsweep.prose import counted
from chainsweep.settings import Floats, unknown
from chainsweep.usercode.diagnosis.doubts import Entries

_INDEX_NAME = re.compile(r"(.*[ _.])?(id|idx|index)|(?-i:X)|row|obs|no\.?|#|unnamed: [\d.]+", re.I)
_NOT_DATA = "; if it is not data, see `row_names`, `skip_rows`, `skip_footer` and `separator`"
_MARKS = {".": "point", ",": "comma"}


def listed(names: Sequence[str]) -> str:
    """Quote the names, or the first two and the last of many."""
    quoted = [f"{name[:30]!r}" for name in names]
    return ", ".join(quoted if len(quoted) < 5 else [*quoted[:2], "...", quoted[-1]])


@dataclass(frozen=True)
class DataTable:
    """A file's data. A column is read only when asked for. Its errors do not name the file."""

    source: Source
    body: Sheet
    names: tuple[str, ...] | None
    left_out: Sequence[str] = ()

    def numbers(self, columns: Sequence[object] | None = None) -> Floats:
        """Return the named columns, or all, as a matrix of finite numbers."""
        if columns is None:
            chosen = list(range(len(self.body.columns)))
            self.refuse_index(chosen)
        else:
            chosen = [self.position(name) for name in columns]
        values = np.column_stack([self.floats(j) for j in chosen])
        if not np.isfinite(values).all():
            i, k = np.argwhere(~np.isfinite(values))[0]
            is_at_edge = chosen[k] == 0 or i in (0, len(values) - 1)
            raise InputError(self.fault(i, chosen[k]) + _NOT_DATA * int(is_at_edge))
        self._refuse_sums(values)
        return values

    def column(self, j: int) -> np.ndarray:
        """Floats, integers, booleans or text, as pandas would have it, with NaN for a blank."""
        values = self._typed(j)
        self._refuse_sums(values[:, None])
        return values

    def array(self) -> np.ndarray:
        """All the columns side by side."""
        self.refuse_index(chosen := range(len(self.body.columns)))
        columns = [self._typed(j) for j in chosen]
        values = as_one_array(columns, self.floats, self.fault)
        self._refuse_sums(values)
        return values

    def _typed(self, j: int) -> np.ndarray:
        if (values := self.body.parsed(j)) is None:
            values = self._typed_text(j)
        written = (self.body.text[i, j] for i in range(len(values)))  # seldom needed, and slow
        if values.dtype.kind == "f" and has_long_ids(values, written):
            raise InputError(self.fault(int(np.isnan(values).argmax()), j) + ROUNDS_IDS)
        return values

    def _typed_text(self, j: int) -> np.ndarray:
        """A column of text, or its numbers if it holds those in some country's spelling."""
        text, codes = self.body.distinct_text(j)
        text = np.where(text == EMPTY, "", text)
        values = tidied(typed(plain := self._respelled(text)))
        if values.dtype.kind not in "OU" or plain == text.tolist():
            return values[codes]
        is_filled = values == values
        for mark in "" if self.source.decimal else ".,":  # numbers, if only the mark were known
            if not np.isnan(to_floats(respelled(joined(text[is_filled]), mark, True))).any():
                i = np.argmax(np.isnan(self.floats(j)) & is_filled[codes])
                raise InputError(self.fault(int(i), j))
        return tidied(np.where(is_filled, text, np.nan))[codes]

    def _refuse_sums(self, values: np.ndarray) -> None:
        may_have_sums = self.source.skip_footer is None and values.dtype.kind in "iuf"
        if may_have_sums and _ends_in_sums(values.astype(float)):
            raise total_error(self.body)

    def reading(self) -> str:
        """Say in one line how the file was understood."""
        body, height, width = self.body, len(self.body.rows), len(self.body.columns)
        parts = [f"{counted(height, 'row')} and {counted(width, 'column')}"]
        if body.title:
            parts[0] += f" of sheet {body.title!r}"
        parts.append(f"header {listed(self.names)}" if self.names else "no header")
        if body.separator != UNSEEN and body.lengths.max() > 1:
            words = (word for word, mark in SEPARATORS.items() if mark == body.separator)
            parts.append(f"separator {next(words, repr(body.separator))}")
        numbers = joined(filter(is_number, body.sample.text.ravel().tolist()))
        if marks := [
            word for mark, word in _MARKS.items() if mark in body.marks and mark in numbers
        ]:
            parts.append(f"decimal {' and '.join(marks)}")
        if self.left_out:
            parts.append(f"left out {' and '.join(self.left_out)}")
        return "; ".join(parts)

    def position(self, name: object) -> int:
        """Find the column whose name fits best. YAML may have read the name as a number."""
        if self.names is None:
            raise InputError(
                "its columns have no names; put a row of names above them in a .csv or "
                ".xlsx file, or add `header: true` if the first row holds them"
            )
        if type(name) in (int, float) and str(name) not in self.names:
            numbers = to_floats(respelled(joined(self.names), ".", False))
            found = np.flatnonzero(numbers == name).tolist()
        else:
            found = self._positions.get(str(name)) or matches(str(name), self.names)
        if not found:
            raise InputError(unknown("column", name, self.names))
        if len(found) > 1:
            places = " and ".join(f"{self.body.columns[j]}{self._called(j)}" for j in found)
            raise InputError(f"{name!r} fits columns {places}; rename one")
        return found[0]

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        """By exact name. Searching for each column of a wide table would take quadratic time."""
        found = defaultdict(list)
        for j, name in enumerate(self.names or ()):
            found[name].append(j)
        return found

    def refuse_index(self, chosen: Sequence[int]) -> None:
        """Refuse a column that only labels the rows, among those taken without being named."""
        height, width = len(self.body.rows), len(self.body.columns)
        if self.source.row_names is False or height < 3 or width < 2:
            return
        for j in chosen:
            name = self.names[j] if self.names else ""
            is_index = _INDEX_NAME.fullmatch(name) and has_distinct_integers(self.body, j)
            if j == 0 and self.source.row_names is None and not is_index:
                values = whole_column(self.body, j)
                # Without a name, five or more in any order are unlikely to be data.
                is_index = counts_rows(np.sort(values) if height >= 5 and not name else values)
            if is_index:
                fix = "add `row_names: true`" if j == 0 else "list the other columns"
                raise InputError(
                    f"column {self.body.columns[j]}{self._called(j)} seems to "
                    f"number the rows; {fix} to leave it out, or `row_names: false` if it is data"
                )

    def floats(self, j: int) -> Floats:
        """A column's numbers, with NaN for each other entry."""
        if (values := self.body.parsed(j)) is not None:
            return values.astype(float)
        text, codes = self.body.distinct_text(j)
        return to_numbers(self._respelled(text))[codes]

    def entries(self, columns: Sequence[int]) -> Entries:
        """Where each value of some columns, taken side by side, came from."""

        def fault(at: int) -> str:
            i, k = divmod(at, len(columns))
            return f"{self.source.file.name}: {self.fault(i, columns[k])}"

        return Entries(fault, lambda: np.column_stack([self.floats(j) for j in columns]).ravel())

    def _respelled(self, column: Text) -> list[str]:
        """By the decimal mark that is stated, or else that the column or the table proves."""
        text, marks = joined(column), self.body.marks
        if not self.source.decimal and (own := proven_marks(text)):
            marks = {max(own)}  # the point, if there are both; the commas are then refused
        return respelled(text, max(marks) if len(marks) == 1 else None, bool(self.source.decimal))

    def _called(self, j: int) -> str:
        return f" ({self.names[j]!r:.40})" if self.names else ""

    def fault(self, i: int, j: int) -> str:
        """Say where an entry is, and why it is no number."""
        entry, place = self.body.row(i)[j], self.body.place(i, j) + self._called(j)
        if entry in ("", EMPTY):
            return f"{place}: the entry is empty"
        if is_number(entry) and re.search(r"[.,]\d+$", entry) and not self.source.decimal:
            return f'{place}: {entry!r:.40} can be misread; add `decimal: ","` or `decimal: "."`'
        return f"{place}: {entry!r:.40} is not a finite number"


def _ends_in_sums(values: Floats) -> bool:
    """Tell whether the last row adds up the others, to the digits that a sheet may show."""
    above, last = values[:-1], values[-1]
    if np.count_nonzero(above, axis=0).max() < 3 or not last.any():
        return False
    tolerance = {1: 1e-5, 2: 1e-3}.get(len(last), 1e-2)  # few columns agree by chance more often
    with np.errstate(over="ignore", invalid="ignore"):
        return np.allclose(above.sum(axis=0), last, rtol=tolerance, atol=0)
