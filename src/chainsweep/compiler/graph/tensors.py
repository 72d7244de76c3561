"""Arrays of any shape, on a graph that knows only numbers and flat vectors.

A *tensor* is a float64 array. A constant entry is itself. An entry that depends on the parameters
is a NaN whose spare bits name a node and a place in it. So NumPy itself does all that merely moves
entries (views, broadcasting, indexing, assignment, stacking) and the graph never hears of it. Only
arithmetic must find nodes for the entries: a long axis becomes a vector, and short axes are
unrolled.
"""

import functools
import itertools
import math
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chainsweep.compiler.graph import sums
from chainsweep.compiler.graph.nodes import (
    CURRENT,
    MAX_ENTRIES,
    TOO_LARGE,
    Node,
    immutable,
    refuse,
    where,
)

Tensor = NDArray[np.float64]
Indices = NDArray[np.int64]

SHORT = 8  # an axis no longer than this is unrolled
FEW = 64  # and so is an array of short axes, up to this many entries
MAX_STRIPS = 32  # lines along the longest axis that may each become a vector of their own
LONG_RUN = 16  # entries, on average, that are better moved as runs than one by one

# From the top, an entry's bits are 16 of a tag, 20 of a node's id and 28 of a place.
TAG, ID_BITS, PLACE_BITS = 0x7FFD, 20, 28

_as_float, _as_word = struct.Struct("d"), struct.Struct("q")


def _word(node: Node) -> int:
    return TAG << 48 | node.id << PLACE_BITS


def varying(tensor: Tensor) -> NDArray[np.bool_]:
    """Which entries depend on the parameters."""
    return tensor.view(np.int64) >> 48 == TAG


def varies(tensor: NDArray[Any]) -> bool:
    if tensor.dtype != np.float64 or (tensor.size > 10_000 and not np.isnan(tensor.max())):
        return False  # which is quicker to see for large data
    return bool(varying(tensor).any())


def finite_or_varying(tensor: Tensor) -> NDArray[np.bool_]:
    return np.isfinite(tensor) | varying(tensor)


def split(tensor: Tensor) -> tuple[Indices, Indices]:
    """The ids of the nodes that varying entries name, and the places in them."""
    words = tensor.view(np.int64)
    return (words >> PLACE_BITS) & (2**ID_BITS - 1), words & (2**PLACE_BITS - 1)


def entry_of(number: Node) -> float:
    if number.op == "constant":
        return number.value
    word = _word(number.inputs[0]) + number.value if number.op == "slice" else _word(number)
    return _as_float.unpack(_as_word.pack(word))[0]


def number_at(entry: float) -> Node:
    """The node for one entry."""
    graph = CURRENT.get()
    if entry == entry or (word := _as_word.unpack(_as_float.pack(entry))[0]) >> 48 != TAG:
        return graph.constant(entry)
    source = graph.nodes[(word >> PLACE_BITS) & (2**ID_BITS - 1)]
    return graph.slice(source, word & (2**PLACE_BITS - 1), 1)


def tensor_of(node: Node, size: int | None = None) -> Tensor:
    """A node as a flat tensor. A number is repeated `size` times."""
    if node.size == 1:
        return np.full(1 if size is None else size, entry_of(node))
    if node.op == "constant":
        return node.value.copy()
    first = _word(node.inputs[0]) + node.value if node.op == "slice" else _word(node)
    return np.arange(first, first + node.size).view(np.float64)


def _step(tensor: Tensor) -> int | None:
    """1 if flat entries are a run of one vector, 0 if they repeat one entry, otherwise None."""
    words = tensor.view(np.int64)
    first, span = int(words[0]), int(words[-1]) - int(words[0])
    if span == 0 or (span == len(words) - 1 and first >> 48 == TAG):
        step = min(span, 1)
        return step if (words[1:] - words[:-1] == step).all() else None
    return None


def vector_at(tensor: Tensor) -> Node:
    """The node for flat entries. If they are all the same it is a number."""
    graph, step = CURRENT.get(), _step(tensor)
    if step == 0:
        return number_at(tensor[0])
    if step == 1:
        source, start = split(tensor[:1])
        return graph.slice(graph.nodes[source[0]], int(start[0]), len(tensor))
    return gather(tensor) if varies(tensor) else graph.data(tensor)


def sources_of(tensor: Tensor) -> tuple[Node, ...]:
    nodes, ids = CURRENT.get().nodes, split(tensor[varying(tensor)])[0]
    if not len(ids):
        return ()
    lowest = int(ids.min())
    return tuple(nodes[lowest + at] for at in np.flatnonzero(np.bincount(ids - lowest)).tolist())


def run_starts(tensor: Tensor) -> Indices:
    """Where flat entries do not just go on along one vector."""
    words = tensor.view(np.int64)
    follows = (words[1:] == words[:-1] + 1) & varying(tensor[1:])
    return np.flatnonzero(np.append(True, ~follows)[: len(tensor)])


def _are_long(starts: Indices, length: int) -> bool:
    return 0 < len(starts) <= min(FEW, length // LONG_RUN)


def gather(tensor: Tensor) -> Node:
    """A new vector that holds flat entries, whatever they are."""
    op = "runs" if _are_long(run_starts(tensor), len(tensor)) else "gather"
    return CURRENT.get().node(op, sources_of(tensor), len(tensor), immutable(tensor))


def is_unrolled(shape: Sequence[int]) -> bool:
    """Whether an array is so small that each entry is a node of its own."""
    size = math.prod(shape)
    return size <= SHORT or (size <= FEW and max(shape) <= SHORT)


def _in_strips(shape: Sequence[int], operands: Sequence[Tensor]) -> bool:
    """Whether to make a vector of each line along the longest axis, or one of all entries."""
    count = math.prod(shape) // max(shape)
    if count == 1 or count > min(MAX_STRIPS, max(4, max(shape) // 4)):
        return False
    steps = [_step(x.reshape(-1)) for x in operands if varies(x)]
    return None in steps or 1 not in steps


def _strips(tensor: Tensor) -> Iterator[Tensor]:
    """Views of the lines along the longest axis."""
    lines = np.moveaxis(tensor, int(np.argmax(tensor.shape)), -1)
    return (lines[index] for index in np.ndindex(lines.shape[:-1]))


def elementwise(formula: Callable[..., Node], *operands: Tensor) -> Tensor:
    """Apply a function of nodes to arrays, with NumPy's broadcasting."""
    entries = np.broadcast(*operands)
    shape, size = entries.shape, entries.size
    if size > MAX_ENTRIES:  # before any copy is made
        refuse(TOO_LARGE)
    if is_unrolled(shape):
        rows = entries if len(operands) > 1 else zip(operands[0].flat)
        results = [entry_of(formula(*map(number_at, row))) for row in rows]
        return np.array(results, np.float64).reshape(shape)
    full = [x if x.shape == shape else np.broadcast_to(x, shape) for x in operands]
    if not _in_strips(shape, full):
        nodes = [
            number_at(x.item()) if x.size == 1 else vector_at(spread.reshape(-1))
            for x, spread in zip(operands, full, strict=True)
        ]
        return tensor_of(formula(*nodes), size).reshape(shape)
    result = np.empty(shape)
    for out, *lines in zip(*map(_strips, [result, *full]), strict=True):
        out[:] = tensor_of(formula(*map(vector_at, lines)), len(out))
    return result


def maximum(a: Node, b: Node) -> Node:
    """The larger of two, or NaN if either is."""
    return where((a >= b) | a.graph.apply("not_equal", a, a), a, b)


COMBINE: dict[str, Callable[[Node, Node], Node]] = {
    "sum": Node.__add__,
    "max": maximum,
    "prod": Node.__mul__,
}


def pairwise(combine: Callable[[Any, Any], Any], terms: Sequence[Any]) -> Any:
    """Reduce as a balanced tree, whose branches do not wait for each other."""
    if len(terms) == 1:
        return terms[0]
    half = (len(terms) + 1) // 2
    return combine(pairwise(combine, terms[:half]), pairwise(combine, terms[half:]))


def _reduce_all(op: str, tensor: Tensor) -> Node:
    if is_unrolled(tensor.shape):
        return pairwise(COMBINE[op], [number_at(entry) for entry in tensor.flat])
    lines = _strips(tensor) if _in_strips(tensor.shape, [tensor]) else [tensor.reshape(-1)]
    total = sums.total if op == "sum" else functools.partial(CURRENT.get().reduce, op)
    return pairwise(COMBINE[op], [total(vector_at(line), len(line)) for line in lines])


def reduce(op: str, tensor: Tensor, axes: Sequence[int]) -> Tensor:
    """The `sum`, `max` or `prod` along some axes, which are dropped."""
    kept = [axis for axis in range(tensor.ndim) if axis not in axes]
    shape = tuple(tensor.shape[axis] for axis in kept)
    count, length = math.prod(shape), math.prod(tensor.shape[axis] for axis in axes)
    if not tensor.size:
        return getattr(np.zeros(tensor.shape), op)(tuple(axes))[...]
    if count == 1 and op != "prod":
        return np.full(shape, entry_of(_reduce_all(op, tensor)))
    layers = tensor.transpose(*axes, *kept).reshape(length, *shape)
    if length <= SHORT or length <= min(MAX_STRIPS, count // 4):
        each = [layers[at, ...] for at in range(length)]
        return elementwise(lambda *terms: pairwise(COMBINE[op], terms), *each[:1], *each[1:])
    if count <= MAX_STRIPS and op != "prod":
        totals = [entry_of(_reduce_all(op, line)) for line in layers.reshape(length, count).T]
        return np.reshape(totals, shape)
    if op == "sum":
        groups = np.tile(np.arange(count), length)
        return accumulate(layers.reshape(-1), groups, count).reshape(shape)
    half = length // 2
    halved = elementwise(COMBINE[op], layers[:half], layers[half : 2 * half])
    return reduce(op, np.concatenate([halved, layers[2 * half :]]), [0])


def _interleaved(groups: Indices, count: int) -> Indices:
    """Each group's first term, then each one's second, and so on, so that no addition waits.

    This is done within blocks that fit a cache. The terms of one group keep their order.
    """
    places = np.arange(len(groups))
    blocks = places // 4096
    by_group = np.argsort(keys := blocks * count + groups, kind="stable")
    first = np.append(True, np.diff(keys[by_group]) > 0)
    turns = np.empty_like(places)
    turns[by_group] = places - np.maximum.accumulate(places * first)
    return np.argsort(blocks * 4096 + turns, kind="stable")


def _accumulate_runs(tensor: Tensor, groups: Indices, starts: Indices, count: int) -> Tensor:
    """Add up terms whose groups come in a few runs, as a stencil's do, by adding whole vectors."""
    totals, ends = np.zeros(count), np.append(starts[1:], len(tensor))
    lows, highs = groups[starts], groups[ends - 1] + 1
    for low, high in itertools.pairwise(np.union1d(lows, highs)):
        firsts = (starts + low - lows)[(lows <= low) & (high <= highs)]
        if terms := [tensor[first : first + high - low] for first in firsts]:
            totals[low:high] = functools.reduce(add, terms)
    return totals


def accumulate(tensor: Tensor, groups: Indices, count: int) -> Tensor:
    """Sum flat entries by group, as `np.bincount` does with weights."""
    nonzero = tensor.view(np.int64) != 0
    tensor, groups = tensor[nonzero], groups[nonzero]
    totals, sizes = np.zeros(count), np.bincount(groups, minlength=count)
    starts = np.flatnonzero(np.diff(groups, prepend=-2) != 1)
    if len(starts) <= MAX_STRIPS and _are_long(starts, len(tensor)):
        return _accumulate_runs(tensor, groups, starts, count)
    alone = sizes[groups] == 1
    totals[groups[alone]] = tensor[alone]
    tensor, groups = tensor[~alone], groups[~alone]
    shared = np.flatnonzero(sizes > 1)
    if len(tensor) <= FEW or len(shared) == 1:
        for group in shared:
            totals[group] = entry_of(_reduce_all("sum", tensor[groups == group]))
        return totals
    order = _interleaved(groups, count)
    tensor, targets = tensor[order], (np.cumsum(sizes > 1) - 1)[groups[order]]
    value = immutable(tensor), immutable(targets)
    totals[shared] = tensor_of(
        CURRENT.get().node("scatter", sources_of(tensor), len(shared), value)
    )
    return totals


add = functools.partial(elementwise, Node.__add__)
multiply = functools.partial(elementwise, Node.__mul__)
negative = functools.partial(elementwise, Node.__neg__)
