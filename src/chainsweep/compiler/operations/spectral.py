"""Eigenvalues and singular values of stacks of matrices. They rise, and each vector is a row.

The vectors' derivative divides a difference of cotangents by the gap between two values. Where the
values repeat that is 0 / 0, and its limit is not zero: for V f(w) V' it holds the slope of f. No
cotangent at that point shows it. So the vectors' cotangents are computed a second time, from values
that are a small step apart. Only quotients that have lost their digits are taken from there, and
those are right to about seven. The step is as long as the model's curvature allows, which a third
pass measures. The value itself is never changed.
"""

import dataclasses
import math

import numpy as np

from chainsweep.compiler.derive.substitution import between, substituted
from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.frozen import FrozenGraph
from chainsweep.compiler.graph.nodes import Node, call, where
from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.linalg import clusters, spectral
from chainsweep.compiler.linalg.spectral import padded
from chainsweep.compiler.operations.flat import Reversal, flat_routine, leading
from chainsweep.compiler.operations.matrices import products

DECOMPOSITIONS = ("eigh", "svd")
MAX_COPIED = 2000  # nodes, beyond which the copy stops at the next decomposition


def _parts(flat: Tensor, count: int, n: int, length: int) -> tuple[Tensor, Tensor]:
    values, vectors = flat[: count * n], flat[count * n : count * n * (length + 1)]
    return values.reshape(count, n), vectors.reshape(count, n, length)


def _own_node(values: Tensor) -> Node:
    """The values as the model reads them: apart from the vectors, so that they can be replaced."""
    return t.gather(np.append(values, 0.0))


def _result(node: Node, count: int, n: int, length: int) -> tuple[Tensor, Tensor]:
    values, vectors = _parts(t.tensor_of(node), count, n, length)
    if t.varies(values):
        values = t.tensor_of(_own_node(values))[:-1].reshape(count, n)
    return values, vectors


def _recomputed(bars: Tensor, old: Node, new: Node) -> Tensor:
    """Cotangents at other values. Comparisons stand, so that no cut-off is crossed.

    In a long chain of decompositions, each copy would hold all the later ones. There the next one
    ends it, which is right if by then the vectors have made a matrix such as a square root.
    """
    nodes = between(old, bars, lambda x: x.op in ("less", "less_equal"))
    if len(nodes) > MAX_COPIED:
        first = min([x.id for x in nodes if x.op in DECOMPOSITIONS], default=math.inf)
        last = max([x.id for x in nodes if x.op == "mixing"], default=0)  # the same one's reverse
        nodes = [x for x in nodes if not first <= x.id <= last]
    return substituted(bars, old, new, nodes)


def _mixed(reversal: Reversal, count: int, n: int, length: int) -> tuple[Tensor, ...]:
    """The symmetric cotangent in the vectors' basis; the parted values; cotangents there; spans."""
    values, vectors = _parts(t.tensor_of(reversal.node), count, n, length)
    (slopes, bars), sizes = _parts(reversal.bar, count, n, length), (count, n, length)
    own, (values, vectors) = _own_node(values), map(reversal.finite, (values, vectors))
    probed = _probed(values.size + 1, 0, values, count, n)
    spans = _straight(count, 0, values, slopes, _recomputed(slopes, own, probed), count, n)
    apart = _parted(values.size + 1, 0, values, slopes, bars, spans, *sizes)
    again = _recomputed(bars, own, apart)
    given = values, slopes, vectors, bars, products(vectors, bars.mT), apart, again, spans
    mixed = _mixing(values.size * n + n, 0, *given, *sizes)
    return leading(mixed, count, n, n), leading(apart, count, n), again, leading(spans, count, 1)


def eigh(a: Tensor) -> tuple[Tensor, Tensor]:
    """From the lower triangles. All is NaN if an entry there is not finite."""
    count, n, _ = a.shape
    size = padded(count * n * (n + 1)) + (2 * n + 3) * padded(n)
    node = _eigh(size, count * n * n * (3 * n + 150), a, count, n, False, operands=[a])
    return _result(node, count, n, n)


def _eigh_vjp(reversal: Reversal, a: Tensor) -> list[Tensor]:
    count, n, _ = a.shape
    vectors = reversal.finite(_parts(t.tensor_of(reversal.node), count, n, n)[1])
    slopes, bars = _parts(reversal.bar, count, n, n)
    if bars.view(np.int64).any():
        half = products(_mixed(reversal, count, n, n)[0], vectors)
    else:
        half = t.multiply(slopes[..., None], vectors)
    return [np.tril(t.multiply(products(vectors.mT, half), 2.0 - np.eye(n)))]


def svd(columns: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """From the transposes of tall or square matrices: values, left and right vectors, and a sign.

    The sign is 1. Any further vectors are multiplied by it, since they too are arbitrary.
    """
    count, n, m = columns.shape
    last = count * n * (m + n + 1)
    size = padded(last + 1) + (n + 1) * (padded(m) + padded(n))
    cost = 8 * count * n * n * (m + n + 50)
    node = _svd(size, cost, columns, count, n, m, False, operands=[columns])
    values, vectors = _result(node, count, n, m + n)
    return values, vectors[..., :m], vectors[..., m:], t.tensor_of(node)[last, ...]


def _quotient(a: Node, b: Node) -> Node:
    return where(call("equal", a, 0.0), 0.0, a / b)


def _svd_vjp(reversal: Reversal, columns: Tensor) -> list[Tensor]:
    count, n, m = columns.shape
    values, vectors = map(reversal.finite, _parts(t.tensor_of(reversal.node), count, n, m + n))
    (slopes, bars), u, v = _parts(reversal.bar, count, n, m + n), vectors[..., :m], vectors[..., m:]
    if not bars.view(np.int64).any():
        return [products(t.multiply(slopes[..., None], v).mT, u)]
    mixed, apart, again, spans = _mixed(reversal, count, n, m + n)
    # The other terms divide by a value or by a sum of two, so they need care only near zero.
    is_null = t.elementwise(
        lambda s, top, span: s <= clusters.STEP * where(top < span, span, top),
        values,
        values[:, -1:],
        spans,
    )
    values = t.elementwise(where, is_null, apart, values)[..., None]
    bars = t.elementwise(where, is_null[..., None], again, bars)
    by_u, by_v = products(bars[..., :m], u.mT), products(bars[..., m:], v.mT)
    turns = t.elementwise(Node.__sub__, by_u, by_v)
    skew = t.elementwise(
        lambda a, b, s, r: 0.5 * _quotient(a - b, s + r), turns, turns.mT, values, values.mT
    )
    half = products(t.add(mixed, skew), u)
    if m > n:
        outside = t.elementwise(Node.__sub__, bars[..., :m], products(by_u, u))
        half = t.add(half, t.elementwise(_quotient, outside, values))
    return [products(v.mT, half)]


def with_scrambled_signs(graph: FrozenGraph) -> FrozenGraph | None:
    """The same with random signs for all its eigenvectors and singular vectors, if it has any."""
    rows = list(graph.rows)
    for at, (op, inputs, size, value) in enumerate(rows):
        if op in DECOMPOSITIONS:
            operands, arguments, cost = value
            rows[at] = op, inputs, size, (operands, (*arguments[:-1], 1), cost)
    return None if rows == list(graph.rows) else dataclasses.replace(graph, rows=tuple(rows))


_eigh = flat_routine("eigh", spectral.eigh, _eigh_vjp)
_svd = flat_routine("svd", spectral.svd, _svd_vjp)
_probed = flat_routine("probed_values", clusters.probed)
_straight = flat_routine("straight_spans", clusters.straight)
_parted = flat_routine("parted_values", clusters.parted)
_mixing = flat_routine("mixing", clusters.mixing)
