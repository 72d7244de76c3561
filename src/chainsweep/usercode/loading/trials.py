"""Trial calls of a user's functions, which refuse a breach of the contract before any run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import numpy as np

from chainsweep.errors import ChainError, InputError
from chainsweep.settings import Floats
from chainsweep.usercode.calling.faults import MisuseError
from chainsweep.usercode.calling.function import Example, UserFunction, alike, outcome
from chainsweep.usercode.hashing.values import state_of
from chainsweep.usercode.inspection.introspection import SHARED_STATE, is_any_object
from chainsweep.usercode.loading.code import UserCode


@contextmanager
def on_trial(remark: str = "") -> Iterator[None]:
    """A breach of the contract is bad input. Any other exception fails only the runs it meets."""
    with suppress(ChainError):
        try:
            yield
        except MisuseError as error:
            raise InputError(f"{error}{remark}") from None


def try_twice(function: UserFunction, example: Example, is_log: bool = False) -> np.ndarray:
    first, second = (outcome(function.into, example) for _ in range(2))
    if not alike(first, second, is_log):
        raise MisuseError(
            f"{function.title} gives two results for one input: it must not use global variables"
            " that change, nor random numbers (np.random) other than those of an `rng` argument"
        )
    return first


def refuse_memory_of_calls(
    user: UserCode, names: list[str], answer: Callable[[str, Floats], Floats | None], x: Floats
) -> None:
    """Call each function at x after different histories, and refuse any difference.

    Code may keep things between calls, as a model object does, if no result depends on them.
    `answer` calls a function by name, and gives None for an exception.
    """
    wiggle = np.cos(np.arange(len(x))) * np.maximum(abs(x), 0.1)
    for name in names:
        results, states = [], set()
        for earlier in x, x + 0.1 * wiggle, x - 0.001 * wiggle:
            for other in names:
                answer(other, earlier)
            results.append(answer(name, x))
            for other in names:
                answer(other, x)
            states.add(state_of(user.members.values(), is_any_object))
        first, *later = [result for result in results if result is not None] or [x]
        if not all(alike(first, result, name == "log_density") for result in later):
            raise InputError(
                f"{user.function(name, len(x)).title} gives two results for one input, since it"
                " depends on earlier calls; each function must set all that it uses from its x"
            )
        if len(states) > 1:  # a module's own variables keep growing or counting
            raise InputError(f"{user.title} changes a global variable: {SHARED_STATE}")
