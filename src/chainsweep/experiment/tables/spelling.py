"""What the text of a cell means: a number, a missing value or a name."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from chainsweep.settings import Floats

EMPTY = '""'  # an empty cell that was written out, and so is no blank row
NUMBER = re.compile(r"[-+−–]?[.,]?\d[\d.,'’\s]*(e[-+−]?\d+)?", re.I)
MISSING = re.compile(
    r"\W*(n[./]?a|nan|nat|null|none|nil|n\.d|missing|inf|infinity|true|false)\W*"
    r"|#(div/0!|value!|ref!|name\?|num!|nv|wert!|spill!|calc!|error!)|[-–—−?.*]+|#{2,}|" + EMPTY,
    re.I,
)
FLAGS = {"true": 1.0, "false": 0.0}
# Searches run over a whole column at once, its cells set between NULs, which no cell holds.
_EITHER_WAY = r"[-+−–]?[1-9]\d{0,2}[.,]\d{3}"  # 1,234 and 1.234
_END = "\x1e"  # of a cell, which may hold a line break
_TO_ASCII = str.maketrans("−–－．０１２３４５６７８９", "---.0123456789")
_SPACES = r"\s'’"


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number in some country's spelling."""
    return bool(NUMBER.fullmatch(cell))


def is_value(cell: str) -> bool:
    """Tell whether a cell is a number, or stands in for one as NA does."""
    return is_number(cell) or bool(MISSING.fullmatch(cell))


def is_name(cell: str) -> bool:
    """Tell a word from a value or a mistyped one, such as `<0.5`, `1.2x` or `O.5`."""
    return bool(re.match(r"[\W_]*(?![OolI][.,]\d)[^\W\d_]", cell)) and not is_value(cell)


def matches(wanted: str, names: Sequence[str]) -> list[int]:
    """Return the positions of the names that fit the wanted one best.

    The same spelling fits best, then one that differs in padding, and last one that differs in
    case, in underscores for spaces, or in how Unicode composes its letters.
    """
    for spelled in str, str.split, _loosely:
        if found := [at for at, name in enumerate(names) if spelled(name) == spelled(wanted)]:
            break
    return found


def _loosely(name: str) -> list[str]:
    return unicodedata.normalize("NFC", name).casefold().replace("_", " ").split()


def joined(cells: Iterable[str]) -> str:
    """Set cells between NULs."""
    return "\0" + "\0".join(cells) + "\0"


def proven_marks(text: str) -> set[str]:
    """Return the decimal marks that some of the joined cells cannot be read without."""
    return {
        mark
        for mark, other in (".,", ",.")
        if mark in text
        and re.search(
            rf"\0(?!{_EITHER_WAY}\0)[-+−–]?[\d{other}{_SPACES}]*+[{mark}]\d+([eE][-+−]?\d+)?\0",
            text,
        )
    }


def respelled(text: str, decimal: str | None, stated: bool) -> list[str]:
    """Joined cells as Python spells numbers, with a `?` in each that is not surely a number.

    `1,234` is a thousand and more only if the user stated the decimal mark.
    """
    other = {".": ",", ",": ".", None: ".,"}[decimal]
    text = text.replace("_", "?")  # float() reads 1_0
    text = text if text.isascii() else text.translate(_TO_ASCII)
    if not text.isascii() or any(mark in text for mark in other + " '"):
        doubt = "" if stated else rf"(?!{_EITHER_WAY}\0)"
        group = f"[{other if decimal else ''}{_SPACES}]"
        grouped = rf"\0{doubt}[-+]?[1-9]\d{{0,2}}({group}\d{{3}})+([{decimal or '.'}]\d+)?(?=\0)"
        text = re.sub(grouped, lambda cell: re.sub(group, "", cell[0]), text)
        for mark in other:
            text = text.replace(mark, "?")
    return text.replace(",", ".").split("\0")[1:-1]


def to_floats(cells: Collection[str]) -> Floats:
    """Round respelled cells correctly, with NaN for each that is not a number."""
    with suppress(ValueError):
        return np.fromiter(map(float, cells), float)
    return np.fromiter(map(_float_or_nan, cells), float)


def to_numbers(cells: Collection[str]) -> Floats:
    """As `to_floats`, but where no cell is a number, TRUE and FALSE are 1 and 0."""
    if np.isnan(numbers := to_floats(cells)).all():
        return np.array([FLAGS.get(cell.lower(), np.nan) for cell in cells])
    return numbers


def typed(cells: Iterable[str]) -> np.ndarray:
    """A column as `pandas.read_csv` reads it."""
    import pandas as pd

    text = io.BytesIO(_END.join(["name", *cells, ""]).encode(errors="replace"))
    options: dict[str, Any] = {"sep": "\x1f", "lineterminator": _END, "quoting": csv.QUOTE_NONE}
    return pd.read_csv(text, skip_blank_lines=False, low_memory=False, **options)["name"].to_numpy()


def _float_or_nan(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return np.nan
