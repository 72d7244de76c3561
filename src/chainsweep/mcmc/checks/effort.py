"""How long a check goes on.

A check's length is a count of calls or steps, so that its verdict is the same on any machine. Only
code too slow for those counts is held to a CPU time, which a busy machine does not use up.
"""

import os
from collections.abc import Callable
from functools import partial
from time import process_time
from timeit import repeat

from chainsweep.mcmc.targets.base import Target

PYTHON_SECONDS = 3e-5  # what a call of uncompiled code is charged
SLACK = 3  # by which code may be slower than it is charged, before its counts are cut


def cpu_seconds() -> float:
    """With those of any programs that the user's code has run."""
    times = os.times()
    return process_time() + times.children_user + times.children_system


def call_seconds(target: Target) -> float:
    """What a call of a target's density is charged."""
    in_python = PYTHON_SECONDS * bool(target.obstacle_to_compiling())
    return 1e-7 + 1e-9 * target.leading_work + in_python


def seconds_each(work: Callable[[int], object], usual: float) -> float:
    """What each of `count` units of work is charged: the usual, unless it is far slower."""
    for count in 2, 16, 128, 512:
        # The least of two, since a first call or a garbage collection is no guide.
        seconds = min(repeat(partial(work, count), timer=cpu_seconds, repeat=2, number=1))
        if seconds > 5e-3:
            break
    return max(usual, seconds / count / SLACK)
