"""A Stan program, recorded for our compiler by running it on the tracer's tensors.

The program and its data must be ones that Stan accepts. A recording is a function of Stan's `size`
free coordinates. A `TraceError` names the line of whatever is not covered. Any of the data that are
`given` are recorded as stand-ins.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from chainsweep.compiler.any_data import stand_ins
from chainsweep.compiler.errors import TraceError
from chainsweep.compiler.graph.nodes import CURRENT, GraphBudget
from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.packing import Packing
from chainsweep.compiler.record.arrays import as_tensor, traced
from chainsweep.compiler.record.dispatch import fail_where
from chainsweep.compiler.recording import Recording, record
from chainsweep.models.stan.source import DATA, GENERATED, PARAMETERS, TRANSFORMED
from chainsweep.models.stan.translation import constraints
from chainsweep.models.stan.translation.interpreter import Interpreter
from chainsweep.models.stan.translation.syntax import Syntax, parse
from chainsweep.models.stan.translation.target import LogDensity, itself
from chainsweep.models.stan.translation.values import StanValue, Untranslatable

STORED = PARAMETERS, TRANSFORMED, GENERATED
MOST_NODES = 20_000  # more would take longer to compile than stanli takes to sample

Blocks = Mapping[str, tuple[Syntax, ...]]


def record_density(
    code: str, data: Mapping[str, Any], size: int, given: Packing | None = None
) -> Recording:
    """Its log density, up to a constant. The code must have no generated quantities."""

    def finish(program: Interpreter, blocks: Blocks, x: Any) -> Any:
        _constrain(program, blocks, as_tensor(x))
        program.run(*blocks.get("model", ()))
        return traced(program.density.value()[0])

    return _recorded(code, data, size, finish, given)


def record_outputs(
    code: str,
    data: Mapping[str, Any],
    size: int,
    given: Packing | None = None,
    names: Sequence[str] | None = None,
) -> Recording:
    """Some outputs, or all, end to end and in C's order. It raises where Stan would refuse any."""

    def finish(program: Interpreter, blocks: Blocks, x: Any) -> Any:
        _constrain(program, blocks, as_tensor(x))
        program.skips_random = bool(names)
        _run_checked(program, blocks.get(GENERATED, ()), names)
        fail_where(traced(program.density.totals()[1])[0] > 0, ValueError("Stan refuses it"))
        statements = (x for name in STORED for x in blocks.get(name, ()))
        wanted = names or [name for name, _ in program.declarations(statements)]
        return _end_to_end(program, wanted)

    return _recorded(code, data, size, finish, given)


def record_quantity(
    code: str, data: Mapping[str, Any], name: str, values: Packing, given: Packing
) -> Recording:
    """One output that takes no random numbers, from the parameters' own `values`."""

    def finish(program: Interpreter, blocks: Blocks, row: Any) -> Any:
        _bind(program, blocks.get(PARAMETERS, ()), values.unpacked(row))
        program.run(*blocks.get(TRANSFORMED, ()))
        program.skips_random = True
        program.run(*blocks.get(GENERATED, ()))
        return _end_to_end(program, [name])

    return _recorded(code, data, values.size, finish, given)


def _recorded(
    code: str,
    data: Mapping[str, Any],
    size: int,
    finish: Callable[[Interpreter, Blocks, Any], Any],
    given: Packing | None,
) -> Recording:
    blocks, density = parse(code), LogDensity()

    def function(x: Any) -> Any:
        graph = CURRENT.get()
        graph.budget, graph.in_handler = GraphBudget(MOST_NODES), True
        density.summands.clear()
        program = Interpreter(blocks.get("functions", ()), density)
        _bind(program, blocks.get(DATA, ()), {**data, **(stand_ins(given) if given else {})})
        program.run(*blocks.get("transformed data", ()))
        return finish(program, blocks, x)

    try:
        return record(function, size, is_library=lambda _: True)
    except TraceError as error:
        is_ours = isinstance(error.__cause__, Untranslatable)
        cause = str(error.__cause__) if is_ours else error.cause.partition("; use arrays")[0]
        raise TraceError(cause, f"line {density.line}") from error


def _bind(program: Interpreter, block: Sequence[Syntax], values: Mapping[str, Any]) -> None:
    for name, declared in program.declarations(block):
        entries = as_tensor(values[name]).reshape(1, *declared.shape)
        program.bind(name, StanValue(declared.kind, entries))


def _end_to_end(program: Interpreter, names: Sequence[str]) -> Any:
    return traced(np.concatenate([program.scope[name].held.entries for name in names], axis=None))


def _constrain(program: Interpreter, blocks: Blocks, x: Tensor) -> None:
    """Run the blocks of the parameters and the transformed parameters."""
    for name, declared in program.declarations(blocks.get(PARAMETERS, ())):
        value, log_jacobian, x = constraints.constrained(declared, x)
        program.bind(name, value)
        program.density.add(program.turns, itself, log_jacobian.reshape(1, -1))
    if len(x):
        raise Untranslatable("the parameters were read as having too few free coordinates")
    _run_checked(program, blocks.get(TRANSFORMED, ()))


def _run_checked(
    program: Interpreter, block: tuple[Syntax, ...], names: Sequence[str] | None = None
) -> None:
    """Stan holds a block's variables to their types only as it ends. With `names`, only those."""
    program.run(*block)
    for name, declared in program.declarations(block):
        if names and name not in names:
            continue
        for formula, *operands in constraints.checks(declared, program.scope[name].held):
            program.density.require(program.turns, formula, *operands)
