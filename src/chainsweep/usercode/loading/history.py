"""A target may keep things between calls, as a model object does, if no result depends on them."""

from collections.abc import Callable

import numpy as np

from chainsweep.errors import InputError
from chainsweep.settings import Floats
from chainsweep.usercode.calling.function import alike
from chainsweep.usercode.hashing.values import state_of
from chainsweep.usercode.inspection.introspection import SHARED_STATE, is_any_object
from chainsweep.usercode.loading.code import UserCode


def refuse_memory_of_calls(
    user: UserCode, names: list[str], answer: Callable[[str, Floats], Floats | None], x: Floats
) -> None:
    """Call each function at x after different histories, and refuse any difference.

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
