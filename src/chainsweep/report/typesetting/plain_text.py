"""Paragraphs and tables as lines for a terminal, in which some characters take two columns."""

import pandas as pd
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.table import Table as RichTable
from rich.text import Text

from chainsweep.report.formatting import split_columns

WIDTH = 100
WIDEST_COLUMN, NARROWEST_KEY = 34, 14  # longer text wraps


def wrapped(text: str) -> list[str]:
    return _lines(Text(text), WIDTH) if text else []


def aligned(table: pd.DataFrame, keys: int = 1) -> list[str]:
    """A table whose first `keys` columns are flush left. If too wide, its first column wraps."""
    widths, spare = _widths(table), spare_width(table)
    widths[0] = min(widths[0], max(widths[0] + spare, NARROWEST_KEY))
    gap = 2 if spare >= len(widths) - 1 else 1
    grid = RichTable(box=None, show_header=False, padding=(0, gap, 0, 0))
    for at, width in enumerate(widths):
        grid.add_column(width=width, justify="left" if at < keys else "right", overflow="fold")
    for row in [table.columns, *table.to_numpy()]:
        grid.add_row(*map(Text, row))
    return _lines(grid, sum(widths) + gap * len(widths))  # with less, rich would crop numbers


def in_parts(table: pd.DataFrame, keys: int) -> list[str]:
    """A table in as many parts as the width needs. Each repeats the first `keys` columns."""
    parts = split_columns([width + 2 for width in _widths(table)], keys, WIDTH + 2)
    lines = []
    for part in (table.iloc[:, columns] for columns in parts):
        is_needed = (part.iloc[:, 0] != "") | (part.iloc[:, keys:] != "").any(axis=1)
        lines += [*aligned(part[is_needed], keys), ""]
    return lines


def spare_width(table: pd.DataFrame) -> int:
    """How much of the width a table leaves, with one space between columns. It may be negative."""
    return WIDTH + 1 - sum(width + 1 for width in _widths(table))


def _widths(table: pd.DataFrame) -> list[int]:
    """Long text wraps, but an interval stays on one line."""
    widths = ((name, max(map(cell_len, [name, *entries]))) for name, entries in table.items())
    return [full if name == "90% interval" else min(full, WIDEST_COLUMN) for name, full in widths]


def _lines(content: RenderableType, width: int) -> list[str]:
    lines = Console(width=width, height=1).render_lines(content)
    return ["".join(segment.text for segment in line).rstrip() for line in lines]
