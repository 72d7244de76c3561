"""The figures' font, and users' text fitted to the room that it has."""

import functools
import re
from pathlib import Path
from typing import Any

import matplotlib as mpl
from fontTools import subset
from fontTools.ttLib import TTFont
from matplotlib import font_manager

from chainsweep.report.formatting import clipped
from chainsweep.store.files import whole_file

FULL_FONT = Path(mpl.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
SMALL_FAMILY = "Chainsweep Sans"
COMMON_LETTERS = "".join(map(chr, range(32, 127))) + "−–·×±≤≥∞…⁻⁰¹²³⁴⁵⁶⁷⁸⁹"


@functools.cache
def font_families() -> list[str]:
    """A small subset of DejaVu Sans, with the whole font as its fallback.

    Every PDF embeds a subset of its font, and subsetting 6,000 glyphs takes as long as drawing a
    small figure. So the common letters are subset once, and kept in Matplotlib's cache.
    """
    path = Path(mpl.get_cachedir(), f"chainsweep-sans-{mpl.__version__}.ttf")
    if not path.exists():
        _write_small_font(path)
    font_manager.fontManager.addfont(path)
    return [SMALL_FAMILY, "DejaVu Sans"]


def _write_small_font(path: Path) -> None:
    options = subset.Options(legacy_kern=True, notdef_outline=True, name_IDs=["*"])
    options.drop_tables += ["FFTM", "GDEF", "GPOS", "GSUB", "MATH"]
    subsetter = subset.Subsetter(options)
    subsetter.populate(text=COMMON_LETTERS)
    with TTFont(FULL_FONT, recalcTimestamp=False) as font, whole_file(path) as file:
        subsetter.subset(font)
        for record in font["name"].names:
            if record.nameID in (1, 4, 16):  # the family's names
                record.string = SMALL_FAMILY
        font.save(file)


def literal(text: Any, room: float = float("inf"), size: float = 8) -> str:
    """Users' text for a figure, wrapped to `room` inches at `size` points.

    It is never read as mathtext, and a letter that the font lacks is shown as its escape code.
    """
    plain = "".join(
        letter if _advance(letter) is not None else ascii(letter)[1:-1] for letter in str(text)
    )
    lines = [""]
    for word in words(clipped(plain)):
        for piece in [word] if width(word.rstrip(), size) <= room else word:
            if lines[-1] and width((lines[-1] + piece).rstrip(), size) > room:
                lines.append("")
            lines[-1] += piece
    return "\n".join(map(str.rstrip, lines)).replace("$", r"\$")


def words(text: str) -> list[str]:
    """The pieces between which a line may break. `key = value` is one."""
    return re.split(r"(?<=[ _/])(?<!= )(?!= )|(?<=\w)(?=\()", text)


def width(text: str, size: float = 8) -> float:
    """The inches that the longest line takes, found without the cost of laying it out."""
    ems = max(sum(_advance(letter) or 0 for letter in line) for line in text.split("\n"))
    return ems * size / 72


@functools.cache
def _advance(letter: str) -> float | None:
    """A letter's width in units of the font's size; None if the font lacks it."""
    font = font_manager.get_font(FULL_FONT)
    if not font.get_char_index(ord(letter)):
        return None
    font.set_size(72, 72)
    return font.load_char(ord(letter)).linearHoriAdvance / 65536 / 72
