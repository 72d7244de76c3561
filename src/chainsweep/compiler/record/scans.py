"""`chainsweep.scan` while a function is being recorded: its step is run once, on stand-ins."""

import copy
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import Node, call, refuse, where
from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.record.arrays import entries_of, from_parts, is_complex, is_logical, traced
from chainsweep.compiler.record.fission import Fission
from chainsweep.compiler.record.subprograms import Body, trace_tensors
from chainsweep.compiler.scanning import Step, checked, leaves, mapped, shapes


class _Leaves:
    """Nested containers of numbers and arrays, as a list of tensors. A complex leaf is two."""

    def __init__(self, tree: Any) -> None:
        self.tree, self.shapes = tree, shapes(tree)
        self.logical = {path for path, leaf in leaves(tree).items() if is_logical(leaf)}
        self.complex = {path for path, leaf in leaves(tree).items() if is_complex(leaf)}

    def tensors(self, tree: Any) -> list[Tensor]:
        """Those of a tree of the same form."""
        found, tensors = leaves(tree), []
        for path in self.shapes:
            entries = entries_of(found[path])
            tensors += [entries.real, entries.imag] if path in self.complex else [entries.real]
        return list(map(np.copy, tensors))

    def rebuilt(self, tensors: Iterator[Tensor]) -> Any:
        found = {}
        for path in self.shapes:
            found[path] = traced(next(tensors), path in self.logical)
            if path in self.complex:
                found[path] = from_parts(found[path], traced(next(tensors)))
        return mapped(lambda path, _: found[path], self.tree)

    def widen(self, tree: Any) -> None:
        """Let a boolean become a number, or a number complex, if it is so in another tree."""
        other = _Leaves(tree)
        self.logical, self.complex = self.logical & other.logical, self.complex | other.complex


def _traced_step(step: Step, carry: _Leaves, rows: _Leaves) -> tuple[Body, _Leaves, _Leaves]:
    """The body, whose results are the carry and then the output, and the forms of those two."""
    outputs, widened = list[_Leaves](), copy.copy(carry)

    def run(*tensors: Tensor) -> list[Tensor]:
        given = iter(tensors)
        following, output = checked(step(carry.rebuilt(given), rows.rebuilt(given)), carry.shapes)
        outputs.append(_Leaves(output))
        if outputs[-1].shapes != outputs[0].shapes:
            refuse("the branches of a scan's step return outputs of different shapes")
        outputs[0].widen(output)
        widened.widen(following)
        return [*carry.tensors(following), *outputs[0].tensors(output)]

    examples = [x.shape for x in carry.tensors(carry.tree)]
    body = trace_tensors(run, examples + [x.shape[1:] for x in rows.tensors(rows.tree)])
    if (widened.logical, widened.complex) != (carry.logical, carry.complex):
        return _traced_step(step, widened, rows)
    return body, carry, outputs[0]


def _pieces(tensor: Tensor, lead: int = 0) -> list[Tensor]:
    """An array after its first `lead` axes, as one flat vector or, if it is small, many numbers."""
    shape = tensor.shape[lead:]
    flat = tensor.reshape(*tensor.shape[:lead], math.prod(shape))
    if t.is_unrolled(shape):
        return [flat[..., at : at + 1] for at in range(flat.shape[-1])]
    return [flat]


def _assembled(pieces: Iterator[Tensor], like: Tensor, *lead: int) -> Tensor:
    """The inverse, which takes as many pieces as an array like this one has."""
    taken = [next(pieces) for _ in _pieces(like)]
    return np.concatenate([np.empty((*lead, 0)), *taken], axis=-1).reshape((*lead, *like.shape))


def _first_failure(numbers: Tensor, kinds: int) -> Node:
    """The first of some numbers from 0 to `kinds` that is not 0."""
    if kinds > 1:
        ranks = np.arange(len(numbers), dtype=np.float64)[::-1]
        numbers = t.elementwise(
            lambda x, rank: where(x, x + (kinds + 1) * rank, 0.0), numbers, ranks
        )
    top = t.number_at(t.reduce("max", numbers, [0]).item())
    return top - (kinds + 1) * call("floor", (top + 0.5) / (kinds + 1)) if kinds > 1 else top


def record_scan(step: Step, first: Any, data: Any, length: int, reverse: bool) -> tuple[Any, Any]:
    inputs, order = _Leaves(data), slice(None, None, -1 if reverse else 1)
    body, carry, output = _traced_step(step, _Leaves(first), inputs)
    firsts, arguments = carry.tensors(first), iter(body.program.arguments)
    following, results = body.results[: len(firsts)], body.results[len(firsts) :]
    if not length:
        return carry.rebuilt(iter(firsts)), output.rebuilt(np.zeros((0, *x.shape)) for x in results)
    pairs = zip(firsts, following, strict=True)
    carries = {next(arguments): x for pair in pairs for x in zip(*map(_pieces, pair), strict=True)}
    rows = {next(arguments): x for whole in inputs.tensors(data) for x in _pieces(whole[order], 1)}
    outputs = [*(x for whole in results for x in _pieces(whole)), t.tensor_of(body.failure)]
    last, stacked = Fission(body.program.depth, carries, rows, length).run(outputs)
    body.fail(_first_failure(stacked[-1].ravel(), len(body.errors)))
    ends, columns = (last[argument] for argument in carries), iter(stacked)
    return (
        carry.rebuilt(_assembled(ends, x) for x in following),
        output.rebuilt(_assembled(columns, x, length)[order] for x in results),
    )
