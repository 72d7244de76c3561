"""A NumPyro model with its arguments, as JAX's functions of one vector of free coordinates."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers, prng_key
from numpyro.distributions import Unit, biject_to
from numpyro.infer import init_to_uniform
from numpyro.infer.util import constrain_fn, potential_energy

from chainsweep.models.graphs.graph import ModelGraph, refuse_discrete, refuse_subsample
from chainsweep.models.graphs.jaxpr_rules import evaluate, in_64_bits
from chainsweep.models.graphs.variables import DIAGONAL_LAST, FREE_SHAPE, SHAPE, Outline
from chainsweep.models.simulator import Values
from chainsweep.settings import Floats, digest
from chainsweep.usercode.hashing.values import state_of


class NumPyroGraph(ModelGraph):
    library = "jax"

    @in_64_bits
    def __init__(self, model: Callable[..., Any], arguments: Mapping[str, Any]) -> None:
        self.model, self.arguments = model, arguments
        self.simulated: set[str] = set()  # the arguments that a user's simulator replaces
        self.variables: Outline = {}
        try:
            jax.eval_shape(self._read_sites)
        except (AttributeError, jax.errors.TracerArrayConversionError):
            # It was written for JAX's arrays. NumPy's came first since they may also give sizes.
            self.arguments = jax.tree.map(_as_jax, dict(arguments))
            jax.eval_shape(lambda: self._read_sites())
        shapes = {at: keys[FREE_SHAPE] for at, keys in self.variables.items() if FREE_SHAPE in keys}
        self.free_shapes, self.x = shapes, np.zeros(sum(map(math.prod, shapes.values())))

    def _seeded(self, data: Values | None = None, key: Any = 0) -> Callable[[], Any]:
        """`data` replace arguments, or else the values of observed sites."""
        arguments = {name: at for name, at in (data or {}).items() if name in self.simulated}
        model = partial(self.model, **{**self.arguments, **arguments})
        sites = {name: at for name, at in (data or {}).items() if name not in arguments}
        return handlers.seed(handlers.condition(model, sites) if sites else model, key)

    def _sites(
        self, value_at: Callable[..., Any], data: Values | None = None, key: Any = 0
    ) -> dict[str, Any]:
        model = handlers.substitute(self._seeded(data, key), substitute_fn=value_at)
        return handlers.trace(model).get_trace()

    def _read_sites(self) -> None:
        sites = self._sites(_any_value)
        latent = {name: site for name, site in sites.items() if _is_latent(site)}
        observed = {name: site for name, site in sites.items() if site.get("is_observed")}
        self.factors = [name for name, site in observed.items() if _is_factor(site)]
        self.observed_names = [name for name in observed if name not in self.factors]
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

    def _log_density(self, x: Any, data: Values | None = None) -> Any:
        return -potential_energy(self._seeded(data), (), {}, self._free(x))

    def _values(self, names: Sequence[str], x: Any, data: Values | None = None) -> list[Any]:
        values = constrain_fn(self._seeded(data), (), {}, self._free(x), return_deterministic=True)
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
    def on_tracer(self, names: Sequence[str] | None, data: Values) -> Callable[..., Any]:
        function = self._log_density if names is None else partial(self._values, names)
        jaxpr = jax.make_jaxpr(lambda x, *given: function(x, dict(zip(data, given, strict=True))))
        staged = jaxpr(self.x, *data.values())
        return lambda *inputs: evaluate(staged, inputs)

    def density(self, has_gradient: bool, is_hot: bool) -> Callable[[Floats], Sequence[Any]]:
        if has_gradient:
            return _compiled(jax.value_and_grad(self._log_density), is_hot)
        return _compiled(lambda x: [self._log_density(x)], is_hot)

    def values(self, names: Sequence[str], is_hot: bool) -> Callable[[Floats], Sequence[Any]]:
        return _compiled(partial(self._values, names), is_hot)

    @cached_property
    def _jitted(self) -> dict[str, Callable[..., Any]]:
        """Each is compiled for the names and shapes that it is given."""
        return {
            "freed": _compiled(self._freed, False),
            "simulated": _compiled(self._simulated, True, static_argnums=2),
            "pointwise": _compiled(self._pointwise, False),
        }

    def freed(self, given: Mapping[str, Floats], rest: Floats) -> Floats:
        return np.array(self._jitted["freed"](dict(given), np.asarray(rest, float)))

    def _freed(self, given: Mapping[str, Floats], x: Any) -> Any:
        for name in filter(given.__contains__, self.free_shapes):  # a bound may be an earlier one
            values = constrain_fn(self._seeded(), (), {}, free := self._free(x))
            site = self._sites(lambda site, values=values: values.get(site["name"]))[name]
            free[name] = biject_to(site["fn"].support).inv(jnp.asarray(given[name]))
            x = jnp.concatenate([jnp.ravel(part) for part in free.values()])
        return x

    @cached_property
    def observed(self) -> Values:  # type: ignore[override]
        def values() -> Values:
            sites = self._sites(_any_value)
            return {name: sites[name]["value"] for name in self.observed_names}

        found = _compiled(values, False)() if self.observed_names else {}
        return {name: np.asarray(found[name]) for name in self.observed_names}

    def with_data(self, data: Values) -> Self:
        return type(self)(partial(_conditioned, self.model, data), self.arguments)

    def simulate(self, rng: np.random.Generator, given: Values, names: Sequence[str]) -> Values:
        found = self._jitted["simulated"](rng.integers(2**63), given, tuple(names))
        return dict(zip(names, map(np.asarray, found), strict=True))

    def _simulated(self, seed: Any, given: Values, names: Sequence[str]) -> list[Any]:
        def value_at(site: Mapping[str, Any]) -> Any:
            if site["name"] not in names or not site.get("is_observed"):
                return given.get(site["name"])
            # Outside a plate, a distribution may have fewer axes than its observations.
            shape, law = jnp.shape(site["value"]), site["fn"]
            batch = jnp.broadcast_shapes(shape[: len(shape) - law.event_dim], law.batch_shape)
            return law.expand(batch).sample(prng_key())

        sites = self._sites(value_at, key=jax.random.key(seed))
        return [sites[name]["value"] for name in names]

    def pointwise(self, values: Values) -> Values:
        found = map(np.asarray, self._jitted["pointwise"](values, {}))
        return dict(zip(self.observed_names, found, strict=True))

    def _pointwise(self, values: Values, data: Values) -> list[Any]:
        sites = self._sites(lambda site: values.get(site["name"]), data)
        return [sites[name]["fn"].log_prob(sites[name]["value"]) for name in self.observed_names]

    @in_64_bits
    def pointwise_on_tracer(self, values: Values, data: Values) -> Callable[..., Any]:
        def function(*inputs: Any) -> Any:
            own, given = inputs[: len(values)], inputs[len(values) :]
            return self._pointwise(
                dict(zip(values, own, strict=True)), dict(zip(data, given, strict=True))
            )

        staged = jax.make_jaxpr(function)(*values.values(), *data.values())
        return lambda *inputs: evaluate(staged, inputs)


read = NumPyroGraph


@in_64_bits
def prior_sites(model: Callable[..., Any], arguments: Values) -> tuple[Values, Collection[str]]:
    """A value of each random variable, and the names of those that are observed."""
    sites = handlers.trace(handlers.seed(partial(model, **arguments), 0)).get_trace()
    drawn = {name: site for name, site in sites.items() if site["type"] == "sample"}
    values = {name: np.asarray(site["value"]) for name, site in drawn.items()}
    return values, [name for name, site in drawn.items() if site["is_observed"]]


def _conditioned(model: Callable[..., Any], data: Values, /, **arguments: Any) -> Any:
    return handlers.condition(model, data)(**arguments)


def _is_factor(site: Mapping[str, Any]) -> bool:
    law = site["fn"]
    while hasattr(law, "base_dist"):  # as within a plate
        law = law.base_dist
    return isinstance(law, Unit)


def _compiled(function: Callable[..., Any], is_hot: bool, **jit: Any) -> Callable[..., Any]:
    options = {} if is_hot else {"xla_backend_optimization_level": 0}
    return in_64_bits(jax.jit(function, compiler_options=options, **jit))


def _as_jax(value: Any) -> Any:
    is_numbers = isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
    return jnp.asarray(value) if is_numbers else value


def _is_latent(site: Mapping[str, Any]) -> bool:
    return site["type"] == "sample" and not site["is_observed"]


def _any_value(site: Mapping[str, Any]) -> Any:
    """One that needs no draw from the prior, which may be improper."""
    return init_to_uniform(site) if _is_latent(site) else None
