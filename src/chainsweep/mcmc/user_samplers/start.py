"""The state in which a user's sampler starts, with what its `init` gives."""

from typing import Any

import numpy as np

from chainsweep.compiler.simd.random import seed_sequence
from chainsweep.compiler.simd.vectors import zeros
from chainsweep.mcmc.metric import Diagonal
from chainsweep.mcmc.protocols import Density
from chainsweep.mcmc.state import State, new_state
from chainsweep.mcmc.user_samplers.steps import (
    CURRENT_CHARGED,
    TargetView,
    UserMemory,
    evaluate_start,
)
from chainsweep.settings import Floats
from chainsweep.usercode.calling.faults import MisuseError
from chainsweep.usercode.calling.marshalling import read_only
from chainsweep.usercode.calling.normals import SamplerGenerator
from chainsweep.usercode.loading.code import UserCode


def first_state(
    user: UserCode, keeps_grad: bool, density: Density, x: Floats, h: float, key: Any
) -> State:
    rng = SamplerGenerator(np.random.PCG64(seed_sequence(key)))
    memory = UserMemory(rng, flags=np.arange(4) == CURRENT_CHARGED, own=())
    state = new_state(x, Diagonal(), keeps_grad)._replace(memory=memory)
    evaluate_start(density, state.current)
    return state._replace(memory=memory._replace(own=_call_init(user, density, state, h)))


def start_afresh(user: UserCode, density: Density, state: State, h: float) -> None:
    """Overwrite the user's arrays with what `init` gives at the current point."""
    for old, new in zip(state.memory.own, _call_init(user, density, state, h), strict=True):
        old[...] = new


def _call_init(user: UserCode, density: Density, state: State, h: float) -> tuple[np.ndarray, ...]:
    if "init" not in user.functions():
        return ()
    x = state.current.x
    init = user.function("init", len(x))
    own = init(read_only(x), h, TargetView(density, state, zeros(len(x))), state.memory.rng)
    if not isinstance(own, tuple) or not all(map(_holds_numbers, own)):
        raise MisuseError(
            f"{init.title} must give a tuple of arrays, such as (momentum, np.zeros(1)),"
            f" not {own!r:.60}"
        )
    return tuple(np.array(part, order="C") for part in own)


def _holds_numbers(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biufc"
