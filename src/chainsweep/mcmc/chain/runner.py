"""What a job advances and checkpoints: a chain, a coupled pair, or an outside sampler's draws."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from chainsweep.compiler.jit import specialise
from chainsweep.mcmc.chain.run import Setup
from chainsweep.mcmc.chain.trace import Trace
from chainsweep.settings import Floats
from chainsweep.usercode.calling.faults import blaming

BLOCK_SECONDS = 0.1  # so that signals and checkpoints are never held up for long
FIRST_STEPS, FIRST_SECONDS = 4, 1e-4  # of the first block


class Runner(ABC):
    """It runs a block of steps at a time. The blocks' lengths never change its draws."""

    def __init__(self, setup: Setup) -> None:
        self.setup, self.clock = setup, np.array(0)
        self.block_steps = FIRST_STEPS
        if setup.target.is_built_in and setup.sampler.is_built_in:  # so that the cost is known
            self.block_steps += int(FIRST_SECONDS / setup.step_seconds)

    @property
    def time(self) -> int:
        """How many steps it has taken."""
        return int(self.clock)

    @property
    @abstractmethod
    def done(self) -> bool: ...

    @abstractmethod
    def advance(self, room: Trace) -> int:
        """Take a block of steps. Write its draws at the top of `room`, and return their number."""

    @abstractmethod
    def checkpoint_arrays(self) -> list[Any]:
        """The arrays that hold all its state. Overwriting them with saved ones resumes it."""

    @abstractmethod
    def measures(self) -> dict[str, Any]:
        """What was counted on the way, which the stored draws cannot give again."""

    @abstractmethod
    def extras(self) -> dict[str, Floats]:
        """Arrays to store beside the draws, by their paths in the run."""

    def _compile(self, loop: Callable[..., Any], fixed: tuple[Any, ...], *examples: Any) -> None:
        """`fixed` are the loop's first arguments, and `examples` show the types of the rest."""
        self._fixed, self._loop = fixed, loop
        if not self.setup.sampler.obstacle_to_compiling():  # any target can be called from it
            self._loop = specialise(loop, *fixed, *examples)

    @np.errstate(all="ignore")
    def _run_block(self, steps: int, *arguments: Any) -> Any:
        began = time.perf_counter()
        with blaming(*self._fixed):
            result = self._loop(*self._fixed, *arguments)
        affordable = int(steps * BLOCK_SECONDS / (time.perf_counter() - began + 1e-9))
        self.block_steps = max(1, min(affordable, max(self.block_steps, 32 * steps)))
        return result


class RecordingRunner(Runner):
    """A runner whose draws are stored."""

    walkers = 1  # rows of its trace for each stored step
    seconds: np.ndarray  # after burn-in
    most_rows: int  # how long its trace can be

    @property
    @abstractmethod
    def step_size(self) -> float: ...

    @abstractmethod
    def states(self) -> Floats:
        """Some of its states after burn-in, in the target's space, one a row."""

    def warmup(self) -> dict[str, Floats]:
        """What is kept of burn-in, by paths in a stored run."""
        return {}
