"""Numbers and lists as people read them."""

import math
from collections.abc import Iterable
from numbers import Real
from typing import Any

MISSING = "–"


def number(value: float, digits: int = 3) -> str:
    """So many significant digits, but a whole part is never rounded."""
    if math.isnan(value):
        return MISSING
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if abs(value) < 1e9 and (value == round(value) or abs(value) >= 10 ** (digits - 1) - 0.05):
        return f"{round(value):,}"
    return f"{value:#.{digits}g}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def shown(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return number(float(value)) if isinstance(value, Real) else "" if value is None else str(value)


def clipped(text: str, most: int) -> str:
    """Cut out the middle, since long labels often differ only at their ends."""
    tail = most // 3
    return text if len(text) <= most else f"{text[: most - tail - 1]}…{text[-tail:]}"


def counted(count: float, noun: str) -> str:
    return f"{int(count):,} {noun}{'s' * (count != 1)}"


def listed(items: Iterable[Any], most: int = 6) -> str:
    words = list(map(str, items))
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
