"""Record a model's functions with the tracer. A recording both names runs and is compiled."""

import os
import subprocess
import time
from collections.abc import Callable
from contextlib import chdir, nullcontext
from functools import partial
from typing import Any

from chainsweep.compiler.errors import TraceError
from chainsweep.compiler.recording import Recording, record
from chainsweep.models.python.trials import Trials
from chainsweep.usercode.compiling.fallback import briefly
from chainsweep.usercode.inspection.bytecode import mentions
from chainsweep.usercode.inspection.introspection import reached, users_functions
from chainsweep.usercode.inspection.libraries import is_library

# Tracing would make these calls even on a branch that no chain takes, and then never again.
ACTIONS = (os.kill, os._exit, os.abort, os.system, subprocess.run, subprocess.call, time.sleep)

Recordings = dict[str, Recording | str]  # by function; text says why it cannot be traced


def record_functions(trials: Trials) -> Recordings:
    return {name: _recorded(trials, name) for name in trials.functions}


def _recorded(trials: Trials, name: str) -> Recording | str:
    plain = trials.functions[name]
    try:
        _refuse_actions(plain.function)
        with chdir(plain.folder) if plain.folder else nullcontext():
            found = record(partial(plain.function, **plain.keywords), trials.dimension, is_library)
    except TraceError as error:
        return briefly(error)
    if found.outputs != trials.size(name):
        return f"it gives {found.outputs} numbers, not {trials.size(name)}"
    return found


def _refuse_actions(function: Callable[..., Any]) -> None:
    for each in users_functions(reached([function])):
        for name, value in mentions(each):
            if any(value is action for action in ACTIONS):
                place = f"{each.__code__.co_filename}, line {each.__code__.co_firstlineno}"
                raise TraceError(f"{each.__name__} calls {name}", place)
