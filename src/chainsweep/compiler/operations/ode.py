"""The solution of an initial value problem. Its routines are in `numerics/`."""

import math
from typing import Any

import numpy as np

from chainsweep.compiler.derive.reverse import Cotangents
from chainsweep.compiler.emit.layout import BLEW_UP
from chainsweep.compiler.emit.module import EntryWriter
from chainsweep.compiler.emit.routines import Index, number
from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import Node, immutable, where
from chainsweep.compiler.graph.operation import Routine
from chainsweep.compiler.graph.subprograms import Subprogram, joined
from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.numerics import system as at
from chainsweep.compiler.numerics.tableaux import STAGES
from chainsweep.compiler.operations import iteration
from chainsweep.compiler.operations.iteration import SolverCall, solver_node
from chainsweep.compiler.simd.lanes import WORD

# A solve with more steps than its tape has rows is repeated, for each tapeful, in the reverse pass.
TAPE_WORDS, MOST_TAPE_WORDS, TAPE_ROWS = 2**18, 2**23, 2000


def solve(
    program: Subprogram, settings: Tensor, atol: Tensor, first: Tensor, times: Tensor
) -> tuple[Tensor, Node]:
    """The states at some times, which are NaN if the solve fails, and whether it succeeded.

    `program` takes t and y, and its first results are dy/dt. `settings` are those that `system`
    lists. A time before the start gives NaN.
    """
    n, given = len(first), immutable(joined([settings, atol, first, times]))
    back = iteration.backward(program, program.results[:n])  # it gives the Jacobian too
    size = at.SUMMARY + n + 2 * len(times) * n
    programs, targets = [program, back.program], immutable(back.targets)
    result = t.tensor_of(solver_node("ode", [t.gather(given)], programs, size, given, n, targets))
    return _parts(result, n, len(times))[1], t.number_at(result[at.SUCCESS]) > 0.0


def is_forced(program: Subprogram, states: int) -> bool:
    """Whether the slope depends on the time."""
    return program.arguments[0] in program.giving(program.results[:states]).reads()


def rejecting(log_density: Node) -> Node:
    """A log density that is -inf, and not NaN, where the solution of an ODE has blown up."""
    graph = log_density.graph
    if not any(node.op == "ode" for node in graph.nodes):
        return log_density
    blew_up = graph.slice(graph.node("blew_up", (log_density,), 2), 0, 1)
    return where(blew_up & ~(log_density < math.inf), -math.inf, log_density)


def _blew_up_code(b: Any, out: Any, memory: Any) -> None:
    out[0], memory[BLEW_UP] = memory[BLEW_UP], number(b, 0.0)


def _parts(result: Tensor, n: int, times: int) -> list[Tensor]:
    """The first slope, and the states and the slopes at the times."""
    return np.split(result[at.SUMMARY :].reshape(-1, n), [1, 1 + times])


def _system(call: SolverCall, node: Node) -> tuple[str, ...]:
    (program, *backward), given, n, *_ = node.value
    times, switches = given[at.SETTINGS + 2 * n :], iteration.switches(program)
    width, order = n + len(switches), n * (n <= at.MOST_IMPLICIT)
    words = min(max(TAPE_WORDS, TAPE_ROWS * at.row_size(n)), MOST_TAPE_WORDS)
    sizes = {"tape": max(words, at.row_size(n)), "serial": 1, "left": 1, "order": len(times)}
    sizes |= {"slopes": STAGES * width, "point": 1 + n + width, "spare": max(width, STAGES)}
    sizes |= {
        "given": len(given),
        "pulled": STAGES * max(width, *(len(each.results) for each in backward)),
    }
    sizes |= {"jacobian": order**2, "shape": 3, "factors": order**2, "pivots": order}
    return at.System(
        slope=call.function(program.giving(program.results[:n], switches)),
        pullback=call.function(backward[0]),
        memory="ptr %memory",
        asked=call.writer.address(node.inputs[0]),
        states=f"i64 {n}",
        switches=f"i64 {len(switches)}",
        times=f"i64 {len(times)}",
        rows=f"i64 {sizes['tape'] // at.row_size(n)}",
        **{name: call.scratch(name, size) for name, size in sizes.items()},
    )


def _arguments(writer: EntryWriter, node: Node) -> list[Any]:
    return [writer.address(node), _system(SolverCall(writer, node), node)]


def _code(b: Any, out: Any, system: Any, is_replay: int = 0) -> None:
    from chainsweep.compiler.numerics.stepping import solve  # slow to import

    solve(b, out, system, Index(b, WORD(is_replay)))


def _vjp(cotangents: Cotangents, node: Node) -> None:
    (program, back), given, n, targets = node.value
    first, times = np.split(given[at.SETTINGS + n :], [n])
    bar, _, guard, masked = cotangents.as_tensor(node)
    bar, (first_slope, _, slopes) = (
        _parts(bar, n, len(times))[1],
        _parts(t.tensor_of(node), n, len(times)),
    )
    crossing = iteration.backward(program, iteration.margins(program), masked=True)
    targets = joined([first, targets, crossing.targets])
    inputs, programs = (
        [node.inputs[0], node, t.gather(joined([bar, np.zeros(1)]))],
        [program, back, crossing.program],
    )
    bars = t.tensor_of(solver_node("ode_reverse", inputs, programs, len(targets), given, n))
    cotangents.distribute(targets, bars[: len(targets)], guard, masked)
    # A later time adds the slope there, and a later start takes away the first slope.
    for moved, factors, rates in (
        (times, bar, slopes),
        (given[:1], t.negative(bars[None, :n]), first_slope),
    ):
        if t.varies(moved):
            terms = t.multiply(factors, cotangents.finite(rates))
            cotangents.distribute(moved, t.reduce("sum", terms, [1]), guard, masked)


def _reverse_arguments(writer: EntryWriter, node: Node) -> list[Any]:
    call, ((_, back, crossing), _, n) = SolverCall(writer, node), node.value
    operands = [f"i64 {len(each.results) - n - 1}" for each in (back, crossing)]
    passed = [writer.address(node), _system(call, node), *map(writer.address, node.inputs[1:3])]
    bars = call.scratch("bars", (STAGES + 1) * n + 2)
    return [*passed, bars, operands[0], call.function(crossing), operands[1]]


def _reverse_code(b: Any, out: Any, system: Any, solution: Any, *others: Any) -> None:
    """Refill the tape if need be, and undo its steps, until none is left."""
    from chainsweep.compiler.numerics.adjoint import undo  # slow to import

    again, done = b.append_basic_block(), b.append_basic_block()
    b.branch(again)
    b.position_at_end(again)
    _code(b, solution, system, is_replay=1)
    undo(b, out, system, solution, *others)
    b.cbranch((at.System(*system).left[0] > 0.0).first(), again, done)
    b.position_at_end(done)


Routine(
    "ode",
    vjp=_vjp,
    code=_code,
    arguments=_arguments,
    unbounded=True,
    cost=lambda node: iteration.work_of_calls(node, 800),
)
Routine(
    "blew_up",
    code=_blew_up_code,
    arguments=lambda writer, node: [writer.address(node), "ptr %memory"],
)
Routine("ode_reverse", code=_reverse_code, arguments=_reverse_arguments, unbounded=True)
