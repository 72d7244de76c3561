"""Stand-ins for `int` and NumPy's integer types, which drop a traced value's fraction."""

import math
from typing import Any

import numpy as np

from chainsweep.compiler.record.arrays import as_python, asarray, is_logical, is_traced, wrapped
from chainsweep.compiler.record.dispatch import dispatch
from chainsweep.compiler.record.stand_ins import BUILTINS, SPECIAL, Float
from chainsweep.compiler.record.wrappers import plain


class Integer(Float):
    def __init__(self, kind: type) -> None:
        self.kind, self.dtype = kind, np.dtype(kind)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not is_traced(args):
            return wrapped(self.kind(*plain(args), **plain(kwargs)))
        (x,) = args
        if self.kind is not int:
            return asarray(x).astype(self.kind)
        # A truth becomes a branch, so that it can index a list.
        return int(x) if is_logical(x) else as_python(dispatch(math.trunc, x.item()))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.kind, name)

    def __subclasscheck__(self, other: Any) -> bool:
        return issubclass(plain(other), self.kind)


class TypeOf(Float):
    """`type`, so that `type(n) is int` still holds."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        kind = type(*plain(args), **kwargs) if len(args) > 1 else type(*args)
        return INTEGERS.get(id(kind), kind)

    def __getitem__(self, kind: Any) -> Any:
        return type[plain(kind)]


INTEGERS = {id(kind): Integer(kind) for kind in (int, np.int32, np.int64)}
SPECIAL.update(INTEGERS)
BUILTINS.update(int=INTEGERS[id(int)], type=TypeOf(type))
