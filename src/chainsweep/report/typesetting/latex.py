"""A table as LaTeX that needs only booktabs, and fits the page of `article` at 10, 11 or 12 pt.

To fit the width, text wraps and the type shrinks; if that is not enough, the columns are split into
panels that each repeat the keys. A long table is a run of tabulars, each shorter than a page.
"""

import functools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from chainsweep.report.formatting import split_columns
from chainsweep.report.typesetting.latex_text import CODE_POINT, escaped, width, wrapped

# The width of `article`'s text, in em of each size of type.
SIZES = {"normalsize": 32.4, "small": 35.2, "footnotesize": 38.4, "scriptsize": 41.8}
PAGE_LINES = {"normalsize": 34, "small": 36, "footnotesize": 41, "scriptsize": 51}
PANEL_SIZE = "footnotesize"
GAP, WIDEST_GAP = 0.8, 1.4  # between columns, in em
NARROWEST_LABEL, NARROWEST_PROSE, PROSE = 7.0, 11.0, 25.0  # text wider than PROSE is prose
BOLDER = 1.16  # how much wider bold type is
NARROWEST_NUMBER = 9.0  # only one with an interval is wider
SHORT_HEADINGS = {"dimension": "dim.", "acceptance": "accept."}
MINUS = re.compile(r"(?<![\w.])-(?=[\d∞])")


class Column(NamedTuple):
    heading: str
    entries: list[str]
    is_numeric: bool
    full: float  # the width of its widest entry
    least: float  # the width to which it may be narrowed
    bold: frozenset[int]  # positions of entries

    @property
    def natural(self) -> float:
        return max(self.full, self.least, min(width(self.heading), NARROWEST_PROSE))


def latex(
    table: pd.DataFrame,
    numeric: Sequence[bool],
    keys: int,
    groups: Sequence[slice],
    bold: Collection[tuple[int, str]] = (),
) -> str:
    """Typeset a table of text. Each of `groups` is a run of rows that should share a page."""
    names = list(map(str, table.columns))
    stressed = [frozenset(row for row, column in bold if column == name) for name in names]
    parts = list(zip(names, table.to_numpy().T.tolist(), numeric, stressed, strict=True))
    columns = [_column(*part) for part in parts]
    if _least(columns) > SIZES["small"]:
        columns = [_column(SHORT_HEADINGS.get(part[0], part[0]), *part[1:]) for part in parts]
    size = _size(columns)
    panels = [columns] if _least(columns) <= SIZES[size] else _panels(columns, keys)
    body = "\\par\\medskip\n".join(
        tabular for panel in panels for tabular in _tabulars(panel, size, groups)
    )
    spare = (
        (SIZES[size] - sum(column.natural for column in panel)) / max(len(panel) - 1, 1)
        for panel in panels
    )
    gap = max(min(*spare, WIDEST_GAP), GAP)
    setup = rf"{{\{size}\frenchspacing\setlength{{\tabcolsep}}{{{gap / 2:.3f}em}}%"
    definitions = [CODE_POINT + "%"] * (r"\U{" in body)
    return "\n".join([r"% Needs \usepackage{booktabs}.", setup, *definitions, body + "}", ""])


def _column(heading: str, entries: list[str], is_numeric: bool, bold: frozenset[int]) -> Column:
    heading, entries = " ".join(heading.split()), [" ".join(entry.split()) for entry in entries]
    if is_numeric:
        entries = [MINUS.sub("−", entry) for entry in entries]
    full = max([0.0, *map(width, set(entries)), *(BOLDER * width(entries[at]) for at in bold)])
    narrowest = NARROWEST_PROSE if full > PROSE else NARROWEST_LABEL
    least = min(full, NARROWEST_NUMBER if is_numeric else narrowest)
    words = {word for entry in {heading, *entries} for word in entry.split()}
    longest = min(max(map(width, words), default=0), NARROWEST_PROSE)
    in_four_lines = min(width(heading) / 4, NARROWEST_PROSE)
    return Column(heading, entries, is_numeric, full, max(least, longest, in_four_lines), bold)


def _least(columns: Sequence[Column]) -> float:
    return sum(column.least + GAP for column in columns) - GAP


def _size(columns: Sequence[Column]) -> str:
    """The largest type in which no entry wraps; else `PANEL_SIZE`, or less to avoid panels."""
    unwrapped = sum(max(column.full, column.least) + GAP for column in columns) - GAP
    for size, room in SIZES.items():
        if (unwrapped if room < SIZES[PANEL_SIZE] else _least(columns)) <= room:
            return size
    return PANEL_SIZE


def _panels(columns: list[Column], keys: int) -> list[list[Column]]:
    """Split a wide table. Keys that would leave no room for another column are not repeated."""
    room = SIZES[PANEL_SIZE]
    keys = min(keys, len(columns) - 1)
    while keys and any(_least([*columns[:keys], other]) > room for other in columns[keys:]):
        keys -= 1
    parts = split_columns([column.least + GAP for column in columns], keys, room + GAP)
    return [[columns[at] for at in part] for part in parts]


def _widths(columns: list[Column], room: float) -> list[float]:
    """Share out the spare room among entries that would wrap, and then among headings."""
    widths = np.array([column.least for column in columns])
    for wanted in [column.full for column in columns], [column.natural for column in columns]:
        needs = np.maximum(np.array(wanted) - widths, 0)
        spare = room - widths.sum() - GAP * (len(columns) - 1)
        widths = widths + needs * np.clip(spare / max(needs.sum(), 1e-9), 0, 1)
    return widths.tolist()


def _tabulars(columns: list[Column], size: str, groups: Sequence[slice]) -> Iterator[str]:
    widths = _widths(columns, SIZES[size])
    wraps = [column.full > given + 1e-6 for column, given in zip(columns, widths, strict=True)]
    kinds = [
        f"p{{{given + 0.02:.2f}em}}" if wrap else "r" if column.is_numeric else "l"
        for column, given, wrap in zip(columns, widths, wraps, strict=True)
    ]
    headings = [wrapped(c.heading, given + 1e-6) for c, given in zip(columns, widths, strict=True)]
    flush = [
        (r"\raggedleft " if column.is_numeric else r"\raggedright ") * wrap
        for column, wrap in zip(columns, wraps, strict=True)
    ]
    head = _row(map(_stacked, headings, columns), flush)
    top = [rf"\noindent\begin{{tabular}}{{@{{}}{''.join(kinds)}@{{}}}}", r"\toprule", head]
    most = max(PAGE_LINES[size] - max(map(len, headings)), 1)

    @functools.cache
    def lines_of(entry: str, at: int, is_bold: bool) -> list[str]:
        room = widths[at] / (BOLDER if is_bold else 1)
        lines = wrapped(entry, room) if wraps[at] else [escaped(entry)]
        return [rf"\textbf{{{line}}}" for line in lines] if is_bold else lines

    pages: list[list[str]] = [[]]
    used, rows = 0.0, list(zip(*(column.entries for column in columns), strict=True))
    for group in groups:
        entries = (
            [lines_of(entry, at, row in columns[at].bold) for at, entry in enumerate(rows[row])]
            for row in range(len(rows))[group]
        )
        pieces = [piece for row in entries for piece in _pieces(row, flush, most)]
        wanted = sum(height for _, height in pieces)  # a group starts a page rather than span two
        for at, (source, height) in enumerate(pieces):
            if pages[-1] and used + (height if at else wanted) > most:
                pages.append([])
                used = 0
            if pages[-1] and not at and (len(groups) < len(rows) or any(wraps)):
                pages[-1].append(r"\addlinespace[0.4em]")
                used += 0.4
            pages[-1].append(source)
            used += height
    for page in pages:
        yield "\n".join([*top, r"\midrule", *page, r"\bottomrule", r"\end{tabular}"])


def _pieces(row: list[list[str]], flush: list[str], most: int) -> Iterator[tuple[str, int]]:
    """A row's source and its height in lines. A row taller than a page goes on in another."""
    height = max(map(len, row))
    for start in range(0, height, most):
        texts = ("".join(lines[start : start + most]) for lines in row)
        yield _row(texts, flush), min(height - start, most)


def _row(texts: Iterable[str], flush: list[str]) -> str:
    """`flush` starts each entry of a column that wraps, and takes `\\\\` for its own."""
    entries = (start + text for start, text in zip(flush, texts, strict=True))
    return " & ".join(entries) + (r" \tabularnewline" if flush[-1] else r" \\")


def _stacked(lines: list[str], column: Column) -> str:
    """A heading, whose last line is level with those of the others."""
    if len(lines) == 1:
        return lines[0]
    side, text = "r" if column.is_numeric else "l", r"\\".join(line.strip() for line in lines)
    return rf"\begin{{tabular}}[b]{{@{{}}{side}@{{}}}}{text}\end{{tabular}}"
