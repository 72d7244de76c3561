"""What a library's functions do with complex numbers, in terms of their handlers for real ones."""

import cmath
import functools
import operator
from collections.abc import Container
from typing import Any

import numpy as np

from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.record.arrays import asarray, from_parts, is_complex, parts_of
from chainsweep.compiler.record.complex_ufuncs import COMPLEX_VALUED
from chainsweep.compiler.record.dispatch import HANDLERS, apply_ufunc, dispatch
from chainsweep.compiler.record.library.signatures import ON_COMPLEX, Handler

# The functions that are linear in each of some arguments, and the positions of those.
LINEAR: dict[str, Container[int]] = {
    "sum mean cumsum trace trapezoid dct idct dst idst dctn idctn dstn idstn": [0],
    "matmul dot inner kron cross convolve": [0, 1],
    "einsum": range(1, 64),
}


def _linear(places: Container[int], handler: Handler, /, *args: Any, **options: Any) -> Any:
    """f(a + ib) = f(a) + i f(b), for one argument after another."""
    if "initial" in options or is_complex(list(options.values())):
        raise TypeError("with complex numbers, it has the option initial or a complex option")
    at = next((at for at, x in enumerate(args) if is_complex(x)), None)
    if at is None:
        return handler(*args, **options)
    if at not in places:
        raise TypeError(f"its argument {at + 1} is complex")
    real, imag = (
        _linear(places, handler, *args[:at], part, *args[at + 1 :], **options)
        for part in parts_of(args[at])
    )
    return real + 1j * imag


def _conjugating(handler: Handler, a: Any, b: Any, **options: Any) -> Any:
    return _linear([0, 1], handler, asarray(a).conjugate(), b, **options)


def _product(handler: Handler, a: Any, axis: Any = None) -> Any:
    layers = asarray(a).ravel() if axis is None else dispatch(np.moveaxis, a, axis, 0)
    return t.pairwise(operator.mul, list(layers)).copy()


def _norm(handler: Handler, x: Any, **options: Any) -> Any:
    if options.get("ord") in (2, -2, "nuc") and asarray(x).ndim > 1:
        raise ValueError(f"it has ord={options['ord']}, which moduli may not decide")
    return handler(abs(asarray(x)), **options)


def _solve(handler: Handler, a: Any, b: Any) -> Any:
    """As a real system of twice the order."""
    if not is_complex(a):
        return _linear([1], handler, a, b)
    (p, q), b = parts_of(a), asarray(b)
    axis = -min(b.ndim, 2)
    x = handler(dispatch(np.block, [[p, -q], [q, p]]), np.concatenate([b.real, b.imag], axis))
    return from_parts(*np.split(x, 2, axis))


for _names, _places in LINEAR.items():
    ON_COMPLEX |= dict.fromkeys(_names.split(), functools.partial(_linear, _places))
ON_COMPLEX |= {
    "vdot": _conjugating,
    "vecdot": _conjugating,
    "prod": _product,
    "var": lambda real, a, **options: sum(real(part, **options) for part in parts_of(a)),
    "std": lambda real, a, **options: np.hypot(*(real(part, **options) for part in parts_of(a))),
    "norm": _norm,
    "solve": _solve,
    "inv": lambda _, a: dispatch(np.linalg.solve, a, np.eye(asarray(a).shape[-1])),
}


def _of_cmath(name: str, z: Any) -> Any:
    return apply_ufunc(name, asarray(z).astype(complex))


for _name in COMPLEX_VALUED.keys() & vars(cmath).keys():
    HANDLERS[getattr(cmath, _name)] = functools.partial(_of_cmath, _name)
HANDLERS[cmath.phase] = functools.partial(dispatch, np.angle)
