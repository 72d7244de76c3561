"""Find what a user's code has changed, among all the objects that it can reach."""

import gc
import operator
from collections.abc import Iterable, Iterator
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
    return [] if is_ours or isinstance(value, ModuleType | CodeType) else gc.get_referents(value)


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

    def is_otherwise_changed(self) -> bool:
        """An iterator counts as changed, since its state is hidden."""
        for value, before in self.holders:
            now = _parts(value)
            has_grown = len(now) != len(before) and not isinstance(value, Globals)  # which is lazy
            if has_grown or any(map(operator.is_not, before, now)) or isinstance(value, Iterator):
                return True
        return False
