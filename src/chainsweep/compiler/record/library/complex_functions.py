"""What a library's functions do with complex numbers, in terms of their handlers for real ones."""

import cmath
import functools
import math
import operator
from collections.abc import Container
from typing import Any

import numpy as np

from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.record.arrays import asarray, from_parts, is_complex, parts_of
from chainsweep.compiler.record.complex_ufuncs import COMPLEX_VALUED
from chainsweep.compiler.record.dispatch import HANDLERS, apply_ufunc, dispatch
from chainsweep.compiler.record.library.linear_algebra import SlogdetResult
from chainsweep.compiler.record.library.numpy_functions import choose
from chainsweep.compiler.record.library.signatures import ON_COMPLEX, Handler

MAX_ELIMINATED = 16  # rows; the code grows as their square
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
    axes = np.size(options["axis"]) if "axis" in options else asarray(x).ndim
    if options.get("ord") in (2, -2, "nuc") and axes > 1:
        raise ValueError(f"it has ord={options['ord']}, which moduli may not decide")
    return handler(abs(asarray(x)), **options)


def _as_real(a: Any) -> Any:
    """The real matrices of twice the order that add and multiply as these do."""
    a = asarray(a)
    return np.block([[a.real, -a.imag], [a.imag, a.real]])


def _eliminated(a: Any, b: Any) -> tuple[list[Any], Any]:
    """The pivots of Gauss-Jordan elimination, and the solution, for a whole stack at once."""
    if (order := a.shape[-1]) != a.shape[-2] or order > MAX_ELIMINATED:
        raise ValueError(f"a complex matrix is not square, or has over {MAX_ELIMINATED} rows")
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    both = np.concatenate([np.broadcast_to(x, stack + x.shape[-2:]) for x in (a, b)], -1)
    rows, pivots = list(np.moveaxis(both, (-2, -1), (0, 1))), []
    for k in range(order):
        for i in range(k + 1, order):  # an exchange that also negates keeps the determinant
            swap, top = abs(rows[i][0]) ** 2 > abs(rows[k][0]) ** 2, rows[k]
            rows[k], rows[i] = choose(swap, rows[i], top), choose(swap, -top, rows[i])
        pivots.append(rows[k][0])
        unit = rows[k][1:] / rows[k][0]
        rows = [unit if i == k else row[1:] - row[0] * unit for i, row in enumerate(rows)]
    return pivots, np.moveaxis(asarray(rows), (0, 1), (-2, -1))


def _solve(handler: Handler, a: Any, b: Any) -> Any:
    a, b = asarray(a), asarray(b)
    if not is_complex(a):
        return _linear([1], handler, a, b)
    right = b[:, None] if b.ndim == 1 else b
    if a.ndim > 2 and a.shape[-1] <= MAX_ELIMINATED:  # as for a transfer matrix at each frequency
        x = _eliminated(a, right)[1]
    else:
        x = handler(_as_real(a), np.concatenate([right.real, right.imag], -2))
        x = from_parts(*np.split(x, 2, -2))
    return x[..., 0] if b.ndim == 1 else x


def _pivots(a: Any) -> list[Any]:
    return _eliminated(asarray(a), asarray(a)[..., :0])[0]


def _slogdet(handler: Handler, a: Any) -> SlogdetResult:
    pivots = _pivots(a)
    return SlogdetResult(math.prod(map(np.sign, pivots)), sum(np.log(abs(x)) for x in pivots))


def _expm(handler: Handler, a: Any) -> Any:
    return from_parts(*np.split(handler(_as_real(a))[..., : asarray(a).shape[-1]], 2, -2))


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
    "det": lambda _, a: math.prod(_pivots(a)),
    "slogdet": _slogdet,
    "expm": _expm,
    "inv": lambda _, a: dispatch(np.linalg.solve, a, np.eye(asarray(a).shape[-1])),
}


def _of_cmath(name: str, z: Any) -> Any:
    return apply_ufunc(name, asarray(z).astype(complex))


for _name in COMPLEX_VALUED.keys() & vars(cmath).keys():
    HANDLERS[getattr(cmath, _name)] = functools.partial(_of_cmath, _name)
HANDLERS[cmath.phase] = functools.partial(dispatch, np.angle)
