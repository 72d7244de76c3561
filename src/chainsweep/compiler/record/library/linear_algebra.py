"""NumPy's products and `numpy.linalg` on traced arrays."""

import math
import string
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.operations import matrices, solvers
from chainsweep.compiler.operations.matrices import stacked
from chainsweep.compiler.record.arrays import as_tensor, asarray, traced
from chainsweep.compiler.record.dispatch import apply_ufunc, dispatch
from chainsweep.compiler.record.library.reductions import largest, product, sums_of_products, total
from chainsweep.compiler.record.library.signatures import handles


class SlogdetResult(NamedTuple):
    sign: Any
    logabsdet: Any


@handles(np.matmul, np.linalg.matmul)
def matmul(left: Any, right: Any) -> Any:
    a, b = as_tensor(left), as_tensor(right)
    if a.shape[-1] != b.shape[-2:][0]:
        raise ValueError(f"the shapes {a.shape} and {b.shape} do not match")
    result = matrices.products(a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b)
    result = result.squeeze((-2,) * (a.ndim == 1) + (-1,) * (b.ndim == 1))
    return sums_of_products(result, left, right)


@handles(np.dot)
def dot(a: Any, b: Any) -> Any:
    a, b = asarray(a), asarray(b)
    if not a.ndim or not b.ndim:
        return a * b
    return matmul(a, b) if b.ndim <= 2 else dispatch(np.tensordot, a, b, (-1, -2))


@handles(np.inner)
def inner(a: Any, b: Any) -> Any:
    return dispatch(np.tensordot, a, b, min(asarray(a).ndim, asarray(b).ndim) and (-1, -1))


@handles(np.vecdot)
def vecdot(a: Any, b: Any, *, axis: int = -1) -> Any:
    terms = t.multiply(*(np.moveaxis(as_tensor(x), axis, -1) for x in (a, b)))
    return sums_of_products(t.reduce("sum", terms, [terms.ndim - 1]), a, b)


handles(np.vdot)(lambda a, b: matmul(asarray(a).ravel(), asarray(b).ravel()))


@handles(np.cross, np.linalg.cross)
def cross(a: Any, b: Any) -> Any:
    a, b, ahead, behind = asarray(a), asarray(b), [1, 2, 0], [2, 0, 1]
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise ValueError("a vector does not have three entries")
    return a[..., ahead] * b[..., behind] - a[..., behind] * b[..., ahead]


@handles(np.kron)
def kron(a: Any, b: Any) -> Any:
    a, b = asarray(a), asarray(b)
    places_a, places_b = (np.arange(x.size).reshape(x.shape) for x in (a, b))
    left = a.ravel()[np.kron(places_a, np.ones_like(places_b))]
    return left * b.ravel()[np.kron(np.ones_like(places_a), places_b)]


def _subscripts(text: str, operands: list[Tensor]) -> tuple[list[str], str]:
    """The subscripts of each operand and of the result, with any ellipsis written out."""
    inputs, arrow, output = text.replace(" ", "").partition("->")
    spare = "".join(letter for letter in string.ascii_letters if letter not in text)
    terms = inputs.split(",")
    hidden = [
        x.ndim - len(term.replace("...", "")) for term, x in zip(terms, operands, strict=True)
    ]
    dots = spare[: max(hidden)]
    if not arrow:
        output = "..." + "".join(sorted(x for x in inputs if x.isalpha() and inputs.count(x) == 1))
    terms = [x.replace("...", dots[len(dots) - n :]) for x, n in zip(terms, hidden, strict=True)]
    return terms, output.replace("...", dots)


def _only(tensor: Tensor, letters: str, kept: str) -> tuple[Tensor, str]:
    """Take the diagonals of repeated letters, and sum over those that are not kept."""
    unique = "".join(dict.fromkeys(letters))
    if unique != letters:
        tensor = np.einsum(f"{letters}->{unique}", tensor)  # a view
    if dropped := [axis for axis, letter in enumerate(unique) if letter not in kept]:
        tensor = t.reduce("sum", tensor, dropped)
    return tensor, "".join(letter for letter in unique if letter in kept)


def _arranged(tensor: Tensor, letters: str, order: str) -> Tensor:
    """With one axis for each letter of `order`, of length 1 if it lacks that letter."""
    moved = tensor.transpose([letters.index(letter) for letter in order if letter in letters])
    return np.expand_dims(moved, [at for at, letter in enumerate(order) if letter not in letters])


@handles(np.einsum)
def einsum(subscripts: str, *arrays: Any) -> Any:
    if not isinstance(subscripts, str):
        raise TypeError("its subscripts are not a string")
    operands = list(map(as_tensor, arrays))
    terms, output = _subscripts(subscripts, operands)
    result, letters = _only(operands[0], terms[0], output + "".join(terms[1:]))
    for at in range(1, len(terms)):
        later = output + "".join(terms[at + 1 :])
        other, others = _only(operands[at], terms[at], later + letters)
        shared = [letter for letter in letters if letter in others]
        if shared and not any(letter in later for letter in shared):
            axes = [[names.index(letter) for letter in shared] for names in (letters, others)]
            result = as_tensor(dispatch(np.tensordot, traced(result), traced(other), axes))
            letters = "".join(letter for letter in letters + others if letter not in shared)
        else:
            both = "".join(dict.fromkeys(letters + others))
            result = t.multiply(_arranged(result, letters, both), _arranged(other, others, both))
            result, letters = _only(result, both, later)
    return sums_of_products(_arranged(result, letters, output), *arrays)


def _matrix_norm(x: Any, ord: Any) -> Any:
    if ord in (2, -2, "nuc"):
        sizes = dispatch(np.linalg.svdvals, x)
    elif ord in (1, -1, math.inf, -math.inf):
        sizes = total(abs(x), -2 if abs(ord) == 1 else -1)
    else:
        raise ValueError(f"it has ord={ord}")
    return sizes.sum(-1) if ord == "nuc" else sizes.max(-1) if ord > 0 else sizes.min(-1)


@handles(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = asarray(x)
    of_matrix = x.ndim > 1 if axis is None else np.size(axis) > 1
    if ord in (None, "fro") or (ord == 2 and not of_matrix):
        return total(x * x, axis, keepdims=keepdims) ** 0.5
    if of_matrix:
        axes = (0, 1) if axis is None else tuple(axis)
        result = _matrix_norm(dispatch(np.moveaxis, x, axes, (-2, -1)), ord)
        return dispatch(np.expand_dims, result, axes) if keepdims else result
    if ord <= 0:
        raise ValueError(f"it has ord={ord}")
    if ord == math.inf:
        return largest(abs(x), axis, keepdims=keepdims)
    return total(abs(x) ** ord, axis, keepdims=keepdims) ** (1 / ord)


def square(a: Any) -> Tensor:
    tensor = as_tensor(a)
    if tensor.ndim < 2 or tensor.shape[-1] != tensor.shape[-2]:
        raise ValueError(f"a matrix of shape {tensor.shape} is not square")
    return tensor


@handles(np.linalg.cholesky)
def cholesky(a: Any, *, upper: bool = False) -> Any:
    factor = traced(stacked(solvers.cholesky, square(a).mT if upper else square(a)))
    return factor.mT if upper else factor


def solved(method: Callable[[Tensor, Tensor], Tensor], a: Any, b: Any) -> Any:
    """Solve for a vector, a matrix or a stack of matrices. `a` has a column for each unknown."""
    a, b = as_tensor(a), as_tensor(b)
    right = b[:, None] if b.ndim == 1 else b
    if right.shape[-2] != a.shape[-1]:
        raise ValueError(f"the shapes {a.shape} and {b.shape} do not match")
    x = stacked(method, a, right)
    return traced(x[..., 0] if b.ndim == 1 else x)


@handles(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    return solved(solvers.solve, traced(square(a)), b)


@handles(np.linalg.inv)
def inv(a: Any) -> Any:
    return solve(a, np.eye(square(a).shape[-1]))


@handles(np.linalg.slogdet)
def slogdet(a: Any) -> SlogdetResult:
    def of_one(matrix: Tensor) -> Tensor:
        if not solvers.is_lower(matrix) and not solvers.is_lower(matrix.T):
            return np.array(solvers.eliminate(matrix, np.eye(len(matrix)))[1:])
        diagonal = traced(np.diag(matrix))
        sign, size = (
            product(apply_ufunc("sign", diagonal)),
            total(apply_ufunc("log", abs(diagonal))),
        )
        return as_tensor([sign, size])

    return SlogdetResult(*traced(np.moveaxis(stacked(of_one, square(a)), -1, 0)))


@handles(np.linalg.det)
def det(a: Any) -> Any:
    a = traced(square(a))
    if a.shape[-1] == 2:
        return a[..., 0, 0] * a[..., 1, 1] - a[..., 0, 1] * a[..., 1, 0]
    if a.shape[-1] == 3:  # these two keep their slopes where the matrix is singular
        return total(a[..., 0, :] * cross(a[..., 1, :], a[..., 2, :]), -1)
    sign, size = slogdet(a)
    return sign * apply_ufunc("exp", size)
