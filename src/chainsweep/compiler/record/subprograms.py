"""Record a user's function once, as the body of an operation that will call it many times."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from chainsweep.compiler.graph.nodes import CURRENT, Node, call
from chainsweep.compiler.graph.subprograms import Subprogram
from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.record.arrays import as_tensor, traced
from chainsweep.compiler.record.exceptions import FAIL
from chainsweep.compiler.record.paths import ATTEMPT

Shape = tuple[int, ...]


class Body(NamedTuple):
    program: Subprogram
    arguments: list[Tensor]  # these two are those of the program, in their own shapes
    results: list[Tensor]
    failure: Node  # 0, or k where Python would raise the kth of the errors
    errors: list[Exception]

    @property
    def shape(self) -> Shape:
        return self.results[0].shape

    def fail(self, failure: Node) -> None:
        """Raise as Python would, given the first `failure` of any call that was not 0."""
        for k, error in enumerate(self.errors, 1):
            FAIL.get()(call("equal", failure, k), error)


def trace_tensors(function: Callable[..., list[Tensor]], shapes: Sequence[Shape]) -> Body:
    """Record a function from tensors to a list of them. Its branches are joined by `where`."""
    program, arguments = Subprogram((), np.empty(0), CURRENT.get().depth + 1), []
    for shape in shapes:
        program, argument = program.extended(*shape)
        arguments.append(argument)
    results, failure, errors = ATTEMPT.get().body(lambda: function(*map(np.copy, arguments)))
    return Body(program.giving(*results), arguments, results, failure, errors)


def trace(function: Callable[..., Any], shapes: Sequence[Shape]) -> Body:
    """Record a function of numbers and arrays that gives one number, array or list of numbers."""

    def on_tensors(*tensors: Tensor) -> list[Tensor]:
        return [as_tensor(function(*map(traced, tensors))).copy()]

    return trace_tensors(on_tensors, shapes)
