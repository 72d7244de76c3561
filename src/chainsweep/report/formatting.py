"""Numbers and lists as people read them."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

MISSING = "–"
LONGEST_LABEL = 240


def number(value: float, digits: int = 3) -> str:
    """Round to some significant digits, but keep every digit before the point."""
    if math.isnan(value):
        return MISSING
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if abs(value) < 1e9 and (value == round(value) or abs(value) >= 10 ** (digits - 1) - 0.05):
        return f"{round(value):,}"
    return re.sub(r"\.$|\.?(e)\+?(-?)0?", r"\1\2", f"{value:#,.{digits}g}")


def resolved(value: float, spread: float, is_rough: bool = False) -> str:
    """Round to a tenth of `spread`, but to at least three digits, or two if `is_rough`."""
    if not math.isfinite(value) or not 0 < spread < math.inf:
        return number(value) if spread or float(value).is_integer() else f"{value:.10g}"
    digits = min(max(_exponent(value or spread) - _exponent(spread) + 2, 3 - is_rough), 17)
    return number(float(f"{value:.{digits}g}") if is_rough else value, digits)


def _exponent(value: float) -> int:
    return math.floor(math.log10(abs(value)))


def shown(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Real):
        return number(float(value))
    return "" if value is None else str(value)


def clipped(text: str, most: int = LONGEST_LABEL) -> str:
    """Cut a text to `most` characters, with an ellipsis."""
    return text if len(text) <= most else f"{text[: most - 1]}…"


def tidied(label: str) -> str:
    """For print, `malt(friction=1)` in place of the label `malt(friction=1.0)`."""
    return re.sub(r"(=-?\d+)\.0(?=[,)])", r"\1", label)


def times(ratio: float) -> str:
    """A ratio of two noisy numbers, to two digits."""
    return f"{ratio:.1f}" if 1 <= ratio < 9.95 else number(float(f"{ratio:.2g}"), 2)


def listed(items: Iterable[Any], most: int = 6) -> str:
    words = list(map(str, items))
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def split_columns(widths: Sequence[float], keys: int, room: float) -> list[list[int]]:
    """The columns in each part of a table that is too wide. Every part repeats the first `keys`."""
    parts = [list(range(keys))]
    for at in range(keys, len(widths)):
        if parts[-1][keys:] and sum(widths[each] for each in [*parts[-1], at]) > room:
            parts.append(list(range(keys)))
        parts[-1].append(at)
    return parts


def written(value: Any) -> str:
    """A setting as its user gave it. Only a power of √2, as `h: search` takes, is rounded."""
    if not isinstance(value, float):
        return str(value)
    if is_odd_power_of_root_2(value) or (math.frexp(value)[0] == 0.5 and value < 0.005):
        return f"{float(f'{value:.3g}'):g}"
    return MISSING if math.isnan(value) else f"{value:.10g}"


def is_odd_power_of_root_2(h: float) -> bool:
    """Whether h is √2 times a power of 2, which no user types and every search tries."""
    return math.frexp(h)[0] == math.sqrt(2) / 2


def estimate(value: float, error: float = math.nan, at_least: bool = False) -> str:
    """`value ± error`, both rounded to the error's second significant digit."""
    prefix = "≥ " if at_least and not math.isnan(value) else ""
    if not (math.isfinite(value) and 0 < error < math.inf):
        return prefix + number(value)
    places = 1 - _exponent(float(f"{error:.2g}"))
    value, error = round(float(value), places), round(float(error), places)
    if abs(places) > 8 or abs(value) >= 1e15:
        digits = min(_exponent(value or error) + places + 1, 17)
        return f"{prefix}{number(value, digits)} ± {number(error, 2)}"
    places = max(places, 0)
    return f"{prefix}{value:z,.{places}f} ± {error:,.{places}f}"


def slope(row: Mapping[str, Any], prefix: str) -> str:
    """A fitted exponent, with its interval if it has one."""
    value, low, high = (row[f"{prefix}_exponent{end}"] for end in ("", "_low", "_high"))
    if math.isnan(value):
        return MISSING
    return f"{value:z.2f}" if math.isnan(low) else f"{value:z.2f} ({low:z.2f} to {high:z.2f})"
