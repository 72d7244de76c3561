"""Name the user's function that is about to take the whole process down.

Nothing can carry on after a segmentation fault, so the process still ends, but with a message and
the status of bad input. Trying the code in a child process first would load it twice, and a
forked child hangs in any library that keeps a pool of threads.
"""

import ctypes
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from chainsweep.usercode.calling.hangs import naming_hangs
from chainsweep.usercode.inspection.libraries import users_place

BAD_INPUT = 2  # the exit status
FATAL = (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGFPE, signal.SIGILL)

_libc = ctypes.CDLL(None)
_subjects: list[tuple[int, str]] = []  # a process's id, and what it is trying


@contextmanager
def naming_crashes(subject: str) -> Iterator[None]:
    """Report a fatal signal, C's `exit` or a call that outlasts `timeout`.

    `subject` is blamed if none of the user's functions is being called.
    """
    with naming_hangs(subject), ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            if not _subjects:
                _intercept(undo)
            _subjects.append((os.getpid(), subject))
            undo.callback(_subjects.pop)
        yield


def _intercept(undo: ExitStack) -> None:
    for number in FATAL:
        if _handler_of(number) is None:  # Java and Julia, for example, need their own
            _libc.signal(number, _on_signal)
            undo.callback(_restore, number)
    _libc.__cxa_atexit(_on_exit, None, _on_exit)
    undo.callback(_libc.__cxa_finalize, _on_exit)  # which runs the hook once and removes it


def _handler_of(number: int) -> int | None:
    action = (ctypes.c_void_p * 32)()  # room for a `struct sigaction`, which begins with it
    _libc.sigaction(number, None, action)
    return action[0]


def _restore(number: int) -> None:
    if _handler_of(number) == ctypes.cast(_on_signal, ctypes.c_void_p).value:
        _libc.signal(number, None)


def _is_trying() -> bool:
    return bool(_subjects) and _subjects[-1][0] == os.getpid()  # and not a child of the user's


def _end(event: str) -> None:
    try:
        stack = [*traceback.walk_stack(sys._current_frames()[threading.main_thread().ident or 0])]
        # A `UserFunction` or a compiled call on the stack knows the function's title.
        calls: Any = (at.f_locals.get(name) for at, _ in stack for name in ("self", "call"))
        subject = next((at.title for at in calls if hasattr(at, "into")), _subjects[-1][1])
        os.write(2, f"error: {subject} {event}{users_place(stack[:-1])}\n".encode())
    finally:
        os._exit(BAD_INPUT)


@ctypes.CFUNCTYPE(None, ctypes.c_int)
def _on_signal(number: int) -> None:
    if _is_trying():
        _end(f"crashed: {signal.strsignal(number)}")
    _libc.signal(number, None)
    signal.raise_signal(number)


@ctypes.CFUNCTYPE(None, ctypes.c_void_p)
def _on_exit(_: Any) -> None:
    if _is_trying():
        _end("ended the process, as C's exit or Fortran's STOP does")
