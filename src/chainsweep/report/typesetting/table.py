"""A table in its three forms: rows for the page, CSV and booktabs LaTeX."""

import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from chainsweep.report.formatting import shown, tidied
from chainsweep.report.typesetting.latex import latex
from chainsweep.store.files import whole_file
from chainsweep.store.results import TABLES
from chainsweep.store.spreadsheets import write_csv

NUMERIC = re.compile(r"[-−≥≤<>±–∞×\s]*(\d(?!\d* of ).*)?[†‡]?")
LONGEST_NUMBER = 30  # characters


@dataclass
class Table:
    """A table, none of whose rows is ever left out."""

    name: str  # its files' stem, so never a user's text
    caption: str
    data: pd.DataFrame  # for the CSV, at full precision
    display: pd.DataFrame | None = None  # for the page and LaTeX; by default `data`, rounded
    keys: int = 1  # how many leading columns identify a row; each part of a wide table repeats them
    is_grouped: bool = False  # whether a row whose first entry is empty continues the one above
    bold: frozenset[tuple[int, str]] = frozenset()  # of the display: a row's position, a column
    folder = TABLES

    def printed(self) -> pd.DataFrame:
        """The entries as text."""
        return (self.data if self.display is None else self.display).map(shown)

    def numeric(self, printed: pd.DataFrame) -> list[bool]:
        """Which of the printed columns are set flush right."""
        return [
            all(len(entry) < LONGEST_NUMBER and NUMERIC.fullmatch(entry) for entry in set(column))
            or (self.is_grouped and at >= self.keys)  # where a word stands for a missing number
            for at, column in enumerate(printed.to_numpy().T)
        ]

    def groups(self, printed: pd.DataFrame) -> list[slice]:
        """The runs of printed rows that belong together."""
        starts = [at for at, entry in enumerate(printed.iloc[:, 0]) if entry or not self.is_grouped]
        return list(map(slice, starts, [*starts[1:], None]))

    def save(self, folder: Path) -> None:
        """Write the table into a folder, as CSV and LaTeX."""
        write_csv(folder / f"{self.name}.csv", self.data)
        with whole_file(folder / f"{self.name}.tex") as file:
            file.write(self.latex().encode())

    def latex(self) -> str:
        printed = self.printed().map(tidied).rename(columns=tidied)
        bold = {(row, tidied(column)) for row, column in self.bold}
        return latex(printed, self.numeric(printed), self.keys, self.groups(printed), bold)

    def starred(self) -> pd.DataFrame:
        """The entries as text for a terminal, where a star stands for bold."""
        printed = self.printed()
        for row, column in self.bold:
            printed.loc[printed.index[row], column] = f"*{printed[column].iloc[row]}"
        return printed
