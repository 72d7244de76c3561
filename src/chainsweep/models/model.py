"""`Model`: all that the rest of the program knows of a user's target."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from chainsweep.compiler.callbacks import vector_callback
from chainsweep.compiler.function import CompiledFunction
from chainsweep.compiler.simd.random import Random, generator
from chainsweep.models.density import UserDensity, user_density
from chainsweep.models.parameters.constraints import flattened
from chainsweep.models.parameters.declaration import Parameters
from chainsweep.models.support import guesses
from chainsweep.settings import Floats
from chainsweep.usercode.compiling.fallback import PYTHON, Fallback, Routed

if TYPE_CHECKING:
    from chainsweep.models.python.trials import Trials


class Model(ABC):
    """A density on `dimension` free coordinates, which does not change once it is built.

    An implementation gives the next three attributes, `function` and `expand`. All else has a
    default. Models are pickled for workers, so compiled code must stay out of their pickles.
    """

    title: str  # what messages call it
    dimension: int
    identity: str  # a hash of what decides its draws, the same in any folder

    @abstractmethod
    def function(self) -> Routed[CompiledFunction]:
        """The C pointer to its density and gradient, its route, and why no faster one is used."""

    @abstractmethod
    def expand(self, x: Floats) -> dict[str, Any]:
        """Named arrays in the user's units."""

    # What it is, beyond a density.

    settings: Mapping[str, Any] = MappingProxyType({})  # JSON, which seeds its runs' random numbers
    parameters: Parameters | None = None  # if given, they are recorded in place of x
    discrete = False
    # Any of "start", "draw", "criterion", "precision", "dense precision" and "log_concave".
    extras: frozenset[str] = frozenset()
    written_gradient = ""  # the name of the function, if the user wrote one
    python: "Trials | None" = None  # any Python code behind it, in which faults can be located

    @cached_property
    def monitored(self) -> dict[str, tuple[int, ...]]:
        """The shapes of what is recorded with each draw, beside x or the `parameters`."""
        own = self.parameters.by_name if self.parameters else ["x"]
        values = self.expand(np.zeros(self.dimension))
        return {name: np.shape(value) for name, value in values.items() if name not in own}

    @property
    def work(self) -> float:
        """About how many multiplications an evaluation takes."""
        return 300 + 10 * self.dimension

    def value_of(self, key: str) -> Any:
        """A key or an entry of its data, for a sampler that names it. None if it has none."""
        return None

    def density(self) -> UserDensity:
        """The kernel that samplers call. Its `monitor` gives `entries`, then `monitored`."""
        monitor = vector_callback(lambda x: [v for k, v in self.expand(x).items() if k != "x"])
        density = user_density(self.dimension, self.function().function)
        return density._replace(monitor_function=monitor)

    def entries(self, x: Floats) -> Floats:
        """Those of all its `parameters`, end to end."""
        values = self.expand(x)
        return flattened(values[each.name] for each in self.parameters or ())

    def guesses(self) -> Iterator[Floats]:
        """Points that may lie in the support, the likeliest first."""
        return guesses(self.dimension, generator("guesses"))

    def vectors(self, name: str, rng: Random, count: int) -> Floats:
        """Rows from its "start" or "draw", if `extras` has that."""
        raise NotImplementedError

    def gaussian_part(self) -> dict[str, Floats]:
        """Its precision Q and mean in the eigenbasis of Q, with the rotation if Q is dense."""
        raise NotImplementedError

    # How it is compiled.

    @property
    def compiled_by(self) -> str:
        return self.function().route

    def obstacle_to_compiling(self) -> str | None:
        """Why some of it runs as plain Python, if some does."""
        return f"{self.title} runs as plain Python" if self.compiled_by == PYTHON else None

    def obstacle_to_gradient(self) -> str:
        """Why it has no gradient, or "" if it has one."""
        return ""

    def notice(self) -> str | None:
        """What its user should be told of how it runs."""
        return self.obstacle_to_compiling()

    # Checks of the compiled code against its source.

    @property
    def source_hash(self) -> str:
        """A hash of its source, which a fallback leaves as it is."""
        return self.identity

    def compare(self, points: Iterable[Floats], states: Floats | None = None) -> Fallback | None:
        """Return the first mismatch at some points, if there is one.

        Far out, a mismatch may matter only if it recurs among the `states` of a finished chain.
        """
        return None

    def after(self, fallback: Fallback) -> Self:
        """A new model, with a new identity, on the next route. Needed only if `compare` is."""
        raise NotImplementedError

    def automatic_gradient(self, x: Floats) -> Floats | None:
        """A second gradient, to hold a written one against."""
        return None
