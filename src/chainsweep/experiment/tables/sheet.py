"""A text file or a worksheet as a rectangle of entries that remember their places."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from chainsweep.settings import Floats

Text = NDArray[np.object_]  # of stripped strings
SAMPLED_ROWS = 20


class TextColumn(NamedTuple):
    """Row i holds `text[codes[i]]`, so that an entry which repeats need be read only once."""

    text: Text
    stored: Floats  # for each text, the number if the file holds it as one, and otherwise NaN
    codes: NDArray[np.int_]


class Rows(Protocol):
    """What a sheet's entries come from."""

    @property
    def text(self) -> Text:
        """Every entry. This is slow for many rows of a text file, so `take` a few first."""

    def take(self, rows: Any) -> "Rows": ...

    def parsed(self, position: int) -> np.ndarray | None:
        """A column of a text file, if `pandas.read_csv` reads it as numbers or booleans."""

    def text_column(self, position: int) -> TextColumn: ...


class StoredRows(NamedTuple):
    """The rows of a worksheet or an array, which hold numbers as numbers."""

    text: Text
    stored: Floats  # NaN for text

    def take(self, rows: Any) -> "StoredRows":
        return StoredRows(self.text[rows], self.stored[rows])

    def parsed(self, position: int) -> None:
        return None

    def text_column(self, position: int) -> TextColumn:
        codes = np.arange(len(self.text))
        return TextColumn(self.text[:, position], self.stored[:, position], codes)


@dataclass(frozen=True)
class Sheet:
    """Some columns of some rows, none of which is blank."""

    content: Rows
    positions: NDArray[np.int_]  # of its columns in `content`
    rows: NDArray[np.int_]  # numbered as the user sees them, like `columns`
    columns: NDArray[np.int_]
    lengths: NDArray[np.int_]  # how many entries each row was written with
    separator: str = ""  # of a text file
    decimal: str = ""  # the mark with which a text file's columns are `parsed`
    title: str = ""  # of a worksheet
    comments: dict[int, list[str]] = field(default_factory=dict)  # by row, split as entries are

    @classmethod
    def of(cls, text: Text, stored: Floats) -> "Sheet":
        """Number an array's entries from the top left corner."""
        rows, positions = map(np.arange, text.shape)
        lengths = np.full(len(rows), len(positions))
        return cls(StoredRows(text, stored), positions, rows + 1, positions + 1, lengths)

    def take_rows(self, rows: Any) -> "Sheet":
        content = self.content.take(rows)
        return replace(self, content=content, rows=self.rows[rows], lengths=self.lengths[rows])

    def take_columns(self, columns: Any) -> "Sheet":
        return replace(self, positions=self.positions[columns], columns=self.columns[columns])

    @cached_property
    def text(self) -> Text:
        return self.content.text[:, self.positions]

    @cached_property
    def sample(self) -> "Sheet":
        return self.take_rows(spread_over(len(self.rows)))

    def row(self, i: int) -> Text:
        return self.take_rows([i]).text[0]

    def parsed(self, j: int) -> np.ndarray | None:
        return self.content.parsed(self.positions[j])

    def text_column(self, j: int) -> TextColumn:
        return self.content.text_column(self.positions[j])

    def filled_columns(self) -> NDArray[np.bool_]:
        """Which columns hold anything. For most, a sample of the rows shows it."""
        filled = (self.sample.text != "").any(axis=0)
        rest = self.take_rows(slice(1, None))  # without a header, its numbers are parsed quickly
        for j in np.flatnonzero(~filled) if len(self.rows) > SAMPLED_ROWS else ():
            values = rest.parsed(j)
            filled[j] = np.any(
                rest.text_column(j).text != "" if values is None else values == values
            )
        return filled

    def place(self, row: int, column: int) -> str:
        return f"row {self.rows[row]}, column {self.columns[column]}"


def spread_over(height: int) -> NDArray[np.int_]:
    """The positions of a few rows, from the first to the last."""
    return np.linspace(0, height - 1, min(height, SAMPLED_ROWS)).round().astype(int)
