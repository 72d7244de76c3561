"""The journal style: one font, fixed layouts, and one colour and marker for each sampler."""

import functools
import math
import re
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from fontTools import subset
from fontTools.ttLib import TTFont
from matplotlib import font_manager, rc_context, rcParamsDefault, ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.scale import LogScale
from matplotlib.transforms import blended_transform_factory

from chainsweep.report.formatting import clipped
from chainsweep.store.files import whole_file

Style = dict[str, Any]  # keyword arguments for Matplotlib
# Okabe and Ito's colours but their yellow, then five of Paul Tol's muted ones.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"),
    *("#882255", "#999933", "#332288", "#44AA99", "#888888"),
)
MARKERS = "os^DvPX<>p*hd"  # one more than the colours, so that pairs do not repeat with them
GREY = "#666666"
TICK_SIZE, LEGEND_SIZE = 7, 7.5
JOURNAL: dict[str, Any] = {
    "font.size": 8,
    "pdf.fonttype": 42,
    "axes.titlesize": 8,
    "axes.titley": 1.0,  # a fixed place spares a measurement of every tick label
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "xtick.labelsize": TICK_SIZE,
    "ytick.labelsize": TICK_SIZE,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
    "legend.frameon": False,
    "legend.fontsize": LEGEND_SIZE,
}

# Lengths in inches: a journal's full text width, and the room around each panel.
PAGE_WIDTH, WIDEST_PANEL, PANEL_HEIGHT = 7.0, 3.5, 1.6
LEFT, RIGHT, BELOW, ABOVE, LEGEND_ROW = 0.62, 0.12, 0.44, 0.26, 0.16
LINE, LEGEND_HANDLE, SIDE_LEGEND = 0.135, 0.4, 1.6
FEW_LABELS = 3
NARROW = 200  # values over this many times their range get ticks counted from an offset
SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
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


def journal_style() -> Any:
    """A context in which figures look the same whatever the user's matplotlibrc says."""
    defaults: Any = {key: value for key, value in rcParamsDefault.items() if key != "backend"}
    return rc_context(defaults | JOURNAL | {"font.family": font_families()})


def sampler_styles(labels: Iterable[Any]) -> dict[Any, Style]:
    """Keyword arguments of `plot` for each label, by its position."""
    return {
        label: {"color": COLOURS[at % len(COLOURS)], "marker": MARKERS[at % len(MARKERS)]}
        for at, label in enumerate(labels)
    }


def panels(
    count: int = 1,
    columns: int = 3,
    legend: Mapping[str, Style | Artist] | None = None,
    height: float = PANEL_HEIGHT,
    page: float | None = None,
) -> tuple[Figure, list[Axes]]:
    """A figure of equal panels in rows, under a legend that maps labels to styles or handles.

    `height` is a panel's and `page` the figure's width, both in inches. Margins are fixed, since
    Matplotlib's layout engines are slow; `make_room` then widens them for text of several lines.
    """
    columns, legend = min(columns, count), legend or {}
    page = page or min(PAGE_WIDTH, columns * WIDEST_PANEL)
    longest = page if len(legend) <= FEW_LABELS else min(page, WIDEST_PANEL)
    labels = [_wrapped(label, longest - LEGEND_HANDLE - 0.05) for label in legend]
    per_row, legend_height = _legend_shape(labels, page)
    across, down = page / columns, BELOW + height + ABOVE
    rows = math.ceil(count / columns)
    total = rows * down + legend_height
    figure = Figure((page, total))
    for row, column in (divmod(at, columns) for at in range(count)):
        corner = (column * across + LEFT) / page, ((rows - 1 - row) * down + BELOW) / total
        ax = figure.add_axes((*corner, (across - LEFT - RIGHT) / page, height / total))
        ax.xaxis.set_label_coords(0.5, -0.26 / height)
        beside = blended_transform_factory(figure.transFigure, ax.transAxes)
        ax.yaxis.set_label_coords(corner[0] - 0.45 / page, 0.5, beside)
        ax.locator_params(nbins=4)
    if handles := [Line2D([], [], **at) if isinstance(at, dict) else at for at in legend.values()]:
        figure.legend(
            handles, labels, loc="upper center", ncols=per_row, borderaxespad=0.1,
            columnspacing=1.2, handletextpad=0.5,
        )  # fmt: skip
    return figure, figure.axes


def _wrapped(label: str, inches: float) -> str:
    """Wrap a legend's label if it is too long. A short one is left alone, as it may be mathtext."""
    if width(label, LEGEND_SIZE) <= inches:
        return label
    return literal(label.replace(r"\$", "$"), inches, LEGEND_SIZE)


def _legend_shape(labels: list[str], page: float) -> tuple[int, float]:
    """The most columns that fit across the page, and the height that they then take."""
    entries = np.array([[width(label, LEGEND_SIZE), label.count("\n")] for label in labels])
    for count in range(min(len(labels), 12), 0, -1):
        columns = np.array_split(entries, count)  # as Matplotlib fills a legend's columns
        if count == 1 or sum(each[:, 0].max() + LEGEND_HANDLE for each in columns) <= page:
            return count, 0.05 + max(sum(LEGEND_ROW + LINE * each[:, 1]) for each in columns)
    return 1, 0


def add_legend(ax: Axes, may_grow: bool) -> None:
    """Give a lone panel a legend: inside it, or beside it if it is large and the figure may grow.

    Matplotlib's own choice of lines would skip a label that starts with an underscore.
    """
    lines = {str(line.get_label()): line for line in ax.lines}
    if not (shown := [label for label in lines if not re.fullmatch(r"(_child\d+)?", label)]):
        return
    widest = max(width(label, LEGEND_SIZE) for label in shown)
    longest, place = room(ax) - LEGEND_HANDLE, dict[str, Any]()
    if may_grow and (len(shown) > FEW_LABELS or widest > SIDE_LEGEND):
        longest, place = SIDE_LEGEND, {"loc": "upper left", "bbox_to_anchor": (1, 1)}
        figure: Any = ax.figure
        figure.set_figwidth(figure.get_figwidth() + min(widest, longest) + LEGEND_HANDLE)
    labels = [_wrapped(label, longest) for label in shown]
    ax.legend([lines[label] for label in shown], labels, frameon=False, **place)


def room(ax: Axes) -> float:
    """A panel's width in inches."""
    return ax.bbox.width / ax.figure.dpi


def make_room(figure: Figure) -> None:
    """Move the rows of `panels` apart, and lengthen the figure, for text of several lines."""
    old_height = figure.get_figheight()
    rows: dict[float, list[Axes]] = {}
    for ax in figure.axes:
        rows.setdefault(round(ax.get_position().y0, 6), []).append(ax)
    added, places = 0.0, {}
    for _, row in sorted(rows.items()):
        depths = {ax: _tick_depth(ax) for ax in row}
        added += max(depths[ax] + _more_lines(ax.get_xlabel()) for ax in row)
        for ax in row:
            left, bottom, across, up = ax.get_position().bounds
            places[ax] = left, bottom * old_height + added, across, up * old_height
            ax.xaxis.set_label_coords(0.5, -(0.26 + depths[ax]) / (up * old_height))
        added += max(_more_lines(ax.get_title() or ax.get_title("left")) for ax in row)
    figure.set_figheight(height := old_height + added)
    for ax, (left, bottom, across, up) in places.items():
        ax.set_position((left, bottom / height, across, up / height))


def _more_lines(text: str) -> float:
    return LINE * text.count("\n")


def _tick_depth(ax: Axes) -> float:
    """The inches by which the labels of the x axis's ticks reach below a single line."""
    if not isinstance(ax.xaxis.get_major_locator(), ticker.FixedLocator):
        return 0
    depths = (
        width(label.get_text(), TICK_SIZE) - 0.1
        if label.get_rotation()
        else _more_lines(label.get_text())
        for label in ax.get_xticklabels()
    )
    return max([0, *depths])


def widen(ax: Axes, left: float = 0, right: float = 0) -> None:
    """Move a panel's sides outwards by so many inches. Its y label stays where it is."""
    box, inch = ax.get_position(), ax.figure.dpi / ax.figure.bbox.width
    ax.set_position((box.x0 - left * inch, box.y0, box.width + (left + right) * inch, box.height))


def plain_log() -> LogScale:
    """A logarithmic scale for one axis, with a few plain ticks, which draw fast."""
    return _PlainLog(None)


def tick_label(value: float, position: Any = None, plain_below: float = 100_000) -> str:
    if value == 0 or 0.001 <= abs(value) < plain_below:
        return f"{value:g}"
    digits, exponent = f"{value:.5e}".split("e")
    factor = "" if float(digits) == 1 else f"{float(digits):g}·"
    return f"{factor}10{str(int(exponent)).translate(SUPERSCRIPTS)}"


def value_ticks(axis: Axis, name: str) -> str:
    """Label the ticks of what has been drawn, and return what to call the axis.

    Ticks that share their leading digits are shown as offsets from a number that joins the name.
    """
    low, high = axis.get_data_interval()
    if not 0 < NARROW * (high - low) < abs(low):
        axis.set_major_formatter(tick_label)
        return name
    places = -math.ceil(math.log10(high - low))
    base = round(float(low + high) / 2, places)
    axis.set_major_formatter(lambda value, _: tick_label(round(float(value) - base, places + 3)))
    shift = f"{abs(base):,}".removesuffix(".0").replace("e+", "e")
    return f"{name} {'−' if base > 0 else '+'} {shift}"


def short_number(value: float) -> str:
    """To two digits, for a small square."""
    value = float(f"{value:.2g}")
    return f"{value / 1000:g}k" if 1000 <= value < 1e6 else tick_label(value)


class _PlainLog(LogScale):
    def set_default_locators_and_formatters(self, axis: Axis) -> None:
        axis.set_major_locator(_FewLogTicks(most=5 if isinstance(axis, XAxis) else 6))
        axis.set_minor_locator(ticker.NullLocator())
        axis.set_major_formatter(partial(tick_label, plain_below=10_000))
        axis.set_minor_formatter(ticker.NullFormatter())


class _FewLogTicks(ticker.LogLocator):
    def __init__(self, most: int) -> None:
        super().__init__()
        self.most = most

    def nonsingular(self, low: float, high: float) -> tuple[float, float]:
        """Values that differ only by rounding get the room that equal ones do."""
        return super().nonsingular(low, low if math.isclose(low, high) else high)

    def tick_values(self, low: float, high: float) -> Any:
        low, high = sorted((low, high))
        powers = 10.0 ** np.arange(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        for factors in (1,), (1, 3), (1, 2, 5):
            ticks = np.outer(powers, factors).ravel()
            ticks = ticks[(low <= ticks) & (ticks <= high)]
            if len(ticks) >= 3:
                return ticks[:: math.ceil(len(ticks) / self.most)]
        ticks = np.asarray(ticker.MaxNLocator(4, steps=[1, 2, 5]).tick_values(low, high))
        return ticks[ticks > 0]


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


def literal(text: Any, inches: float = float("inf"), size: float = 8) -> str:
    """Users' text for a figure, wrapped to `inches` at `size` points.

    It is never read as mathtext, and a letter that the font lacks is shown as its escape code.
    """
    plain = "".join(
        letter if _advance(letter) is not None else ascii(letter)[1:-1] for letter in str(text)
    )
    lines = [""]
    for word in words(clipped(plain)):
        for piece in [word] if width(word.rstrip(), size) <= inches else word:
            if lines[-1] and width((lines[-1] + piece).rstrip(), size) > inches:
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
