"""The code of a product of matrices, for routines in LLVM's terms and in Numba's alike.

SIMD runs along rows, and never across the terms of a sum, so each sum is added in the same order on
any CPU. A row's last vector may run past its end, onto entries written later or never read.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from chainsweep.compiler.emit.routines import Index, counted, number, spread
from chainsweep.compiler.simd.lanes import WORD, Lanes

TILE_ROWS, TILE_LANES = 3, 16  # a tile's sums just fit AVX2's registers


def combine_rows(
    b: ir.IRBuilder,
    out: Index,
    first: Index | None,
    weights: tuple[Index, Index],
    rows: tuple[Index, Index],
    count: Any,
    length: Index,
    scale: Lanes | None = None,
) -> None:
    """out = scale (first - Σ weights[k] rows[k]), or that sum itself if `first` is None.

    The weights and the rows each come with the step from one to the next.
    """
    done: Any = 0
    for lanes, spare in (32, 28), (16, 12), (8, 4), (4, 0):  # wide, to hide an addition's latency
        with counted(b, done, length - spare, lanes) as columns:
            j = columns[0]
            start = number(b, 0.0, lanes) if first is None else first.load(j, lanes)
            with counted(b, 0, count, 1, start) as state:
                k, total = state
                weight = spread(weights[0][k * weights[1]], lanes)
                term = weight * (rows[0] + k * rows[1]).load(j, lanes)
                state[1] = total + term if first is None else total - term
            out[j] = state[1] if scale is None else state[1] * spread(scale, lanes)
        done = columns[0]


def _tile_start(b: ir.IRBuilder, start: Index, last: Index) -> Index:
    """The last tile overlaps the one before it, so as to end at the edge."""
    return Index(b, b.select(b.icmp_signed("<", start.value, last.value), start.value, last.value))


def product_code(
    b: Any, out: Any, left: Any, right: Any, rows: Any, inner: Any, width: Any
) -> None:
    """A large product goes by tiles, whose rows share what they load."""
    (a, a_row, a_column), (x, x_row, _) = left, right
    is_tall = b.icmp_signed(">=", rows.value, WORD(TILE_ROWS))
    is_wide = b.icmp_signed(">=", width.value, WORD(TILE_LANES))
    with b.if_else(b.and_(is_tall, is_wide)) as (by_tiles, by_rows):
        with by_rows, counted(b, 0, rows) as (i,):
            weights = a + i * a_row, a_column
            combine_rows(b, out + i * width, None, weights, (x, x_row), inner, width)
        with (
            by_tiles,
            counted(b, 0, width, TILE_LANES) as (j,),
            counted(b, 0, rows, TILE_ROWS) as (i,),
        ):
            i, j = _tile_start(b, i, rows - TILE_ROWS), _tile_start(b, j, width - TILE_LANES)
            with counted(b, 0, inner, 1, *[number(b, 0.0, TILE_LANES)] * TILE_ROWS) as state:
                k, *totals = state
                terms = (x + k * x_row).load(j, TILE_LANES)
                for at, total in enumerate(totals):
                    weight = spread(a[(i + at) * a_row + k * a_column], TILE_LANES)
                    state[1 + at] = total + weight * terms
            for at, total in enumerate(state[1:]):
                out[(i + at) * width + j] = total


@intrinsic
def square_product(typing: Any, out: Any, left: Any, right: Any, order: Any) -> Any:
    """The same from Numba, for the addresses of square matrices."""

    def emit(context: Any, b: ir.IRBuilder, signature: Any, values: Any) -> None:
        out, left, right, n, one = (Index(b, value) for value in (*values, WORD(1)))
        product_code(b, out, (left, n, one), (right, n, one), n, n, n)

    return types.none(out, left, right, types.int64), emit
