"""Which of a target's functions cannot be traced. One answer serves a whole sweep of its keys."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from chainsweep.usercode.loading.code import UserCode


class Shortfall(NamedTuple):
    """Why a function was not traced, and whether it is left to plain Python."""

    untraced: str
    uncompiled: bool


def shortfalls_in_family(
    user: UserCode, dimension: int, own: Callable[[], dict[str, Shortfall]], is_translated: bool
) -> dict[str, Shortfall]:
    """A target's own, or those of one that differs only in its numbers, which spares a trace.

    A whole number may count a loop's turns, so it can excuse only a success.

    Parameters
    ----------
    user, dimension
        The target.
    own
        Gives its own shortfalls, translating it if need be.
    is_translated
        Whether that would cost nothing.
    """
    keys = user.keys.values()
    kinds = [repr(at) if isinstance(at, str | bool) else np.shape(at) for at in keys]
    known = _known_shortfalls(repr((user.occasion, user.version, dimension, kinds)))
    counts = repr([at for at in keys if isinstance(at, int)])
    if is_translated or not {counts, "any"} & known.keys():
        shortfalls = own()
        known[counts if shortfalls else "any"] = shortfalls
        return shortfalls
    return known.get(counts, {})


@lru_cache(maxsize=1024)
def _known_shortfalls(family: str) -> dict[str, dict[str, Shortfall]]:
    return {}
