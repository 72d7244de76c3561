"""The integral of a subprogram over [0, 1]. Its routines are in `numerics/quadrature.py`."""

from typing import Any

import numpy as np

from chainsweep.compiler.derive.reverse import Cotangents
from chainsweep.compiler.emit.module import EntryWriter
from chainsweep.compiler.emit.routines import Index
from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import Node
from chainsweep.compiler.graph.operation import Routine
from chainsweep.compiler.graph.subprograms import Subprogram, joined
from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.operations import iteration
from chainsweep.compiler.operations.iteration import SolverCall, solver_node
from chainsweep.compiler.simd.lanes import WORD


def integrate(program: Subprogram, tolerances: Tensor) -> Tensor:
    """The integral, which is NaN if it cannot be found, and its estimated error."""
    return t.tensor_of(solver_node("integral", [t.gather(tolerances)], [program], 4))[:2]


def _routines() -> Any:
    from chainsweep.compiler.numerics import quadrature  # slow to import

    return quadrature


def _shared(call: SolverCall, node: Node) -> list[str]:
    """The arguments that both routines take."""
    programs, rule = node.value[0], _routines()
    switches = iteration.switches(programs[0])
    work = 4 + rule.POINTS + 2 * len(switches) + max(len(each.results) for each in programs)
    return [
        call.function(programs[0].giving(programs[0].results, switches)),
        "ptr %memory",
        call.writer.address(node.inputs[0]),
        f"i64 {len(switches)}",
        call.scratch("panels", rule.MOST_PANELS * rule.ROW),
        call.scratch("integrals", 1),
        call.scratch("work", work),
    ]


def _arguments(writer: EntryWriter, node: Node) -> list[Any]:
    return [writer.address(node), *_shared(SolverCall(writer, node), node)]


def _code(b: Any, *arguments: Any, is_replay: int = 0) -> None:
    _routines().integrate(b, *arguments, Index(b, WORD(is_replay)))


def _vjp(cotangents: Cotangents, node: Node) -> None:
    (program,), (bar, _, guard, masked) = node.value[0], cotangents.as_tensor(node)
    back = iteration.backward(program, program.results)
    crossing = iteration.backward(program, iteration.margins(program), masked=True)
    targets, programs = (
        joined([back.targets, crossing.targets]),
        [program, back.program, crossing.program],
    )
    slopes = solver_node("integral_reverse", [node.inputs[0], node], programs, len(targets))
    finite = cotangents.finite if masked else np.asarray
    bars = t.multiply(bar[:1], finite(t.tensor_of(slopes)[: len(targets)]))
    cotangents.distribute(targets, bars, guard, masked)


def _reverse_arguments(writer: EntryWriter, node: Node) -> list[Any]:
    call, backward = SolverCall(writer, node), node.value[0][1:]
    pairs = [(call.function(each), f"i64 {len(each.results) - 1}") for each in backward]
    return [writer.address(node), *pairs, writer.address(node.inputs[1]), *_shared(call, node)]


def _reverse_code(b: Any, out: Any, back: Any, crossing: Any, solution: Any, *shared: Any) -> None:
    function, memory, _, switches, panels, _, work = shared
    _code(b, solution, *shared, is_replay=1)
    _routines().pull_back(
        b, out, solution, function, *back, *crossing, memory, switches, panels, work
    )


Routine(
    "integral",
    vjp=_vjp,
    code=_code,
    arguments=_arguments,
    unbounded=True,
    cost=lambda node: iteration.work_of_calls(node, 100),
)
Routine("integral_reverse", code=_reverse_code, arguments=_reverse_arguments, unbounded=True)
