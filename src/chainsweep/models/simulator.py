"""`Simulator`: how a model's true values and data are drawn, and the likelihood of each datum."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

if TYPE_CHECKING:
    from chainsweep.compiler.packing import Packing
    from chainsweep.compiler.recording import Recording

Values = dict[str, Any]  # arrays and numbers by name, in the user's units
Draw = Callable[[np.random.Generator, Values], Values]
UNNAMED = ""  # stands for the name of a likelihood that is a bare array


class Likelihood(Protocol):
    def pointwise(self, values: Values) -> Values:
        """The log likelihood of each of the model's observations, for these parameters."""

    def recording(self, values: "Packing", data: "Packing") -> "Recording":
        """The same, end to end, from packed values and for any such data. Or a `TraceError`."""


@dataclass(frozen=True)
class Simulator:
    """It may have any of its parts."""

    draw_prior: Draw | None = None  # true values, given those that are fixed
    draw_data: Draw | None = None  # given true values
    likelihood: Likelihood | None = None
    observed: Callable[[], Mapping[str, Any]] = dict  # the real data, perhaps among others

    def over(self, other: "Simulator") -> "Simulator":
        """With the other's parts where it has none."""
        return Simulator(
            self.draw_prior or other.draw_prior,
            self.draw_data or other.draw_data,
            self.likelihood or other.likelihood,
            lambda: {**other.observed(), **self.observed()},
        )
