"""The discrete Fourier transform, in a time that grows with the length's prime factors.

It is Stockham's FFT: a pass for each factor, from one buffer to another, with no reordering. Real
and imaginary parts lie apart, and SIMD runs across independent butterflies, so the bits are the
same on any CPU. Exchanging the two parts before and after a transform reverses its direction. That
gives the inverse, and the adjoint.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import add, mul
from typing import Any

import numpy as np
from llvmlite import ir

from chainsweep.compiler.derive.reverse import Cotangents
from chainsweep.compiler.emit.layout import LANES
from chainsweep.compiler.emit.module import EntryWriter
from chainsweep.compiler.emit.routines import ADDRESS, Index, counted, number, routine_text, spread
from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import CURRENT, Node, immutable
from chainsweep.compiler.graph.operation import Routine
from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.operations.matrices import place
from chainsweep.compiler.simd import trigonometry
from chainsweep.compiler.simd.lanes import WORD, Lanes

MAX_UNROLLED = 13  # a butterfly's code grows as the square of its radix
BLOCK = 4  # results of a larger butterfly that share each load
MAX_RADIX = 24  # for each lane that is in use; beyond it, a convolution is quicker


@dataclass(frozen=True)
class Parts:
    """Complex numbers, as two NumPy arrays or two sets of SIMD lanes."""

    real: Any
    imag: Any

    def __add__(self, other: "Parts") -> "Parts":
        return Parts(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: "Parts") -> "Parts":
        return Parts(self.real - other.real, self.imag - other.imag)

    def __mul__(self, factor: Any) -> "Parts":
        return Parts(self.real * factor, self.imag * factor)

    def turned(self, cos: Any, sin: Any) -> "Parts":
        """Clockwise, by an angle."""
        return Parts(self.real * cos + self.imag * sin, self.imag * cos - self.real * sin)

    def quarter_turned(self) -> "Parts":
        return Parts(self.imag, -self.real)


def cos_and_sin(k: Any, n: int) -> tuple[Tensor, Tensor]:
    """Of the angles 2πk/n. Whole quarter turns are taken out in integers, which loses nothing."""
    quarters = (8 * k + n) // (2 * n)
    angle = (4 * k - quarters * n) / n * (math.pi / 2)
    cos, sin = trigonometry.cos(angle), trigonometry.sin(angle)
    cycle = [cos, -sin, -cos, sin]
    return np.choose(quarters % 4, cycle), np.choose((quarters - 1) % 4, cycle)


@functools.lru_cache(maxsize=16)
def _twiddles(n: int) -> Tensor:
    """A row of the cosine and the sine for each n-th of a turn."""
    return immutable(np.column_stack(cos_and_sin(np.arange(n), n)))


def _radices(n: int) -> Iterator[int]:
    """Large primes come last, where runs are long enough to fill the lanes."""
    for radix in 8, 4, *range(2, math.isqrt(n) + 1):
        while n % radix == 0:
            n //= radix
            yield radix
    if n > 1:
        yield n


def is_quick(n: int, width: int) -> bool:
    """Whether a length's factors are small enough for `transform`, given the last axis's."""
    runs = itertools.accumulate(_radices(n), mul, initial=width)
    return all(x <= MAX_RADIX * min(LANES, run) for x, run in zip(_radices(n), runs, strict=False))


def _butterfly(x: list[Parts]) -> list[Parts]:
    """The transform of a few numbers."""
    radix, half, twiddles = len(x), len(x) // 2, _twiddles(len(x))
    if radix == 1:
        return x
    if radix % 2 == 0:
        even, odd = _butterfly(x[::2]), _butterfly(x[1::2])
        for k in range(1, half):
            odd[k] = odd[k].quarter_turned() if 4 * k == radix else odd[k].turned(*twiddles[k])
        return [*map(Parts.__add__, even, odd), *map(Parts.__sub__, even, odd)]
    # Results k and -k share their products, since the cosine is even and the sine is odd.
    sums = [x[j] + x[-j] for j in range(1, half + 1)]
    gaps = [(x[j] - x[-j]).quarter_turned() for j in range(1, half + 1)]
    y = [sum(sums, x[0])] * radix
    for k in range(1, half + 1):
        cos, sin = twiddles[k * np.arange(1, half + 1) % radix].T
        shared = sum(map(Parts.__mul__, sums, cos), x[0])
        opposed = t.pairwise(Parts.__add__, list(map(Parts.__mul__, gaps, sin)))
        y[k], y[-k] = shared + opposed, shared - opposed
    return y


def _of_constants(real: Tensor, imag: Tensor) -> Tensor:
    """The same passes, on arrays. The last bits of NumPy's own FFT depend on the platform."""
    (count, n, width), done = real.shape, 1
    for radix in _radices(n):
        blocks = (x.reshape(count, radix, -1, done * width).swapaxes(0, 1) for x in (real, imag))
        turns = np.arange(0, n // radix, done)[:, None]
        y = [
            each.turned(*np.moveaxis(_twiddles(n)[k * turns], -1, 0))
            for k, each in enumerate(_butterfly(list(map(Parts, *blocks))))
        ]
        real, imag = np.stack([x.real for x in y], 2), np.stack([x.imag for x in y], 2)
        done *= radix
    return np.reshape([real, imag], (2, count, n, width))


def transform(real: Tensor, imag: Tensor) -> Tensor:
    """Along the middle one of three axes. The result stacks its real and imaginary parts."""
    if real.shape[1] == 1 or not real.size:
        return np.stack([real, imag])
    if not t.varies(real) and not t.varies(imag):
        return _of_constants(real, imag)
    graph, operands = CURRENT.get(), (immutable(real), immutable(imag))
    sources, places = zip(*(place(x.reshape(1, -1), by_rows=True) for x in operands), strict=True)
    inputs = *sources, graph.data(_twiddles(real.shape[1]).ravel())
    value = operands, tuple(start for start, *_ in places), real.shape
    return t.tensor_of(graph.node("fourier", inputs, 2 * real.size, value)).reshape(2, *real.shape)


def _vjp(cotangents: Cotangents, node: Node) -> None:
    (bar, _, guard, masked), (operands, _, shape) = cotangents.as_tensor(node), node.value
    bars = transform(*bar.reshape(2, *shape)[::-1])[::-1]
    for operand, result in zip(operands, bars, strict=True):
        cotangents.distribute(operand.reshape(-1), result.reshape(-1), guard, masked)


def _twiddle(twiddles: Index, at: Index, lanes: int) -> list[Lanes]:
    return [spread((twiddles + at * 2)[part], lanes) for part in (0, 1)]


def _wrapped(at: Index, end: int, beyond: Any) -> Index:
    """`at` if it is below `end`, and else `beyond`."""
    b = at.builder
    return Index(b, b.select(b.icmp_signed("<", at.value, WORD(end)), at.value, beyond.value))


def _looped_butterfly(
    b: Any, load: Any, store: Any, twiddles: Index, radix: int, n: int, lanes: int
) -> None:
    """As `_butterfly` does for an odd radix, in code whose length does not depend on it."""
    zero, first, nothing = Index(b, WORD(0)), load(0), number(b, 0.0, lanes)
    with counted(b, 0, radix // 2 + 1, BLOCK) as (start,):
        ks = [start + at for at in range(BLOCK)]  # any past the middle only repeat their mirrors
        sums = [first.real, first.imag, nothing, nothing] * BLOCK
        with counted(b, 1, radix // 2 + 1, 1, *ks, *sums) as state:
            j, turns, sums = state[0], state[1 : BLOCK + 1], state[BLOCK + 1 :]
            x, y = load(j), load(zero + radix - j)
            total, gap = x + y, x - y
            terms: list[Any] = []
            for turn in turns:
                cos, sin = _twiddle(twiddles, turn * (n // radix), lanes)
                terms += total.real * cos, total.imag * cos, gap.real * sin, gap.imag * sin
            turns = [_wrapped(at, radix, at - radix) for at in map(add, turns, ks)]
            state[1:] = *turns, *map(add, sums, terms)
        for at, k in enumerate(ks):
            sums = state[BLOCK + 1 + 4 * at :]
            shared, opposed = Parts(*sums[:2]), Parts(*sums[2:4]).quarter_turned()
            store(k, shared + opposed)
            store(_wrapped(zero + radix - k, radix, zero), shared - opposed)


def _pass(
    b: Any, target: Any, source: Any, twiddles: Index, radix: int, done: int, n: int, width: int
) -> None:
    """Combine entries that lie a radix-th of the way apart, in runs that share their twiddles."""
    run, runs = done * width, n // (done * radix)
    lanes = min(LANES, 1 << (run.bit_length() - 1))
    with counted(b, 0, runs) as (p,), counted(b, 0, run, lanes) as (q,):
        if run % lanes:  # the last vector overlaps the one before
            q = _wrapped(q, run - lanes, Index(b, WORD(run - lanes)))
        reads = [part + (p * run + q) for part in source]
        writes = [part + (p * (radix * run) + q) for part in target]

        def load(j: Any) -> Parts:
            return Parts(*(part.load(j * (runs * run), lanes) for part in reads))

        def store(k: Any, y: Parts) -> None:
            if runs > 1 and k != 0:
                y = y.turned(*_twiddle(twiddles, p * (k * done), lanes))
            writes[0][k * run], writes[1][k * run] = y.real, y.imag

        if radix > MAX_UNROLLED:
            _looped_butterfly(b, load, store, twiddles, radix, n, lanes)
        else:
            for k, y in enumerate(_butterfly(list(map(load, range(radix))))):
                store(k, y)


@functools.cache
def _passes(n: int, width: int) -> Callable[..., None]:
    """The code that transforms each column of a matrix of this shape."""

    def code(b: Any, out: Any, source: Any, scratch: Any, twiddles: Index) -> None:
        radices = list(_radices(n))
        for at, radix in enumerate(radices):
            target = out if (len(radices) - at) % 2 else scratch
            _pass(b, target, source, twiddles, radix, math.prod(radices[:at]), n, width)
            source = target

    return code


def _arguments(writer: EntryWriter, node: Node) -> list[Any]:
    (_, starts, (count, n, width)), (*sources, twiddles) = node.value, node.inputs
    name, pair = f"fourier.{n}.{width}", ("ptr", "ptr")
    writer.module.called.update(routine_text(name, _passes(n, width), (pair, pair, pair, "ptr")))
    scratch = writer.layout.scratch(2 * n * width)
    return [
        f"ptr @{name}",
        (writer.address(node), writer.address(node, node.size // 2)),
        tuple(map(writer.address, sources, starts)),
        tuple("ptr " + writer.pointer(scratch + at) for at in (0, n * width)),
        writer.address(twiddles),
        f"i64 {count}",
        f"i64 {n * width}",
    ]


def _code(
    b: Any, passes: Any, out: Any, source: Any, scratch: Any, twiddles: Any, count: Any, size: Any
) -> None:
    callee = b.bitcast(passes.value, ir.FunctionType(ir.VoidType(), [ADDRESS] * 7).as_pointer())
    with counted(b, 0, count) as (i,):
        matrix = [part + i * size for part in (*out, *source)]
        b.call(callee, [address.value for address in (*matrix, *scratch, twiddles)])


Routine(  # its value is the two parts of its operand, where each starts, and their shape
    "fourier",
    vjp=_vjp,
    code=_code,
    arguments=_arguments,
    cost=lambda node: node.size * node.value[2][1].bit_length(),
)
