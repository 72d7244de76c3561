"""Roots, whose derivatives follow from the implicit function theorem. See `numerics/roots.py`."""

from typing import Any

import numpy as np
from llvmlite import ir

from chainsweep.compiler.derive import subprograms
from chainsweep.compiler.derive.reverse import Cotangents
from chainsweep.compiler.emit.module import EntryWriter
from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import Node, where
from chainsweep.compiler.graph.operation import Routine
from chainsweep.compiler.graph.subprograms import Subprogram, joined
from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.operations import iteration
from chainsweep.compiler.operations.iteration import SolverCall, solver_node
from chainsweep.compiler.operations.solvers import solve


def bracketed(program: Subprogram, given: Tensor, halves: bool) -> tuple[Tensor, Node]:
    """The root and the status. `given` is as for the routine of this name."""
    return _root("bracketed_root", program, given, 1, 6, int(halves))


def iterated(program: Subprogram, given: Tensor, size: int) -> tuple[Tensor, Node]:
    """The same for each entry of a vector. After its values, `program` may give derivatives."""
    derivatives = len(program.results) // size - 1
    return _root("iterated_root", program, given, size, 6 * size, size, derivatives)


def coupled(program: Subprogram, start: Tensor) -> tuple[Tensor, Node]:
    """The same for equations that each involve all the unknowns."""
    n, values = len(start), program.results
    jacobian = subprograms.jacobian(program).arguments
    newton = solve(jacobian, t.negative(values)[:, None])
    program = program.giving(values, newton.ravel(), jacobian.ravel())
    given = joined([start, np.zeros(1)])  # since a lone number would have no address
    return _root("coupled_root", program, given, n, 2 * len(program.results) + 3 * n, n)


def _root(
    op: str, program: Subprogram, given: Tensor, size: int, room: int, *options: int
) -> tuple[Tensor, Node]:
    result = t.tensor_of(solver_node(op, [t.gather(given)], [program], size + 1 + room, *options))
    return result[:size], t.number_at(result[size])


def _arguments(writer: EntryWriter, node: Node) -> list[Any]:
    (program,), *options = node.value
    passed = [writer.address(node), SolverCall(writer, node).function(program), "ptr %memory"]
    return [*passed, writer.address(node.inputs[0]), *(f"i64 {option}" for option in options)]


def _routine(name: str) -> Any:
    def code(*arguments: Any) -> None:
        from chainsweep.compiler.numerics import roots  # slow to import

        getattr(roots, name)(*arguments)

    return code


def _call_code(b: Any, out: Any, function: Any, memory: Any, arguments: Any) -> None:
    passed = [arguments.value, out.value, memory.value]
    kind = ir.FunctionType(ir.VoidType(), [value.type for value in passed])
    b.call(b.bitcast(function.value, kind.as_pointer()), passed)


def _called(program: Subprogram, *arguments: Tensor) -> Tensor:
    size = len(program.results)
    return t.tensor_of(solver_node("call", [t.gather(joined(arguments))], [program], size))[:size]


def _vjp(cotangents: Cotangents, node: Node) -> None:
    """Where f(x, p) = 0, dx/dp = -(df/dx)⁻¹ df/dp."""
    program = node.value[0][0]
    size = 1 if node.op == "bracketed_root" else node.value[1]
    (bar, _, guard, masked), roots = cotangents.as_tensor(node), t.tensor_of(node)[:size]
    back = iteration.backward(program, program.results[:size], masked)
    by_root, by_operands = np.split(back.program.results, [size])
    if not len(by_operands):
        return
    if node.op == "coupled_root":
        jacobian = t.tensor_of(node)[3 * size + 1 :][: size**2].reshape(size, size)
        weights = solve(jacobian.T, t.negative(bar[:size, None])).ravel()
        if masked:  # a root that was not found, and is not used, adds nothing
            weights = cotangents.finite(weights)
    else:
        slopes = _called(back.program.giving(by_root), roots, np.ones(size))
        weights = t.elementwise(
            lambda w, slope: where(abs(w) <= 0.0, 0.0, -w / slope), bar[:size], slopes
        )
    bars = _called(back.program.giving(by_operands), roots, weights)
    cotangents.distribute(back.targets, bars, guard, masked)


Routine("call", code=_call_code, arguments=_arguments, unbounded=True)
for _name in "bracketed", "iterated", "coupled":
    Routine(
        f"{_name}_root",
        vjp=_vjp,
        code=_routine(_name),
        arguments=_arguments,
        unbounded=True,
        cost=lambda node: iteration.work_of_calls(node, 6),
    )
