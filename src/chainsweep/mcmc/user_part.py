"""What a user's target and a user's sampler have in common."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import Field

from chainsweep.errors import ChainError
from chainsweep.settings import Floats, Part
from chainsweep.usercode.calling.crashes import naming_crashes
from chainsweep.usercode.compiling.fallback import Fallback
from chainsweep.usercode.inspection.syntax import moved_places, relocated
from chainsweep.usercode.loading.fingerprint import LOOSE, TIGHT, Fingerprint, arithmetic, sketch


class UserPart(Part):
    name = "user"
    is_built_in = False

    user: Any = Field(exclude=True)  # its UserCode
    fallbacks: tuple[Fallback, ...] = Field((), exclude=True)  # routes that chains have ruled out
    # The functions that, once compiled, differ from Python at a point that may not matter.
    doubted: set[str] = Field(default_factory=set, exclude=True)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what is cached, which may hold compiled code."""
        fields = {key: getattr(self, key) for key in type(self).model_fields}
        return super().__getstate__() | {"__dict__": fields}

    @property
    def source_code(self) -> str:
        """Stands for its files, but not for data that reach it by other ways."""
        return f"{self.version} {self.user.digest}"

    @property
    def code(self) -> str:
        return f"{self.version} {self.user.stored_name or self.user.digest}"

    @property
    def title(self) -> str:
        return self.user.title

    def give_up(self, name: str, reason: str) -> None:
        """Run a function as plain Python from now on, since it misbehaves when compiled."""
        reason = relocated(reason, moved_places(reason, self.user.sources))  # if it was stored
        self.user.unfit[name] = self.user.uncompiled[name] = reason

    def _notice(self, name: str, reason: str) -> str:
        title = self.user.function(name, 0).title
        return f"{title} is not compiled, so its runs are slower plain Python: {reason}"

    def trial_points(self) -> Floats:
        """A few points that depend on nothing but the part itself, one a row."""
        raise NotImplementedError

    def answers(self, x: Floats) -> Iterator[Floats | None]:
        """What its functions give at x as plain Python, with None for an exception."""
        raise NotImplementedError

    def compare(self, x: Floats, h: float, spread: Floats) -> None:
        """Go over to plain Python for each function that answers otherwise when compiled.

        Parameters
        ----------
        x
            Where to call them.
        h, spread
            A step size for a sampler, and the scale of each coordinate around x.
        """
        raise NotImplementedError

    def confirm(self, states: Iterable[Floats], count: int) -> None:
        """Settle what is `doubted`, by so many states of a finished chain."""
        raise NotImplementedError

    def _fixed_values(self) -> list[Any]:
        """What it gives without an x."""
        return []

    def _seeded_draws(self) -> list[Any]:
        return []

    @cached_property
    def _constant_sketches(self) -> tuple[Floats, Floats]:
        held = np.vstack([self.user.held, sketch(self._fixed_values())])
        return held, sketch(self._seeded_draws())

    @np.errstate(all="ignore")
    def fingerprint(self, points: Floats) -> Fingerprint:
        """What the code holds in this process, and what it now answers at some points."""
        with naming_crashes(self.title):
            answers = sketch(answer for x in points for answer in self.answers(x))
            return Fingerprint(points, answers, *self._constant_sketches, arithmetic())

    def reproduces(self, known: Fingerprint) -> bool:
        """Whether the code still holds and answers what it did when a fingerprint was taken."""
        tolerance = LOOSE if self.user.has_state else TIGHT  # a warm start changes last digits
        return known.matches(self.fingerprint(known.points), tolerance)

    def insist_on_same_values(self) -> None:
        """Refuse to work under a name that was given to other data."""
        self.user.insist_on_same_files()
        if self.user.expected and not self.reproduces(self.user.expected):
            raise ChainError(
                f"{self.title} holds or gives other values than when the sweep was planned. Its"
                " data changed meanwhile, or this worker has another environment, or it depends on"
                " earlier calls, on the clock or on the order of a set"
            )
