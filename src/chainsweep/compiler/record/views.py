"""NumPy's `table[i]` is a view. If `i` is traced it is a copy, which is kept up to date."""

import weakref
from collections.abc import Callable

import numpy as np

from chainsweep.compiler.graph.nodes import CURRENT


def _key(tensor: np.ndarray) -> tuple[int, int]:
    return CURRENT.get().depth, id(tensor if tensor.base is None else tensor.base)


def following(source: np.ndarray, read: Callable[[], np.ndarray]) -> np.ndarray:
    """What `read` takes from a source. It is read-only, since a write would not reach that."""
    copy = read().copy()
    copy.flags.writeable = False
    CURRENT.get().views.setdefault(_key(source), []).append((weakref.ref(copy), source, read))
    return copy


def refresh(written: np.ndarray) -> None:
    """Read again those that are still in use."""
    views = CURRENT.get().views.get(_key(written), [])
    views[:] = [view for view in views if view[0]() is not None]
    for reference, _, read in views:
        copy = reference()
        copy.flags.writeable = True
        copy[...] = read()
        copy.flags.writeable = False
        refresh(copy)
