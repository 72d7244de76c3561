"""The functions of `scipy.sparse` and `scipy.sparse.linalg`."""

import functools
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.linalg import LinAlgError

from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import refuse
from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.operations.sparse import THRESHOLD, SparseLU, Triplets
from chainsweep.compiler.record.arrays import as_tensor, is_traced, traced, wrapped
from chainsweep.compiler.record.dispatch import FAILURES, fail_where, run_handler
from chainsweep.compiler.record.library.decompositions import expm
from chainsweep.compiler.record.library.linear_algebra import inv
from chainsweep.compiler.record.library.scipy_functions import BY_MODULE
from chainsweep.compiler.record.library.sparse_matrices import (
    FORMATS,
    TracedSparse,
    moved,
    sparse_from,
    triplets,
)
from chainsweep.compiler.record.wrappers import BY_CLASS_NAME, Wrapper, plain

MAX_DENSE = 500


def _moving(name: str, *args: Any, **kwargs: Any) -> Any:
    return moved(getattr(sys.modules["scipy.sparse"], name), *args, **kwargs)


def _made(name: str, given: Any, **options: Any) -> Any:
    """Entries at the same place go through a format that keeps them apart."""
    if name[:3] in ("bsr", "csc", "csr") and isinstance(given, tuple) and len(given) == 2:
        given = _moving(f"coo{name[3:]}", given, shape=options.get("shape"))
    return _moving(name, given, **options)


def kron(a: Any, b: Any, format: str | None = None) -> Any:
    left, right = triplets(a), triplets(b)
    rows, columns = (
        np.add.outer(left[1 + axis] * right.shape[axis], right[1 + axis]).reshape(-1)
        for axis in (0, 1)
    )
    values = t.multiply(left.values[:, None], right.values).reshape(-1)
    shape = left.shape[0] * right.shape[0], left.shape[1] * right.shape[1]
    like = next((x for x in (a, b) if type(getattr(x, "_real", 0)).__name__[-5:] == "array"), a)
    return sparse_from(Triplets(values, rows, columns, shape), like, format or "coo")


def kronsum(a: Any, b: Any, format: str | None = None) -> Any:
    first, second = (wrapped(sys.modules["scipy.sparse"].eye(x.shape[0])) for x in (b, a))
    return (kron(first, a) + kron(b, second)).asformat(format)


def _square(a: Any) -> Triplets:
    entries = triplets(a)
    if entries.shape[0] != entries.shape[1]:
        raise ValueError(f"a matrix of shape {entries.shape} is not square")
    return entries


def _solved(method: Callable[[Tensor], Tensor], order: int, b: Any) -> Any:
    right = as_tensor(b)
    if right.ndim not in (1, 2) or len(right) != order:
        raise ValueError(f"a matrix of order {order} meets a right side of shape {right.shape}")
    return traced(method(right.reshape(order, -1)).reshape(right.shape))


def spsolve(a: Any, b: Any, permc_spec: Any = None) -> Any:
    if isinstance(b, TracedSparse):
        if b.shape[1:] not in ((), (1,)):
            raise ValueError("its right side is a sparse matrix")
        b = b.toarray()
    lu = SparseLU(_square(a))
    x = _solved(lu.solve, lu.order, b)
    return x[:, 0] if x.shape[1:] == (1,) else x


def spsolve_triangular(a: Any, b: Any, lower: bool = True, *, unit_diagonal: bool = False) -> Any:
    entries = _square(a)
    depths = (entries.rows - entries.columns) * (1 if lower else -1)
    if entries.values[depths < 0].view(np.int64).any():
        raise ValueError("its matrix has entries outside the triangle")
    if unit_diagonal:
        places = np.arange(entries.shape[0])
        ones = Triplets(np.ones(len(places)), places, places, entries.shape)
        entries = entries.only(depths > 0).plus(ones)
    lu = SparseLU(entries)
    return _solved(lu.solve, lu.order, b)


def _densely(function: Callable[[Any], Any], a: Any) -> Any:
    """A function of a matrix whose result is full anyway."""
    if not isinstance(a, TracedSparse):
        return function(a)
    if a.shape[0] > MAX_DENSE:
        raise ValueError(f"its matrix has more than {MAX_DENSE} rows")
    result = function(a.toarray())
    return sparse_from(triplets(result), a, "csc")


def expm_multiply(a: Any, b: Any) -> Any:
    exponential = _densely(expm, a)
    return (exponential.toarray() if isinstance(a, TracedSparse) else exponential) @ b


def _not_covered(name: str) -> NoReturn:
    if name.startswith("_"):
        raise AttributeError(name)
    refuse(f".{name} of sparse factors is not covered; .solve and .U.diagonal() are")


class SparseFactor:
    """L or U. Their entries depend on the order of elimination, but their determinants do not."""

    def __init__(self, diagonal: Tensor) -> None:
        self.diagonal = lambda: traced(diagonal.copy())

    def __getattr__(self, name: str) -> Any:
        _not_covered(name)


class TracedLU:
    """The result of `splu`."""

    def __init__(self, lu: SparseLU) -> None:
        self._lu, self.shape = lu, (lu.order, lu.order)
        self.L, self.U = SparseFactor(np.ones(lu.order)), SparseFactor(lu.pivots())

    def solve(self, rhs: Any, trans: str = "N") -> Any:
        method = functools.partial(self._lu.solve, transposed=trans != "N")
        return run_handler("SuperLU.solve", _solved, method, self._lu.order, rhs)

    def __getattr__(self, name: str) -> Any:
        _not_covered(name)


def splu(a: Any, permc_spec: Any = None, diag_pivot_thresh: Any = None, **_: Any) -> TracedLU:
    """The other options only choose the order of the work."""
    wanted = THRESHOLD if diag_pivot_thresh is None else diag_pivot_thresh
    return TracedLU(SparseLU(_square(a), min(THRESHOLD, wanted)))


class ConstantLU(Wrapper):
    """SciPy's own factors of a constant matrix."""

    def __init__(self, real: Any) -> None:
        self._real = real

    def unwrapped(self) -> Any:
        return self._real

    @functools.cached_property
    def _triangles(self) -> list[SparseLU]:
        return [SparseLU(triplets(wrapped(x))) for x in (self._real.L, self._real.U)]

    def _solve(self, transposed: bool, b: Tensor) -> Tensor:
        step = -1 if transposed else 1
        before, after = (self._real.perm_r, self._real.perm_c)[::step]
        b = b[np.argsort(before)]
        for triangle in self._triangles[::step]:
            b = triangle.solve(b, transposed)
        return b[after]

    def solve(self, rhs: Any, trans: str = "N") -> Any:
        if not is_traced(rhs):
            return wrapped(self._real.solve(plain(rhs), trans))
        method = functools.partial(self._solve, trans != "N")
        return run_handler("SuperLU.solve", _solved, method, self._real.shape[0], rhs)

    def __getattr__(self, name: str) -> Any:
        return wrapped(getattr(self._real, name))


def _factorised(result: Any, *_: Any, **__: Any) -> None:
    pivots = getattr(result, "__self__", result).U.diagonal()
    fail_where(np.isnan(pivots[0]), RuntimeError("Factor is exactly singular"))


def _substituted(x: Any, a: Any, *_: Any, unit_diagonal: bool = False, **__: Any) -> None:
    if not unit_diagonal:
        fail_where(a.diagonal() == 0, LinAlgError("A is singular: zero entry on diagonal."))


CLASSES = [f"{format}_{kind}" for format in FORMATS for kind in ("array", "matrix")]
MOVERS = "block_array block_diag bmat diags diags_array hstack issparse spdiags tril triu vstack"
BY_MODULE["scipy.sparse"] = {
    **{name: functools.partial(_made, name) for name in CLASSES},
    **{name: functools.partial(_moving, name) for name in MOVERS.split()},
    "kron": kron,
    "kronsum": kronsum,
}
BY_MODULE["scipy.sparse.linalg"] = {
    "expm": functools.partial(_densely, expm),
    "expm_multiply": expm_multiply,
    "inv": functools.partial(_densely, inv),
    "factorized": lambda a: splu(a).solve,
    "splu": splu,
    "spsolve": spsolve,
    "spsolve_triangular": spsolve_triangular,
}
FAILURES |= dict.fromkeys(["scipy.sparse.splu", "scipy.sparse.factorized"], _factorised)
FAILURES["scipy.sparse.spsolve_triangular"] = _substituted
BY_CLASS_NAME["SuperLU"] = ConstantLU
