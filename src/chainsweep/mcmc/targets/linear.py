"""The simulator of a built-in target whose data are y = Ax + a normal error."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from chainsweep.compiler.simd.random import Random, generator, variates
from chainsweep.compiler.simd.ziggurat import NORMAL
from chainsweep.models.simulator import Simulator, Values
from chainsweep.settings import Floats


class LinearData(NamedTuple):
    matrix: Floats  # for x in the user's units
    y: Floats
    noise: float

    def simulator(self, prior: Callable[[Random], Floats]) -> Simulator:
        return Simulator(
            draw_prior=lambda rng, fixed: {"x": prior(_ours(rng))},
            draw_data=self._draw_data,
            likelihood=self,
            observed=lambda: {"y": self.y},
        )

    def _draw_data(self, rng: np.random.Generator, values: Values) -> Values:
        errors = self.noise * variates(_ours(rng), NORMAL, len(self.y))
        return {"y": (self.matrix * values["x"]).sum(axis=1) + errors}

    def _terms(self, x: Any, y: Any) -> Any:
        z = (y - self.matrix @ x) / self.noise
        return -0.5 * z * z - math.log(self.noise * math.sqrt(2 * math.pi))

    def pointwise(self, values: Values) -> Values:
        return {"y": self._terms(values["x"], self.y)}

    def recording(self, values: Any, data: Any) -> Any:
        from chainsweep.compiler.any_data import stand_ins  # planning needs no tracer
        from chainsweep.compiler.recording import record

        def terms(row: Any) -> Any:
            return self._terms(values.unpacked(row)["x"], stand_ins(data).get("y", self.y))

        return record(terms, values.size, lambda _: True)


def _ours(rng: np.random.Generator) -> Random:
    """Our own generator gives the same numbers on every CPU."""
    return generator(["simulation", int(rng.integers(2**63))])
