"""A Python model whose functions are written in `jax.numpy`.

It is a `PythonModel` in all else. The tracer follows each function's jaxpr. Failing that, the
compiled density calls JAX as a `primitive`, with JAX's own derivative.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property, partial, wraps
from typing import Any, Self

import jax
import numpy as np

from chainsweep.compiler.graph.nodes import CURRENT
from chainsweep.compiler.primitive import Primitive
from chainsweep.compiler.record.arrays import Traced
from chainsweep.compiler.record.sandbox import SANDBOX
from chainsweep.models.graphs.jaxpr_rules import evaluate, in_64_bits
from chainsweep.models.graphs.recognising import uses_jax
from chainsweep.models.model import Compiled, Extras
from chainsweep.models.python.functions import DENSITY, IN_THE_LOOP, takes_any_keyword
from chainsweep.models.python.loading import model_of_code
from chainsweep.models.python.model import PythonModel
from chainsweep.usercode.calling.function import UserFunction
from chainsweep.usercode.compiling.fallback import TRACER, Fallback
from chainsweep.usercode.loading.code import UserCode


class JaxFunction:
    """A function of arrays alone, which takes NumPy's or the tracer's."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self._jaxpr = cache(self._staged)
        self._jitted, self._jitted_vjp = jax.jit(function), jax.jit(self._vjp)

    @in_64_bits
    def _staged(self, *shapes: tuple[int, ...]) -> Any:
        """None if only its values can tell what it does, as when an `if` tests one."""
        with suppress(Exception):  # a fault of its own shows when it is called
            return jax.make_jaxpr(self.function, return_shape=True)(*map(np.zeros, shapes))
        return None

    @in_64_bits
    def values(self, *arrays: Any) -> Any:
        function = self._jitted if self._jaxpr(*map(np.shape, arrays)) else self.function
        return jax.tree.map(np.asarray, function(*arrays))

    def _vjp(self, cotangent: Any, *arrays: Any) -> Any:
        return jax.grad(lambda each: (cotangent * self.function(*each)).sum())(arrays)

    @in_64_bits
    def vjp(self, cotangent: Any, *arrays: Any) -> Any:
        function = self._jitted_vjp if self._jaxpr(*map(np.shape, arrays)) else self._vjp
        return jax.tree.map(np.asarray, function(np.asarray(cotangent), *arrays))

    def traced(self, *arrays: Any) -> Any:
        if not (staged := self._jaxpr(*map(np.shape, arrays))):  # it may be NumPy after all
            return SANDBOX.get().copy(self.function)(*arrays)
        return jax.tree.unflatten(jax.tree.structure(staged[1]), evaluate(staged[0], arrays))


def _by_position(own: UserFunction, taken: list[str]) -> Callable[..., Any]:
    """It takes x, or else the parameters that are `taken`."""
    keys = {key: value for key, value in own.keywords.items() if key not in taken}
    return partial(_call, own.function, keys, taken)


def _call(function: Any, keys: dict[str, Any], taken: list[str], *arrays: Any) -> Any:
    x = arrays[: len(arrays) - len(taken)]
    return function(*x, **keys, **dict(zip(taken, arrays, strict=False)))


@dataclass(frozen=True, eq=False)
class JaxCode(UserCode):
    why_called: str = ""  # why JAX runs the density, if it does

    def __getstate__(self) -> dict[str, Any]:
        return {key: at for key, at in super().__getstate__().items() if key != "in_jax"}

    @cached_property
    def in_jax(self) -> dict[tuple[str, int], JaxFunction]:
        """They are kept, since JAX would compile each anew."""
        return {}

    def function(self, name: str, dimension: int) -> UserFunction:
        own = super().function(name, dimension)
        if not uses_jax(self.members[name]):
            return own
        if name not in IN_THE_LOOP:
            return replace(own, function=wraps(own.function)(in_64_bits(own.function)))
        takes_all = takes_any_keyword(own.function)
        taken = [each for each in self.named if takes_all or each in own.keywords]
        given = {key: at for key, at in own.keywords.items() if isinstance(at, Traced)}
        taken += given  # simulated data, which must not be taken for constants
        jaxs = self.in_jax.setdefault((name, dimension), JaxFunction(_by_position(own, taken)))
        is_called = name == DENSITY and self.why_called
        traced = Primitive(jaxs.values, jaxs.vjp, ()) if is_called else jaxs.traced

        def function(*x: Any, **named: Any) -> Any:
            call = traced if CURRENT.get(None) else jaxs.values
            return call(*x, *map((named | given).__getitem__, taken))

        return replace(own, function=function, keywords={})


@dataclass(frozen=True, eq=False)
class JaxModel(PythonModel):
    user: JaxCode

    def function(self) -> Compiled:
        compiled = super().function()
        if not self.user.why_called or compiled.route != TRACER:
            return compiled
        cause = f"{self.title} cannot be traced, so jax runs it, which is slower"
        notices = f"{cause}: {self.user.why_called}", compiled.notice
        return compiled._replace(route="jax", notice="\n".join(filter(None, notices)))

    @cached_property
    def extras(self) -> Extras:  # type: ignore[override]
        extras = super().extras
        if self.user.why_called:  # JAX's gradient needs no check, and its work is not counted
            extras.pop("written_gradient", None)
            extras.pop("work", None)
        return extras

    def after(self, fallback: Fallback) -> Self:
        if fallback.function == DENSITY and (called := self.called(fallback.reason)):
            return called
        return super().after(fallback)

    def called(self, reason: str) -> Self | None:
        """The model with JAX in the tracer's place, if that gives it a gradient that it needs."""
        if self.user.why_called or self.written_gradient or self.discrete:
            return None
        model = _built(replace(self.user, why_called=reason), self.dimension)
        if isinstance(model.recordings[DENSITY], str) or model._routes[DENSITY].route != TRACER:
            return None
        try:
            for x in model.points:
                model._routes[DENSITY].function.gradient(x, np.empty(len(x)))
        except Exception:  # JAX has many ways to say that it cannot differentiate
            return None
        return replace(self, user=model.user, recordings=model.recordings)


def _fields(value: Any) -> dict[str, Any]:
    return {each.name: getattr(value, each.name) for each in fields(value)}


def _built(user: JaxCode, dimension: int | None) -> JaxModel:
    again = partial(_built, dimension=dimension)
    return replace(JaxModel(**_fields(model_of_code(user, dimension))), again=again)


def jax_code(user: UserCode) -> JaxCode:
    return JaxCode(**_fields(user))


def jax_model(user: UserCode, dimension: int | None) -> JaxModel:
    model = _built(jax_code(user), dimension)
    reason = model.recordings[DENSITY]
    return (isinstance(reason, str) and model.called(reason)) or model
