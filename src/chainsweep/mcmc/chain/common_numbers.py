"""Couple any sampler, by giving each step of two chains the same random numbers.

Two steps may use different amounts of them, as two trees of NUTS do. So every step is seeded
afresh: the chains stay in time, and neither uses a number twice.
"""

from functools import partial

import numpy as np

from chainsweep.compiler.jit import specialise
from chainsweep.compiler.simd.random import Random, generator, seed_sequence
from chainsweep.compiler.simd.words import seeded_streams
from chainsweep.mcmc.chain.run import Run
from chainsweep.mcmc.protocols import Density
from chainsweep.mcmc.samplers.base import Kernel
from chainsweep.mcmc.state import State, arrays_in, move


def _step(sampler: Kernel, density: Density, state: State, h: float, rng: Random) -> None:
    if sampler.step(density, state, h, rng).accepted:
        move(state)


class CommonNumbers:
    def __init__(
        self, run: Run, density: Density, states: tuple[State, State], h: float, lag: int
    ) -> None:
        target, sampler = run.setup.target, run.setup.sampler
        self.lag, self.entropy = lag, seed_sequence(run.noise_key("pair")).entropy
        self.rng = generator("seeded at each step", target.dimension)
        inputs = [(sampler.kernel(target), density, state, h, self.rng) for state in states]
        step = _step if sampler.obstacle_to_compiling() else specialise(_step, *inputs[0])
        self.steps = [partial(step, *each) for each in inputs]
        self.users_generators = [
            [at for at in arrays_in(state.memory) if isinstance(at, np.random.Generator)]
            for state in states
        ]

    def step_both(self, time: int) -> None:
        """Until the lag is over, the second chain waits."""
        ours, users = (np.random.SeedSequence(self.entropy, spawn_key=(time, k)) for k in range(2))
        streams = seeded_streams(ours)
        for chain in range(1 + (time > self.lag)):
            self.rng.streams[:], self.rng.used[:] = streams, self.rng.stock.shape[1]
            for rng in self.users_generators[chain]:
                rng.bit_generator.state = np.random.PCG64(users).state
            self.steps[chain]()
