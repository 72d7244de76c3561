"""`chainsweep.scan`, as Python runs it. Importing it loads no part of the tracer."""

import operator
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

Step = Callable[[Any, Any], Any]

# While a function is being recorded, what takes the place of the plain loop.
RECORDER: ContextVar[Callable[..., tuple[Any, Any]] | None] = ContextVar("recorder", default=None)


def scan(
    step: Step, carry: Any, inputs: Any = None, length: int | None = None, reverse: bool = False
) -> tuple[Any, Any]:
    """A loop that compiles in the same time at any length. It means what `jax.lax.scan` does:

        outputs = []
        for row in inputs:
            carry, output = step(carry, row)
            outputs.append(output)
        return carry, np.stack(outputs)

    The carry, the inputs and an output are each a number, an array or None, or tuples, lists and
    dicts of those. The carry keeps its shapes. With no inputs, `length` is the number of steps.
    With `reverse` the last row is taken first, and each output stays at the place of its row.
    """
    inputs = _with_arrays(inputs)
    length = _length(leaves(inputs), length)
    return (RECORDER.get() or _loop)(step, carry, inputs, length, reverse)


def mapped(function: Callable[[str, Any], Any], tree: Any, path: str = "") -> Any:
    """Nested containers, with each leaf replaced by `function(path, leaf)`."""
    if isinstance(tree, dict):
        return {key: mapped(function, item, f"{path}[{key!r}]") for key, item in tree.items()}
    if not isinstance(tree, tuple | list):
        return None if tree is None else function(path, tree)
    return _like(tree, [mapped(function, item, f"{path}[{at}]") for at, item in enumerate(tree)])


def _like(sequence: Any, items: list[Any]) -> Any:
    return items if isinstance(sequence, list) else tuple.__new__(type(sequence), items)


def leaves(tree: Any) -> dict[str, Any]:
    """The numbers and arrays in nested containers, by their paths, such as `[0]['mean']`."""
    found: dict[str, Any] = {}
    mapped(found.__setitem__, tree)
    return found


def shapes(tree: Any) -> dict[str, tuple[int, ...]]:
    return {path: getattr(leaf, "shape", ()) for path, leaf in leaves(tree).items()}


def _with_arrays(inputs: Any) -> Any:
    """Inputs in which a range, a table or a list of single numbers has become an array."""
    if isinstance(inputs, dict):
        return {key: _with_arrays(item) for key, item in inputs.items()}
    if isinstance(inputs, range):
        return np.arange(inputs.start, inputs.stop, inputs.step)
    if not isinstance(inputs, tuple | list):
        return inputs.to_numpy() if hasattr(inputs, "to_numpy") else inputs
    first = inputs[0] if isinstance(inputs, list) and inputs else None
    if np.isscalar(first) or getattr(first, "shape", None) == ():
        return np.array(inputs)
    return _like(inputs, list(map(_with_arrays, inputs)))


def _length(inputs: dict[str, Any], length: int | None) -> int:
    lengths = {} if length is None else {"length": operator.index(length)}
    for path, leaf in inputs.items():
        if not getattr(leaf, "shape", ()):
            raise TypeError(f"scan needs arrays as inputs, but inputs{path} is {leaf!r}")
        lengths[f"inputs{path}"] = leaf.shape[0]
    if not lengths:
        raise TypeError("scan needs inputs or a length")
    if len({*lengths.values()}) > 1 or min(lengths.values()) < 0:
        seen = ", ".join(f"{n} ({name})" for name, n in lengths.items())
        raise ValueError(f"scan needs one number of steps, 0 or more, but is given {seen}")
    return next(iter(lengths.values()))


def checked(result: Any, carried: dict[str, tuple[int, ...]]) -> tuple[Any, Any]:
    """What a step returned, if that is a carry of these shapes and an output."""
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError("the step of a scan must return (carry, output); the output may be None")
    if (found := shapes(result[0])) != carried:
        raise ValueError(
            f"the carry of a scan must keep its shape, but {_change('carry', carried, found)}; "
            "start it in the form that the step returns, as np.zeros(n) and not 0"
        )
    return result[0], result[1]


def _change(name: str, before: dict[str, Any], after: dict[str, Any]) -> str:
    if before.keys() == after.keys():
        path = next(path for path in before if before[path] != after[path])
        return f"{name}{path} goes from shape {before[path]} to {after[path]}"
    old, new = (", ".join(name + path for path in parts) or "None" for parts in (before, after))
    return f"its parts go from ({old}) to ({new})"


def _own(path: str, leaf: Any) -> Any:
    """A copy, since a step may change an array in place."""
    return leaf.copy() if getattr(leaf, "shape", ()) else leaf


def _loop(step: Step, carry: Any, inputs: Any, length: int, reverse: bool) -> tuple[Any, Any]:
    carried, carry = shapes(carry), mapped(_own, carry)
    if not length:  # a row of zeros shows the shapes of the outputs
        row = mapped(lambda _, x: np.zeros(x.shape[1:], x.dtype)[()], inputs)
        with np.errstate(all="ignore"):
            _, output = checked(step(mapped(_own, carry), row), carried)
        return carry, mapped(lambda _, x: np.zeros((0, *np.shape(x))), output)
    outputs: list[Any] = []
    for row in rows_of(mapped(lambda _, x: x[::-1] if reverse else x, inputs), length):
        result = step(carry, row)
        carry, output = result if outputs else checked(result, carried)
        outputs.append(output if isinstance(output, float) else mapped(_own, output))
    checked(result, carried)
    return carry, stacked(outputs[::-1] if reverse else outputs)


def rows_of(inputs: Any, length: int) -> Any:
    if not leaves(inputs):
        return [inputs] * length
    if isinstance(inputs, dict):
        return (dict(zip(inputs, x, strict=True)) for x in rows_of([*inputs.values()], length))
    if isinstance(inputs, tuple | list):
        return (
            _like(inputs, [*x]) for x in zip(*(rows_of(x, length) for x in inputs), strict=True)
        )
    return inputs


def stacked(outputs: list[Any]) -> Any:
    if isinstance(first := outputs[0], dict):
        return {key: stacked([output[key] for output in outputs]) for key in first}
    if isinstance(first, tuple | list):
        return _like(first, [stacked([*column]) for column in zip(*outputs, strict=True)])
    return None if first is None else np.stack(outputs)
