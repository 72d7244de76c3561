"""What the text of an entry means: a number, a missing value or a name."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from chainsweep.settings import Floats

EMPTY = '""'  # an empty entry that was written out, and so is no blank row
NUMBER = re.compile(r"[-+−–]?[.,]?\d[\d.,'’\s]*(e[-+−]?\d+)?", re.I)
MISSING = re.compile(
    r"\W*(n[./]?a|nan|nat|null|none|nil|n\.d|missing|inf|infinity|true|false)\W*"
    r"|#(div/0!|value!|ref!|name\?|num!|nv|wert!|spill!|calc!|error!)|[-–—−?.*]+|#{2,}|" + EMPTY,
    re.I,
)
FLAGS = {"true": 1.0, "false": 0.0}
# Searches run over a whole column at once, its entries `joined` by NULs, which no entry holds.
_EITHER_WAY = r"[-+−–]?[1-9]\d{0,2}[.,]\d{3}"  # 1,234 and 1.234
_END = "\x1e"  # of an entry, which may hold a line break
_TO_ASCII = str.maketrans("−–－．０１２３４５６７８９", "---.0123456789")
_SPACES = r"\s'’"


def is_number(entry: str) -> bool:
    """Tell whether an entry is a number in some country's spelling."""
    return bool(NUMBER.fullmatch(entry))


def is_value(entry: str) -> bool:
    """Tell whether an entry is a number, or stands in for one as NA does."""
    return is_number(entry) or bool(MISSING.fullmatch(entry))


def is_name(entry: str) -> bool:
    """Tell a word from a value or a mistyped one, such as `<0.5`, `1.2x` or `O.5`."""
    return bool(re.match(r"[\W_]*(?![OolI][.,]\d)[^\W\d_]", entry)) and not is_value(entry)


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


def joined(entries: Iterable[str]) -> str:
    """Join entries with a NUL on either side of each."""
    return "\0" + "\0".join(entries) + "\0"


def proven_marks(text: str) -> set[str]:
    """Return the decimal marks that some of the joined entries cannot be read without."""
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
    """Joined entries as Python spells numbers, with a `?` in each that is not surely a number.

    `1,234` is a thousand and more only if the user stated the decimal mark.
    """
    other = {".": ",", ",": ".", None: ".,"}[decimal]
    text = text if text.isascii() else text.translate(_TO_ASCII)
    if not text.isascii() or any(mark in text for mark in other + " '"):
        doubt = "" if stated else rf"(?!{_EITHER_WAY}\0)"
        group = f"[{other if decimal else ''}{_SPACES}]"
        grouped = rf"\0{doubt}[-+]?[1-9]\d{{0,2}}({group}\d{{3}})+([{decimal or '.'}]\d+)?(?=\0)"
        text = re.sub(grouped, lambda entry: re.sub(group, "", entry[0]), text)
        for mark in other:
            text = text.replace(mark, "?")
    return text.replace(",", ".").split("\0")[1:-1]


def to_floats(entries: Collection[str]) -> Floats:
    """Parse respelled entries, with NaN for each that is not a number."""
    import pandas as pd

    return pd.to_numeric(np.array(entries, object), errors="coerce").astype(float)


def to_numbers(entries: Collection[str]) -> Floats:
    """As `to_floats`, but where no entry is a number, TRUE and FALSE are 1 and 0."""
    if np.isnan(numbers := to_floats(entries)).all():
        return np.array([FLAGS.get(entry.lower(), np.nan) for entry in entries])
    return numbers


def typed(entries: Iterable[str]) -> np.ndarray:
    """A column as `pandas.read_csv` reads it."""
    import pandas as pd

    text = io.BytesIO(_END.join(["name", *entries, ""]).encode(errors="replace"))
    options: dict[str, Any] = {"sep": "\x1f", "lineterminator": _END, "quoting": csv.QUOTE_NONE}
    return pd.read_csv(text, skip_blank_lines=False, low_memory=False, **options)["name"].to_numpy()
