"""Find what a user's code has changed, among all the objects that it can reach."""

import functools
import gc
import itertools
import operator
from collections.abc import Collection, Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from chainsweep.compiler.record.arrays import Traced
from chainsweep.compiler.record.sandbox import Globals, ModuleStandIn
from chainsweep.compiler.record.wrappers import ATOMS


def _parts(value: Any) -> list[Any]:
    if isinstance(value, Globals):
        return [item for name, item in value.items() if not name.startswith("__")]
    if isinstance(value, FunctionType):
        if not isinstance(value.__globals__, Globals):
            return [getattr(value, "__wrapped__", None)]
        return [value.__closure__, value.__defaults__, value.__kwdefaults__, value.__globals__]
    if isinstance(value, type):
        return [item for name, item in vars(value).items() if name != "_abc_impl"]
    is_ours = type(value).__module__.startswith("chainsweep.") and type(value) is not ModuleStandIn
    if is_ours or isinstance(value, ModuleType | CodeType):
        return []
    if type(value) in (dict, list):
        return list(value.values() if type(value) is dict else value)
    if isinstance(value, Collection | functools.partial) or not type(value).__dictoffset__:
        return gc.get_referents(value)
    return [vars(value), type(value)]


class Snapshot:
    """The state of all that some objects reach, other than through those that are `ignored`."""

    def __init__(self, roots: Iterable[Any], ignored: Iterable[Any]) -> None:
        self.arrays: list[tuple[Traced, bytes]] = []
        self.holders: list[tuple[Any, list[Any]]] = []
        seen, waiting = set(map(id, ignored)), list(roots)
        while waiting:
            if type(value := waiting.pop()) in ATOMS or id(value) in seen:
                continue
            seen.add(id(value))
            if type(value) is Traced:
                self.arrays.append((value, value.tensor.tobytes()))
            else:
                self.holders.append((value, parts := _parts(value)))
                waiting += parts

    def changed_arrays(self) -> list[Traced]:
        return [array for array, content in self.arrays if array.tensor.tobytes() != content]

    def changed_items(self) -> list[tuple[Any, Any]] | None:
        """Each list or dict with an item replaced, and its key. None if more than that changed.

        An object's attributes are a dict. An iterator counts as changed, since its state is hidden.
        """
        items = []
        for value, before in self.holders:
            now = _parts(value)
            has_grown = len(now) != len(before) and not isinstance(value, Globals)  # which is lazy
            if has_grown or isinstance(value, Iterator):
                return None
            if any(differs := list(map(operator.is_not, before, now))):
                if type(value) not in (dict, list):
                    return None
                keys = value if type(value) is dict else range(len(value))
                items += [(value, key) for key in itertools.compress(keys, differs)]
        return items
