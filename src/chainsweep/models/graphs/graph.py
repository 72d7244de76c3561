"""`ModelGraph`: what is needed of a PyMC or NumPyro model, as functions of its free coordinates."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from chainsweep.errors import InputError
from chainsweep.models.graphs.variables import Outline
from chainsweep.settings import Floats


class ModelGraph(ABC):
    """Its variables go by the library's names. It is pickled for workers before any call."""

    library: str  # as `compiled_by` names it
    variables: Outline  # the parameters, and then the deterministic values
    has_observations: bool  # or any other factor beside its priors
    centre: Floats | None = None  # of the library's own starts, if it has one

    @abstractmethod
    def fingerprint(self) -> str:
        """A hash of all its operations and data, and of the library's version."""

    @abstractmethod
    def why_no_gradient(self) -> str:
        """Why the library cannot differentiate it, or "" if it can."""

    @abstractmethod
    def on_tracer(self, names: Sequence[str] | None) -> Callable[[Any], Any]:
        """A function for the tracer, which gives these variables, or with None the log density."""

    @abstractmethod
    def density(self, has_gradient: bool, is_hot: bool) -> Callable[[Floats], Sequence[Any]]:
        """The library's log density, and any gradient. It `is_hot` if chains will call it."""

    @abstractmethod
    def values(self, names: Sequence[str], is_hot: bool) -> Callable[[Floats], Sequence[Any]]:
        """The library's values of these variables."""

    @abstractmethod
    def freed(self, given: Mapping[str, Floats], rest: Floats) -> Floats:
        """The point at which some parameters have these values. The others keep their `rest`."""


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
