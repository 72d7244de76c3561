"""The base of targets that are written in NumPy, and that the tracer compiles and differentiates.

So that every CPU gives the same bits, what is not traced (a draw, or a constant in the potential)
uses only arithmetic, square roots and the functions of `compiler`.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from chainsweep.compiler.simd.random import Random, variates
from chainsweep.compiler.simd.ziggurat import NORMAL
from chainsweep.mcmc.protocols import Density, KnownMoments
from chainsweep.mcmc.targets.base import Scaled
from chainsweep.settings import Floats
from chainsweep.usercode.inspection.libraries import is_library


def _is_not_a_target(names: Mapping[str, Any]) -> bool:
    """Whether the tracer is to leave a module as it is. It copies the targets' own code."""
    return is_library(names) and not str(names.get("__name__")).startswith(__package__)


class Marginals(NamedTuple):
    """Each is a number or has one for each coordinate."""

    mean: Floats | float
    variance: Floats | float
    fourth: Floats | float  # about the mean


class TracedTarget(Scaled):
    """A subclass gives the potential, draws and marginals of its standard form, before scaling."""

    default_start: ClassVar[str] = "own"

    def potential(self, x: Floats) -> Any:
        """U, which is minus the log density."""
        raise NotImplementedError

    def standard_draws(self, rng: Random, count: int) -> Floats:
        raise NotImplementedError

    def marginals(self) -> Marginals:
        raise NotImplementedError

    def normals(self, rng: Random, count: int) -> Floats:
        return variates(rng, NORMAL, count, self.dimension)

    @cached_property
    def _compiled(self) -> Any:
        from chainsweep.compiler.program import compile_density  # planning needs no tracer
        from chainsweep.compiler.recording import record

        potential, shrink = self.potential, 1 / self.scales() if self.is_scaled else 1.0
        recording = record(lambda x: -potential(x * shrink), self.dimension, _is_not_a_target)
        return compile_density(recording)

    def density(self, eigenbasis: bool = False) -> Density:
        from chainsweep.compiler.function import with_own_workspace

        return with_own_workspace(self._compiled)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what is cached: the addresses of compiled code hold only in this process."""
        keys = {key: getattr(self, key) for key in type(self).model_fields}
        return super().__getstate__() | {"__dict__": keys}

    def draw(self, rng: Random, count: int) -> Floats:
        return self.standard_draws(rng, count) * self.scales()

    @property
    def drawing_work(self) -> float:
        return 2 * self.dimension

    def known_moments(self) -> KnownMoments:
        (mean, variance, fourth), scales = self.marginals(), self.scales()
        return KnownMoments(mean * scales, np.sqrt(variance) * scales, fourth * scales**4)

    def own_start(self, rng: Random) -> Floats:
        """A standard normal, scaled. From further out, steep walls would stop most samplers."""
        return self.normals(rng, 1)[0] * self.scales()

    @property
    def work(self) -> float:
        return 10 * self.dimension


class WarpedNormal(TracedTarget):
    """A one-to-one map of a standard normal z, where U is |z|²/2 plus a term of mean 0."""

    def known_moments(self) -> KnownMoments:
        return super().known_moments()._replace(lp=-self.dimension / 2)
