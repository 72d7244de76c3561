"""What a user's target and a user's sampler have in common. Neither changes once it is built."""

from functools import cached_property
from typing import Any, Self

from pydantic import Field

from chainsweep.settings import Floats, Part, digest
from chainsweep.usercode.compiling.fallback import Fallback
from chainsweep.usercode.loading.code import CodeOnDisk


class UserPart(Part):
    name = "user"
    is_built_in = False

    user: Any = Field(exclude=True)  # its UserCode; None for a model that is not written in Python
    fallbacks: tuple[Fallback, ...] = Field((), exclude=True)  # routes that chains have ruled out

    def _fields(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in type(self).model_fields}

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what is cached, which may hold compiled code."""
        return super().__getstate__() | {"__dict__": self._fields()}

    def after(self, fallback: Fallback) -> Self:
        """A new part on the next route. Its `code` differs, so its runs have other names."""
        return type(self)(**self._fields() | {"fallbacks": (*self.fallbacks, fallback)})

    @cached_property
    def source_hash(self) -> str:
        """A hash of its code and keys, which a fallback leaves as it is."""
        return digest([self.settings, self.user.digest])

    @property
    def code(self) -> str:
        routes = sorted((each.function, each.route) for each in self.fallbacks)
        return f"{self.version} {digest([self.source_hash, routes])}"

    @property
    def title(self) -> str:
        return self.user.title

    @property
    def on_disk(self) -> CodeOnDisk | None:
        return self.user and self.user.on_disk

    def compare(self, x: Floats, h: float, spread: Floats) -> Fallback | None:
        """Compare a sampler's compiled step with Python's. `spread` is the scale around x."""
        return None

    def check_integers(self, states: Floats) -> None:
        """Raise a ChainError if whole numbers overflow or round at some of a chain's states."""
