"""A function inside an operation, by way of an operation that calls it once."""

import math
import pickle

import numpy as np
import pytest
from llvmlite import ir
from tracing import trace as compiled

from chainsweep.compiler.derive.subprograms import jacobian, pullback
from chainsweep.compiler.emit.subprograms import define
from chainsweep.compiler.errors import TraceError
from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import CURRENT
from chainsweep.compiler.graph.operation import OPERATIONS, Routine
from chainsweep.compiler.program import compile_density
from chainsweep.compiler.record import subprograms
from chainsweep.compiler.record.arrays import as_tensor, traced
from chainsweep.compiler.record.paths import reached
from chainsweep.compiler.recording import record
from chainsweep.usercode.inspection.libraries import is_library


@pytest.fixture(autouse=True)
def _operation(monkeypatch):
    def code(b, function, *addresses):
        kind = ir.FunctionType(ir.VoidType(), [x.value.type for x in addresses])
        b.call(b.bitcast(function.value, kind.as_pointer()), [x.value for x in addresses])

    def arguments(writer, node):
        places = writer.address(node.inputs[0]), writer.address(node)
        return [define(writer, node.value[0]), *places, "ptr %memory"]

    def vjp(cotangents, node):
        (program, x), (bar, _, guard, masked) = node.value, cotangents.as_tensor(node)
        longer, seed = program.extended(len(program.results))
        back = pullback(program, seed, masked)
        bars = once(longer.giving(back.arguments, back.outer), np.append(x, bar[: len(seed)]))
        cotangents.distribute(np.append(x, back.targets), bars, guard, masked)

    monkeypatch.setitem(OPERATIONS, "once", None)
    Routine("once", code=code, arguments=arguments, vjp=vjp, unbounded=True)


def once(program, x):
    inputs, size = (t.gather(np.append(x, 0.0)), *program.operands()), len(program.results)
    return t.tensor_of(CURRENT.get().node("once", inputs, size + 1, (program, x)))[:size]


def _called(function, x):
    body = subprograms.trace(function, [x.shape])
    program = body.program.giving(*body.results, t.tensor_of(body.failure))
    results = once(program, as_tensor(x).reshape(-1))
    body.fail(t.number_at(results[-1]))
    return traced(results[:-1].reshape(body.shape))


def _slopes(function, x):
    program = subprograms.trace(function, [x.shape]).program
    by = jacobian(program)
    return traced(once(program.giving(by.arguments, by.outer), as_tensor(x)))


class Calls(type):
    """The tracer copies no instance of a metaclass, so these stay as they are."""


Ours = Calls("Ours", (), {"called": staticmethod(_called), "slopes": staticmethod(_slopes)})
Ours.reached = staticmethod(lambda: traced(t.entry_of(reached())))


def branching(x, call):
    scale = np.exp(x[0])

    def inner(v):
        if v[0] > x[1]:
            return call(lambda w: np.sin(w * scale) * v[1], v * v)
        return np.sqrt(x[1] - v[0]) * v * x[2:]

    return call(inner, x[2:] * x[0]).sum()


def failing(x, call):
    try:
        return call(lambda v: math.log(v[0] - x[1]) * math.exp(900 * v[1]), x[2:])
    except ValueError:
        return x[0] ** 2
    except OverflowError:
        return x[0] ** 3


@pytest.mark.parametrize("model", [branching, failing])
def test_a_body_has_the_value_and_the_gradient_of_a_plain_call(model):
    recording = record(lambda x: model(x, Ours.called), 14, is_library)
    ours = compile_density(pickle.loads(pickle.dumps(recording)))
    plain = compiled(lambda x: model(x, lambda function, v: function(v)), 14)
    for x in np.random.default_rng(0).normal(size=(30, 14)):
        found, expected = np.empty((2, 14))
        assert ours.value_and_grad(x, found) == pytest.approx(plain.value_and_grad(x, expected))
        np.testing.assert_allclose(found, expected)


def test_the_jacobian_is_by_the_arguments_and_by_what_is_closed_over():
    def slopes(x):
        return Ours.slopes(lambda v: [x[2] * v[0] * v[1], x[2] * v[1] + x[3] * v[0]], x[:2])

    compiled(slopes, 4, gradient=False).values(np.array([2.0, 3, 5, 7]), out := np.empty(8))
    assert out.tolist() == [15, 10, 7, 5, 6, 0, 3, 2]


def test_a_value_that_escapes_from_a_body_is_refused():
    def model(x):
        kept = []
        Ours.called(lambda v: kept.append(v[0] * x[0]) or v, x)
        return kept[0]

    with pytest.raises(TraceError, match="is used outside it"):
        compiled(model, 2)


def test_what_is_reached_depends_on_the_branches_and_failures_before_it_alone():
    def model(x):
        def inner(v):
            math.sqrt(v[1])
            return Ours.reached() if v[0] > 0 else 0.0

        early = Ours.reached()
        return [early, Ours.called(inner, x[1:]) if x[0] > 0 else 0.0]

    function = compiled(model, 3, gradient=False)
    for x in np.random.default_rng(0).normal(size=(20, 3)):
        function.values(x, out := np.empty(2))
        assert out.tolist() == [1, (x > 0).all()]
