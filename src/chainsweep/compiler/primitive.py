"""`primitive`: a function that compiled code calls back in Python."""

from collections.abc import Callable
from typing import Any

from chainsweep.compiler.graph.nodes import CURRENT
from chainsweep.errors import InputError

Function = Callable[..., Any]


class Primitive:
    def __init__(self, function: Function, vjp: Function | None, shape: Any) -> None:
        self.function, self.vjp, self.shape = function, vjp, shape

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if CURRENT.get(None) is None:
            return self.function(*arguments, **keywords)
        from chainsweep.compiler.record.primitives import record_call

        return record_call(self.function, self.vjp, self.shape, arguments, keywords)


def primitive(function: Function, vjp: Function | None = None, *, shape: Any = None) -> Function:
    """Wrap a function that cannot be traced, so that the rest of a model stays compiled.

    Parameters
    ----------
    function
        Takes numbers and arrays, and gives a number, an array or a tuple of those. Arguments that
        do not depend on the model's parameters may be anything, and may be keywords.
    vjp
        `vjp(cotangent, *arguments)` gives, for each argument, the derivative of
        `np.sum(cotangent * function(*arguments))` by it, or None if it depends on no parameter.
        Without it, central differences are used, at two calls for each entry of the arguments.
    shape
        That of the result, or a list of them for a tuple. It is needed only if `function` cannot be
        called on made-up arguments, such as increasing numbers between 0 and 1.

    Returns
    -------
    callable
        It takes the same arguments. Outside a trace, it just calls `function`.
    """
    for name, given in {"function": function, "vjp": vjp or function}.items():
        if not callable(given):
            raise InputError(f"primitive: {name} must be a function, got {given!r:.40}")
    return Primitive(function, vjp, shape)
