"""What a target's or a sampler's file may define, and the same among the keys of a dict."""

import inspect
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from chainsweep.errors import InputError
from chainsweep.settings import unknown
from chainsweep.usercode.loading.members import Members

MAIN = ("log_density", "value_and_grad", "propose", "transition", "sample")  # all code has one


class Contract(NamedTuple):
    functions: dict[str, tuple[str, ...]]  # each with the inputs that come first
    constants: tuple[str, ...]

    @property
    def names(self) -> dict[str, tuple[str, ...]]:
        return self.functions | dict.fromkeys(self.constants, ())

    def gather(self, entry: dict[str, Any]) -> Members:
        """Take from an entry what a file would define, and `name`, which may be a function."""
        main = [name for name in MAIN if name in self.functions]
        members = {
            name: entry.pop(name)
            for name in self.names
            if name in entry and (name in (*self.constants, *main) or callable(entry[name]))
        }
        for key in (key for key in entry if key != "name" and callable(entry[key])):
            raise InputError(unknown("function", key, self.names))
        if callable(given := entry.pop("name", None)):
            if (role := self._role(given, main)) in members:
                raise InputError(f"{role}: `name` is a function too, so leave out one of them")
            members[role] = given
        elif given is not None:
            raise InputError(
                f"name: functions cannot be added to {given!r:.40}. Leave `name` out, and give a"
                " `label` if you want one"
            )
        if not (role := next((name for name in main if name in members), "")):
            raise InputError(f"give `name`, or the function {' or '.join(main)}")
        if not callable(function := members[role]):
            raise InputError(f"{role}: expected a function, got {function!r:.40}")
        title = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
        return Members(members, title if title.isidentifier() else role)

    def _role(self, function: Any, main: Sequence[str]) -> str:
        """Its name decides what a bare function is, or else its second input, as in `x, state`."""
        if (name := getattr(function, "__name__", "")) in main:
            return name
        with suppress(TypeError, ValueError):
            second = tuple(inspect.signature(function).parameters)[1:2]
            return next((at for at in main if self.functions[at][1:2] == second), main[0])
        return main[0]
