"""`ModelGraph`: what is needed of a PyMC or NumPyro model, as functions of its free coordinates."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from chainsweep.errors import InputError
from chainsweep.models.graphs.variables import Outline
from chainsweep.models.simulator import Values
from chainsweep.settings import Floats


class ModelGraph(ABC):
    """Its variables go by the library's names. It is pickled for workers before any call."""

    library: str  # as `compiled_by` names it
    variables: Outline  # the parameters, and then the deterministic values
    observed_names: list[str]
    observed: Values  # their data
    simulated: set[str]  # those of its arguments that a user's simulator replaces
    factors: list[str]  # the terms of its density that are no variable's
    centre: Floats | None = None  # of the library's own starts, if it has one

    @abstractmethod
    def fingerprint(self) -> str:
        """A hash of all its operations and data, and of the library's version."""

    @abstractmethod
    def why_no_gradient(self) -> str:
        """Why the library cannot differentiate it, or "" if it can."""

    @abstractmethod
    def on_tracer(self, names: Sequence[str] | None, data: Values) -> Callable[..., Any]:
        """A function for the tracer, which gives these variables, or with None the log density.

        It takes x, and then other data in place of each of these examples.
        """

    @abstractmethod
    def density(self, has_gradient: bool, is_hot: bool) -> Callable[[Floats], Sequence[Any]]:
        """The library's log density, and any gradient. It `is_hot` if chains will call it."""

    @abstractmethod
    def values(self, names: Sequence[str], is_hot: bool) -> Callable[[Floats], Sequence[Any]]:
        """The library's values of these variables."""

    @abstractmethod
    def freed(self, given: Mapping[str, Floats], rest: Floats) -> Floats:
        """The point at which some parameters have these values. The others keep their `rest`."""

    @abstractmethod
    def with_data(self, data: Values) -> Self:
        """With other values of some observed variables."""

    @abstractmethod
    def simulate(self, rng: np.random.Generator, given: Values, names: Sequence[str]) -> Values:
        """Draw these variables, latent or observed, when some latent ones are given."""

    @abstractmethod
    def pointwise(self, values: Values) -> Values:
        """The log likelihood of each observation, when the parameters have these values."""

    @abstractmethod
    def pointwise_on_tracer(self, values: Values, data: Values) -> Callable[..., Any]:
        """The same for the tracer. It takes others in place of all these examples, in order."""


def refuse_discrete(names: Iterable[str]) -> None:
    if names := list(names):
        raise InputError(
            f"{', '.join(names)}: a discrete latent variable cannot be sampled; sum it out of the"
            " model, as a mixture distribution does, or give it observed values"
        )


def refuse_subsample(name: str) -> None:
    raise InputError(
        f"{name} makes the log density random, as a minibatch or a simulator does; a chain needs"
        " the exact density of all the data"
    )
