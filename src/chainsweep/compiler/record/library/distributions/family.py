"""What all distributions share: their arguments, freezing, and masks that data alone decides."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

from chainsweep.compiler.graph.nodes import refuse
from chainsweep.compiler.record.arrays import is_traced

Formula = Callable[..., Any]


def is_data(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic | float | int)


def as_array(value: Any) -> Any:
    """`np.asarray` for what may be traced, or be a list that holds traced values."""
    if isinstance(value, list | tuple) and value:
        return np.stack([as_array(entry) for entry in value])
    if hasattr(value, "__array_function__") and not is_data(value):
        return value
    return np.asarray(value, float)


def unless(condition: Any, exception: Any, value: Any) -> Any:
    """`np.where`, which costs nothing if the data show that the condition never holds."""
    if is_data(condition) and not np.any(condition):
        shape = np.broadcast_shapes(np.shape(condition), np.shape(value))
        return value if shape == np.shape(value) else np.broadcast_to(value, shape)
    return np.where(condition, exception, value)


def times_log(factor: Any, logarithm: Any) -> Any:
    """The product, with 0 log(0) = 0."""
    zero, infinite = factor == 0, logarithm == -np.inf
    if any(is_data(mask) and not np.any(mask) for mask in (zero, infinite)):
        return factor * logarithm
    moot = zero if is_data(zero) and not is_data(infinite) else zero & infinite
    return factor * np.where(moot, 0.0, logarithm)


def both(*conditions: Any) -> Any:
    """Where all conditions hold, leaving out those that the data show to hold everywhere."""
    open_ones = [each for each in conditions if not (is_data(each) and np.all(each))]
    return functools.reduce(np.logical_and, open_ones) if open_ones else np.True_


def positive(*values: Any) -> Any:
    return both(*(value > 0 for value in values))


def nan_if_not(valid: Any, value: Any) -> Any:
    return unless(np.logical_not(valid), np.nan, value)


class Family:
    """Stands for `scipy.stats.<name>`. `formulas` are the methods that can be traced, by name."""

    def __init__(self, name: str, formulas: dict[str, Formula]) -> None:
        self.name, self.original, self.methods = name, getattr(stats, name), tuple(formulas)
        for method, formula in formulas.items():
            setattr(self, method, np.errstate(all="ignore")(formula))

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "original"), name)

    def __call__(self, *arguments: Any, **keywords: Any) -> "Frozen":
        return Frozen(self, arguments, keywords)

    def bind(self, arguments: tuple[Any, ...], keywords: dict[str, Any], **defaults: float) -> Any:
        """The shape parameters and then those in `defaults`, from a call in SciPy's manner."""
        names = (self.original.shapes or "").replace(",", " ").split() + list(defaults)
        given = dict(zip(names, arguments, strict=False))
        values = defaults | given | keywords
        if len(given) < len(arguments) or set(given) & set(keywords) or set(values) != set(names):
            raise TypeError(f"{self.name} takes the parameters {', '.join(names)}")
        return [as_array(values[name]) for name in names]


class Frozen:
    """A family with its parameters given."""

    def __init__(self, family: Family, args: tuple[Any, ...], kwds: dict[str, Any]) -> None:
        self._family, self.args, self.kwds = family, args, kwds

    def __getattr__(self, name: str) -> Any:
        family = object.__getattribute__(self, "_family")
        if name in family.methods:
            return lambda *x, **named: getattr(family, name)(
                *x, *named.values(), *self.args, **self.kwds
            )
        if is_traced((self.args, self.kwds)) and not name.startswith("_"):
            refuse(f"scipy.stats.{family.name}.{name} is not covered")
        return getattr(family.original(*self.args, **self.kwds), name)


def exponential_of(formula: Formula) -> Formula:
    return lambda *arguments, **keywords: np.exp(formula(*arguments, **keywords))
