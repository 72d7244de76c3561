"""Keys that give a target's coordinates uneven scales."""

import numpy as np
from pydantic import Field

from chainsweep.compiler.simd.elementary import exp
from chainsweep.compiler.simd.random import generator, variates
from chainsweep.compiler.simd.ziggurat import NORMAL
from chainsweep.mcmc.targets.base import Target
from chainsweep.settings import Floats, Index, Number


class Scaled(Target):
    """The law of `scales()` times a draw from the target's standard form."""

    later_keys = frozenset({"first_scale", "scale_spread", "problem_seed"})

    # The limits keep fourth moments finite.
    first_scale: Number = Field(
        1.0, ge=1e-20, le=1e20, description="Multiplies the first coordinate."
    )
    scale_spread: Number = Field(
        0.0, ge=0, le=10, description="Multiplies each coordinate by exp(this × a fixed normal)."
    )
    problem_seed: Index = Field(0, description="Seeds the random scales, and any rotation.")

    @property
    def is_scaled(self) -> bool:
        return self.first_scale != 1 or self.scale_spread > 0

    def scales(self) -> Floats:
        """One for each coordinate. Targets with the same keys and dimension share them."""
        scales = np.ones(self.dimension)
        if self.scale_spread:
            rng = generator(["scales", self.problem_seed])
            scales = exp(self.scale_spread * variates(rng, NORMAL, self.dimension))
        scales[0] *= self.first_scale
        return scales
