"""A NumPyro model with its arguments, as JAX's functions of one vector of free coordinates."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.distributions import biject_to
from numpyro.infer import init_to_uniform
from numpyro.infer.util import constrain_fn, potential_energy

from chainsweep.models.graphs.graph import ModelGraph, refuse_discrete, refuse_subsample
from chainsweep.models.graphs.jaxpr_rules import evaluate, in_64_bits
from chainsweep.models.graphs.variables import DIAGONAL_LAST, FREE_SHAPE, SHAPE, Outline
from chainsweep.settings import Floats, digest
from chainsweep.usercode.hashing.values import state_of


class NumPyroGraph(ModelGraph):
    library = "jax"

    @in_64_bits
    def __init__(self, model: Callable[..., Any], arguments: Mapping[str, Any]) -> None:
        self.model, self.arguments = model, arguments
        self.variables: Outline = {}
        try:
            jax.eval_shape(self._read_sites)
        except (AttributeError, jax.errors.TracerArrayConversionError):
            # It was written for JAX's arrays. NumPy's came first since they may also give sizes.
            self.arguments = jax.tree.map(_as_jax, dict(arguments))
            jax.eval_shape(lambda: self._read_sites())
        shapes = {at: keys[FREE_SHAPE] for at, keys in self.variables.items() if FREE_SHAPE in keys}
        self.free_shapes, self.x = shapes, np.zeros(sum(map(math.prod, shapes.values())))

    def _seeded(self) -> Callable[[], Any]:
        return handlers.seed(partial(self.model, **self.arguments), 0)

    def _sites(self, value_at: Callable[..., Any]) -> dict[str, Any]:
        return handlers.trace(
            handlers.substitute(self._seeded(), substitute_fn=value_at)
        ).get_trace()

    def _read_sites(self) -> None:
        sites = self._sites(_any_value)
        latent = {name: site for name, site in sites.items() if _is_latent(site)}
        self.has_observations = any(site.get("is_observed") for site in sites.values())
        refuse_discrete(name for name, site in latent.items() if site["fn"].support.is_discrete)
        for name, site in latent.items():
            shape, transform = jnp.shape(site["value"]), biject_to(site["fn"].support)
            free_shape = jnp.shape(transform.inv(site["value"]))
            self.variables[name] = {SHAPE: shape, FREE_SHAPE: free_shape, DIAGONAL_LAST: True}
        for name, site in sites.items():
            if site["type"] == "deterministic":
                self.variables[name] = {SHAPE: jnp.shape(site["value"])}
            if site["type"] == "plate" and site["args"][1] not in (None, site["args"][0]):
                refuse_subsample(f"the plate {name}")

    def _free(self, x: Any) -> dict[str, Any]:
        shapes = self.free_shapes
        parts = jnp.split(x, np.cumsum([*map(math.prod, shapes.values())])[:-1])
        return {at: part.reshape(shapes[at]) for at, part in zip(shapes, parts, strict=True)}

    def _log_density(self, x: Any) -> Any:
        return -potential_energy(self._seeded(), (), {}, self._free(x))

    def _values(self, names: Sequence[str], x: Any) -> list[Any]:
        values = constrain_fn(self._seeded(), (), {}, self._free(x), return_deterministic=True)
        return [jnp.asarray(values[name], float) for name in names]

    @in_64_bits
    def fingerprint(self) -> str:
        def whole(x: Any) -> Any:
            return self._log_density(x), self._values([*self.variables], x)

        text = jax.jit(whole).lower(self.x).as_text()
        called_back = state_of([self.model]) if "callback" in text else ""
        return digest([jax.__version__, text, called_back])

    @in_64_bits
    def why_no_gradient(self) -> str:
        try:
            jax.eval_shape(jax.grad(self._log_density), self.x)
        except (NotImplementedError, TypeError, ValueError) as error:
            return f"JAX cannot differentiate it: {error!s:.200}"
        return ""

    @in_64_bits
    def on_tracer(self, names: Sequence[str] | None) -> Callable[[Any], Any]:
        function = self._log_density if names is None else partial(self._values, names)
        jaxpr = jax.make_jaxpr(function)(self.x)
        return lambda x: evaluate(jaxpr, [x])

    def density(self, has_gradient: bool, is_hot: bool) -> Callable[[Floats], Sequence[Any]]:
        if has_gradient:
            return _compiled(jax.value_and_grad(self._log_density), is_hot)
        return _compiled(lambda x: [self._log_density(x)], is_hot)

    def values(self, names: Sequence[str], is_hot: bool) -> Callable[[Floats], Sequence[Any]]:
        return _compiled(partial(self._values, names), is_hot)

    @in_64_bits
    def freed(self, given: Mapping[str, Floats], rest: Floats) -> Floats:
        x = jnp.asarray(rest, float)
        for name in filter(given.__contains__, self.free_shapes):  # a bound may be an earlier one
            values = constrain_fn(self._seeded(), (), {}, free := self._free(x))
            site = self._sites(lambda site, values=values: values.get(site["name"]))[name]
            free[name] = biject_to(site["fn"].support).inv(jnp.asarray(given[name]))
            x = jnp.concatenate([jnp.ravel(part) for part in free.values()])
        return np.array(x)


def _compiled(function: Callable[..., Any], is_hot: bool) -> Callable[..., Any]:
    options = {} if is_hot else {"xla_backend_optimization_level": 0}
    return in_64_bits(jax.jit(function, compiler_options=options))


def _as_jax(value: Any) -> Any:
    is_numbers = isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
    return jnp.asarray(value) if is_numbers else value


def _is_latent(site: Mapping[str, Any]) -> bool:
    return site["type"] == "sample" and not site["is_observed"]


def _any_value(site: Mapping[str, Any]) -> Any:
    """One that needs no draw from the prior, which may be improper."""
    return init_to_uniform(site) if _is_latent(site) else None
