"""A Stan program, recorded for our compiler by running it on the tracer's tensors.

The program and its data must be ones that Stan accepts. A recording is a function of Stan's `size`
free coordinates. A `TraceError` names the line of whatever is not covered.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from chainsweep.compiler.errors import TraceError
from chainsweep.compiler.graph.nodes import CURRENT, GraphBudget
from chainsweep.compiler.graph.tensors import Tensor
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


def record_density(code: str, data: Mapping[str, Any], size: int) -> Recording:
    """Its log density, up to a constant. The code must have no generated quantities."""

    def finish(program: Interpreter, blocks: Blocks) -> Any:
        program.run(*blocks.get("model", ()))
        return traced(program.density.value()[0])

    return _recorded(code, data, size, finish)


def record_outputs(code: str, data: Mapping[str, Any], size: int) -> Recording:
    """All its outputs end to end, each in C's order. It raises where Stan would refuse some."""

    def finish(program: Interpreter, blocks: Blocks) -> Any:
        _run_checked(program, blocks.get(GENERATED, ()))
        fail_where(traced(program.density.totals()[1])[0] > 0, ValueError("Stan refuses it"))
        statements = (x for name in STORED for x in blocks.get(name, ()))
        outputs = (program.scope[name].held for name, _ in program.declarations(statements))
        return traced(np.concatenate([each.entries for each in outputs], axis=None))

    return _recorded(code, data, size, finish)


def _recorded(
    code: str, data: Mapping[str, Any], size: int, finish: Callable[[Interpreter, Blocks], Any]
) -> Recording:
    blocks, density = parse(code), LogDensity()

    def function(x: Any) -> Any:
        graph = CURRENT.get()
        graph.budget, graph.in_handler = GraphBudget(MOST_NODES), True
        density.summands.clear()
        program = Interpreter(blocks.get("functions", ()), density)
        _run_to_the_model(program, blocks, data, as_tensor(x))
        return finish(program, blocks)

    try:
        return record(function, size, is_library=lambda _: True)
    except TraceError as error:
        is_ours = isinstance(error.__cause__, Untranslatable)
        cause = str(error.__cause__) if is_ours else error.cause.partition("; use arrays")[0]
        raise TraceError(cause, f"line {density.line}") from error


def _run_to_the_model(
    program: Interpreter, blocks: Blocks, data: Mapping[str, Any], x: Tensor
) -> None:
    for name, declared in program.declarations(blocks.get(DATA, ())):
        entries = np.asarray(data[name], float).reshape(1, *declared.shape)
        program.bind(name, StanValue(declared.kind, entries))
    program.run(*blocks.get("transformed data", ()))
    for name, declared in program.declarations(blocks.get(PARAMETERS, ())):
        value, log_jacobian, x = constraints.constrained(declared, x)
        program.bind(name, value)
        program.density.add(program.turns, itself, log_jacobian.reshape(1, -1))
    if len(x):
        raise Untranslatable("the parameters were read as having too few free coordinates")
    _run_checked(program, blocks.get(TRANSFORMED, ()))


def _run_checked(program: Interpreter, block: tuple[Syntax, ...]) -> None:
    """Stan holds a block's variables to their types only as it ends."""
    program.run(*block)
    for name, declared in program.declarations(block):
        for formula, *operands in constraints.checks(declared, program.scope[name].held):
            program.density.require(program.turns, formula, *operands)
