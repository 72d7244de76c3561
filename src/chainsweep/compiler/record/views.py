"""NumPy's `table[i]` is a view. If `i` is traced it is a copy, which is kept in step with it."""

import weakref
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from chainsweep.compiler.graph.nodes import CURRENT

Read = Callable[[], np.ndarray]
Write = Callable[[np.ndarray], None]


class _View(NamedTuple):
    copy: weakref.ref[np.ndarray]
    source: np.ndarray
    read: Read
    write: Write


def _owner(tensor: np.ndarray) -> np.ndarray:
    return tensor if tensor.base is None else tensor.base


def _views(owner: np.ndarray) -> list[tuple[_View, np.ndarray]]:
    """Those still in use that have this memory as their source or their copy."""
    views = CURRENT.get().views.get(id(owner), [])
    alive = [(view, copy) for view in views if (copy := view.copy()) is not None]
    views[:] = [view for view, _ in alive]
    return alive


def following(source: np.ndarray, read: Read, write: Write) -> np.ndarray:
    """A copy of what `read` takes from a source, and `write` puts back."""
    copy = read().copy()
    view = _View(weakref.ref(copy), source, read, write)
    for owner in copy, _owner(source):
        CURRENT.get().views.setdefault(id(owner), []).append(view)
    return copy


def pass_on(written: np.ndarray) -> None:
    """Take a write up to the array that it was meant for, and from there to all of its views."""
    owner = _owner(written)
    for view, copy in _views(owner):
        if copy is owner:
            return view.write(copy)
    return _refresh(owner)


def _refresh(owner: np.ndarray) -> None:
    for view, copy in _views(owner):
        if copy is not owner:
            copy[...] = view.read()
            _refresh(copy)
