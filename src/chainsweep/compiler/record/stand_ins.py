"""Stand-ins for what is called: builtins, `math`, libraries' functions and distributions."""

import builtins
import functools
import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from chainsweep.compiler.graph.nodes import CURRENT, refuse
from chainsweep.compiler.graph.tensors import entry_of
from chainsweep.compiler.record.arrays import (
    ComplexNumber,
    Number,
    Traced,
    TracedSelection,
    as_python,
    asarray,
    entrywise,
    is_native,
    is_traced,
    traced,
    unlabelled,
    wrapped,
)
from chainsweep.compiler.record.dispatch import (
    HANDLERS,
    apply_ufunc,
    dispatch,
    emulate,
    run_handler,
)
from chainsweep.compiler.record.exceptions import FAIL
from chainsweep.compiler.record.library import (  # noqa: F401, for their rows
    complex_functions,
    convolutions,
    failures,
    fourier_transforms,
    linear_filters,
    scipy_functions,
    sparse_functions,
)
from chainsweep.compiler.record.library.numpy_functions import choose, move
from chainsweep.compiler.record.library.reductions import product, total
from chainsweep.compiler.record.library.tables import TracedTable
from chainsweep.compiler.record.ufuncs import FORMULAS
from chainsweep.compiler.record.wrappers import Wrapper, deep, is_table, plain


class Float(Wrapper):
    """`float` or `np.float64`, which leaves a traced value as it is."""

    dtype: Any = np.dtype(float)  # by which NumPy takes it for a dtype

    def __init__(self, kind: type) -> None:
        self.kind = kind

    def unwrapped(self) -> type:
        return self.kind

    def __call__(self, x: Any = 0.0) -> Any:
        if not is_traced(x):
            return wrapped(self.kind(plain(x)))
        return asarray(x).astype(float).item() if self.kind is float else asarray(x).astype(float)

    def __eq__(self, other: object) -> bool:
        return self.kind == plain(other)

    def __hash__(self) -> int:
        return hash(self.kind)

    def __or__(self, other: Any) -> Any:
        return self.kind | plain(other)

    __ror__ = __or__


class Complex(Float):
    """`complex` or `np.complex128`."""

    dtype = np.dtype(complex)

    def __call__(self, real: Any = 0.0, imag: Any = None) -> Any:
        given = (real,) if imag is None else (real, imag)
        if not is_traced(given):
            return wrapped(self.kind(*plain(given)))
        return asarray(real).astype(complex) if imag is None else real + 1j * imag


def _example(value: Any) -> Any:
    """An object of the type that a value would have if it were not traced."""
    if type(value) is ComplexNumber:
        return np.complex128()
    if isinstance(value, Traced):
        if type(value) is not Number:
            return np.empty((0, 0))
        return as_python(value.dtype.type(), value.native)
    if isinstance(value, TracedTable):
        return value._real
    return value.unwrapped() if isinstance(value, Float) else value


def _extreme(builtin: Callable[..., Any], ufunc: str) -> Callable[..., Any]:
    """`max` or `min`, with no branch. Unlike NumPy's, they pass over a NaN that is not first."""

    def better(best: Any, item: Any) -> Any:
        return choose(item != item, best, apply_ufunc(ufunc, best, item))

    def extreme(*args: Any, **options: Any) -> Any:
        items = list(args[0]) if len(args) == 1 else args
        if "key" in options or not is_traced(items) or isinstance(items[0], tuple | list):
            return builtin(items, **options)
        best = run_handler(builtin.__name__, functools.reduce, better, items)
        return as_python(best, any(map(is_native, items)))  # 1 / max(0.0, x) may raise

    return extreme


def _truth(decisive: bool) -> Callable[[Iterable[Any]], Any]:
    """`any` or `all`, with no branch."""

    def truth(items: Iterable[Any]) -> Any:
        if isinstance(items, Traced) and items.ndim == 1:
            return as_python(items.any() if decisive else items.all())
        fail, settled = FAIL.get(), CURRENT.get().zero
        # Python would not reach the items after a decisive one, so those raise nothing.
        token = FAIL.set(lambda condition, error: fail(condition & ~settled, error))
        try:
            for item in items:
                if type(item) is Number:
                    settled = settled | (item.node if decisive else ~item.node)
                elif bool(item) == decisive:
                    return decisive
        finally:
            FAIL.reset(token)
        return as_python(traced(entry_of(settled if decisive else ~settled), logical=True))

    return truth


def _sum(items: Iterable[Any], start: Any = 0) -> Any:
    if isinstance(items, Traced) and is_traced(items):
        return start + dispatch(np.sum, items, 0)
    return sum(items, start)


BUILTINS = vars(builtins) | {
    "float": Float(float),
    "complex": Complex(complex),
    "isinstance": lambda value, kinds: isinstance(_example(value), plain(kinds)),
    "hasattr": lambda value, name: hasattr(_example(value), name),
    "max": _extreme(max, "maximum"),
    "min": _extreme(min, "minimum"),
    "any": _truth(True),
    "all": _truth(False),
    "sum": _sum,
    "len": lambda items: items.size if type(items) is TracedSelection else len(items),
}

_NUMPY_NAMES = {"lgamma": "gammaln", "pow": "power"} | {
    f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
}
for _name, _function in vars(math).items():
    if _NUMPY_NAMES.get(_name, _name) in FORMULAS and _name != "remainder":  # which differs
        HANDLERS[_function] = functools.partial(apply_ufunc, _NUMPY_NAMES.get(_name, _name))
HANDLERS[math.log] = lambda x, base=None: (
    apply_ufunc("log", x) / (1.0 if base is None else apply_ufunc("log", base))
)
HANDLERS[math.fsum] = total
HANDLERS[math.prod] = lambda items, start=1: start * product(items, 0)
HANDLERS[math.hypot] = lambda first, *sides: functools.reduce(
    functools.partial(apply_ufunc, "hypot"), sides, abs(first)
)
HANDLERS[math.dist] = lambda p, q: total((asarray(p) - asarray(q)) ** 2) ** 0.5


class Joiner:
    """`np.r_` or `np.c_`."""

    def __init__(self, real: Any) -> None:
        self.real = real

    def __getitem__(self, parts: Any) -> Any:
        if is_traced(parts):
            return move(self.real.__getitem__, parts)
        return wrapped(self.real[plain(parts)])


class Noise:
    """A source of random numbers, whose draws a trace would freeze."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        refuse("it draws random numbers")

    def __getattr__(self, name: str) -> Any:
        return self


def vectorised(function: Callable[..., Any], **_: Any) -> Callable[..., Any]:
    """`np.vectorize`."""

    def apply(*args: Any, **kwargs: Any) -> Any:
        full = dispatch(np.broadcast_arrays, *args)
        rows = zip(*(dispatch(np.ravel, x) for x in full), strict=True)
        return asarray([function(*row, **kwargs) for row in rows]).reshape(np.shape(full[0]))

    return apply


def _from_iterable(iter: Any, dtype: Any, count: int = -1) -> Any:
    """`np.fromiter`."""
    return dispatch(np.array, list(itertools.islice(iter, None if count < 0 else count)), dtype)


def _seeded(make: Callable[..., Any]) -> Callable[..., Any]:
    def generator(seed: Any = None) -> Any:
        return refuse("it draws random numbers") if seed is None else make(seed)

    return generator


# By the id of what each stands for.
SPECIAL: dict[int, Any] = {
    id(float): BUILTINS["float"],
    id(np.float64): Float(np.float64),
    id(complex): BUILTINS["complex"],
    id(np.complex128): Complex(np.complex128),
    id(np.r_): Joiner(np.r_),
    id(np.c_): Joiner(np.c_),
    id(np.vectorize): vectorised,
    id(np.fromiter): _from_iterable,
    id(np.random.default_rng): _seeded(np.random.default_rng),
    id(np.random.RandomState): _seeded(np.random.RandomState),
}


class Distribution(Wrapper):
    """One of SciPy's distributions, frozen or not, or one of its methods."""

    def __init__(self, real: Any, name: str) -> None:
        self._real, self._name = real, name

    @classmethod
    def of(cls, original: Any) -> "Distribution":
        from chainsweep.compiler.record.library import distributions  # slow to import

        real = distributions.STAND_INS.get(id(original))
        name = getattr(getattr(original, "dist", original), "name", type(original).__name__)
        name = name.removesuffix("_gen").removesuffix("_frozen")
        return cls(real or distributions.stand_in_for_frozen(original), f"scipy.stats.{name}")

    def unwrapped(self) -> Any:
        return self._real

    def __getattr__(self, name: str) -> Any:
        if name == "rvs":
            return Noise()
        found = getattr(self._real, name)
        return Distribution(found, f"{self._name}.{name}") if callable(found) else wrapped(found)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if is_traced((args, kwargs)) and is_scipys(getattr(self._real, "__self__", self._real)):
            refuse(f"{self._name} is not covered")
        args, kwargs = deep(lambda x: unlabelled(x) if is_traced(x) else plain(x), (args, kwargs))
        result = emulate(self._name, functools.partial(entrywise, self._real), *args, **kwargs)
        frozen = type(result).__name__.lower().endswith("frozen")
        return Distribution(result, self._name) if frozen else wrapped(result)


def is_scipys(value: Any) -> bool:
    """Whether a value is a distribution of SciPy's own."""
    in_stats = type(value).__module__.startswith("scipy.stats")
    return in_stats and (hasattr(value, "rvs") or hasattr(value, "logpmf"))


# By name, what takes the place of `dispatch` for a function that calls a user's function.
CALLERS: dict[str, Callable[..., Any]] = {}


class FunctionStandIn(Wrapper):
    """A numerical library's function or callable object."""

    def __init__(self, real: Any) -> None:
        self._real = real
        scipy_functions.register(real)

    def unwrapped(self) -> Any:
        return self._real

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        call = CALLERS.get(getattr(self._real, "__name__", ""), dispatch)
        return call(self._real, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._real, name)
        return FunctionStandIn(found) if callable(found) else wrapped(found)


class TableConstructor(FunctionStandIn):
    """A class of tables, which is handed whatever depends on the parameters as objects."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._real in HANDLERS:
            return super().__call__(*args, **kwargs)

        def as_objects(leaf: Any) -> Any:
            if not is_traced(leaf):
                return plain(leaf)
            if is_table(leaf):
                refuse(f"a {self._real.__name__} is made of a table that depends on the parameters")
            return leaf.__array__() if leaf.ndim else leaf

        return wrapped(self._real(*deep(as_objects, args), **deep(as_objects, kwargs)))
