"""A Stan program's log density, recorded for our compiler by running the program on its tensors."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from chainsweep.compiler.errors import TraceError
from chainsweep.compiler.graph.nodes import CURRENT, GraphBudget
from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.record.arrays import as_tensor, traced
from chainsweep.compiler.recording import Recording, record
from chainsweep.models.stan.translation import constraints
from chainsweep.models.stan.translation.interpreter import Interpreter
from chainsweep.models.stan.translation.syntax import Syntax, parse
from chainsweep.models.stan.translation.target import LogDensity, itself
from chainsweep.models.stan.translation.values import StanValue, Untranslatable

MOST_NODES = 20_000  # more would take longer to compile than stanli takes to sample


def record_program(code: str, data: Mapping[str, Any], size: int) -> Recording:
    """As a function of Stan's `size` free coordinates, and up to a constant.

    The program and its data must be ones that Stan accepts. A `TraceError` names the line of
    whatever is not covered.
    """
    blocks, density = parse(code), LogDensity()

    def log_density(x: Any) -> Any:
        graph = CURRENT.get()
        graph.budget, graph.in_handler = GraphBudget(MOST_NODES), True
        density.summands.clear()
        _run(Interpreter(blocks.get("functions", ()), density), blocks, data, as_tensor(x))
        return traced(density.value()[0])

    try:
        return record(log_density, size, is_library=lambda _: True)
    except TraceError as error:
        is_ours = isinstance(error.__cause__, Untranslatable)
        cause = str(error.__cause__) if is_ours else error.cause.partition("; use arrays")[0]
        raise TraceError(cause, f"line {density.line}") from error


def _run(
    program: Interpreter,
    blocks: Mapping[str, tuple[Syntax, ...]],
    data: Mapping[str, Any],
    x: Tensor,
) -> None:
    turns, density = program.turns, program.density
    for name, declared in program.declarations(blocks.get("data", ())):
        entries = np.asarray(data[name], float).reshape(1, *declared.shape)
        program.bind(name, StanValue(declared.kind, entries))
    program.run(*blocks.get("transformed data", ()))
    for name, declared in program.declarations(blocks.get("parameters", ())):
        value, log_jacobian, x = constraints.constrained(declared, x)
        program.bind(name, value)
        density.add(turns, itself, log_jacobian.reshape(1, -1))
    if len(x):
        raise Untranslatable("the parameters were read as having too few free coordinates")
    program.run(*(transformed := blocks.get("transformed parameters", ())))
    for name, declared in program.declarations(transformed):
        for formula, *operands in constraints.checks(declared, program.scope[name].held):
            density.require(turns, formula, *operands)
    program.run(*blocks.get("model", ()))
