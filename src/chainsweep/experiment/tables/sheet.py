"""A table as lines of delimited text. The `csv` module splits them, and pandas reads the values."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chainsweep.errors import InputError
from chainsweep.experiment.tables.spelling import EMPTY, joined, proven_marks

Text = NDArray[np.object_]  # of strings
SAMPLED_ROWS = 20
UNSEEN = "\x1f"  # a separator that no table holds


@dataclass(frozen=True)
class Sheet:
    """Some columns of some rows, which are parsed only when they are needed."""

    lines: Text
    rows: NDArray[np.int_]  # numbered as the user sees them, like `columns`
    columns: NDArray[np.int_]
    lengths: NDArray[np.int_]  # how many entries each row was written with
    separator: str
    marks: set[str] = field(default_factory=set)  # the decimal mark, or both if it is in doubt
    title: str = ""  # of a worksheet
    comments: dict[int, list[str]] = field(default_factory=dict)  # by row, split as entries are

    @classmethod
    def of(cls, rows: Mapping[int, Sequence[Any]], decimal: str | None, title: str = "") -> "Sheet":
        """From each row's number and its entries, of which all rows have as many."""
        lines: list[str] = []
        form: Any = {"delimiter": UNSEEN, "lineterminator": "", "quoting": csv.QUOTE_ALL}
        csv.writer(SimpleNamespace(write=lines.append), **form).writerows(rows.values())
        lengths = np.array([len(row) for row in rows.values()])
        places = np.array([*rows]), np.arange(lengths[0]) + 1
        return cls(np.array(lines, object), *places, lengths, UNSEEN, title=title).marked(decimal)

    def marked(self, stated: str | None) -> "Sheet":
        """With the decimal mark that is stated, or else with those that its numbers prove."""
        marks = {stated} if stated else proven_marks(joined(self.sample.text.ravel()))
        marks = marks or proven_marks(joined(self.lines).replace(self.separator, "\0"))
        return replace(self, marks=marks or ({".", ","} if self.separator == ";" else {"."}))

    def take_rows(self, rows: Any) -> "Sheet":
        kept = {"lines": self.lines[rows], "rows": self.rows[rows], "lengths": self.lengths[rows]}
        return replace(self, **kept)

    def take_columns(self, columns: Any) -> "Sheet":
        return replace(self, columns=self.columns[columns])

    @property
    def sample(self) -> "Sheet":
        """A few rows, from the first to the last."""
        height = len(self.rows)
        return self.take_rows(np.linspace(0, height - 1, min(height, SAMPLED_ROWS), dtype=int))

    @cached_property
    def text(self) -> Text:
        """Every entry, stripped. This is slow for many rows, so take a few first."""
        text = np.full((len(self.lines), self._width), "", object)
        try:
            for row, entries in zip(text, split(self.lines, self.separator), strict=True):
                row[: len(entries)] = [entry.strip() for entry in entries]
        except csv.Error as error:
            raise InputError(f"not a table: {error}") from None
        return text[:, self.columns - 1]

    @property
    def _width(self) -> int:
        return self.lengths.max(initial=self.columns[-1])

    def row(self, i: int) -> Text:
        return self.take_rows([i]).text[0]

    @cached_property
    def frame(self) -> Any:
        """As `pandas.read_csv` reads it."""
        import pandas as pd

        header = self.separator.join(map(str, range(self._width)))
        return pd.read_csv(
            io.BytesIO("\n".join([header, *self.lines]).encode(errors="replace")),
            sep=r"\s+" if self.separator == " " else self.separator,
            # pandas cannot have one mark for both. Such numbers are quoted, and are left as text.
            decimal=max(self.marks - {self.separator}, default="\x1e"),
            usecols=self.columns - 1,
            na_values=[EMPTY],
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,  # or else each chunk of rows would get its own types
        )

    def parsed(self, j: int) -> np.ndarray | None:
        """A column of numbers or booleans. None for text, or if the decimal mark is in doubt."""
        column, kinds = self.frame.iloc[:, j], "biuf" if len(self.marks) == 1 else "biu"
        return column.to_numpy(copy=True) if column.dtype.kind in kinds else None

    def distinct_text(self, j: int) -> tuple[Text, NDArray[np.int_]]:
        """A column as `text[codes]`, so that an entry which repeats need be read only once."""
        if (column := self.frame.iloc[:, j]).dtype.kind in "biuf":
            return self.text[:, j], np.arange(len(column))
        codes, distinct = column.factorize()  # a blank has the code -1
        entries = [str(entry).strip() for entry in distinct.tolist()]
        return np.array(entries + [""] * int(codes.min() < 0), object), codes

    def place(self, row: int, column: int) -> str:
        return f"row {self.rows[row]}, column {self.columns[column]}"


def split(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)
