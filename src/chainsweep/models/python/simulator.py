"""A user's `draw_prior`, `draw_data` and `pointwise_log_likelihood`, which take inputs by name."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from chainsweep.compiler.any_data import stand_ins
from chainsweep.compiler.packing import Packing
from chainsweep.compiler.recording import Recording
from chainsweep.models.python.functions import DENSITY, JOINT, recorded_later, takes_any_keyword
from chainsweep.models.simulator import UNNAMED, Simulator, Values
from chainsweep.settings import digest
from chainsweep.usercode.calling.faults import MisuseError
from chainsweep.usercode.calling.function import UserFunction
from chainsweep.usercode.inspection.introspection import input_names
from chainsweep.usercode.loading.code import REQUIRED, UserCode
from chainsweep.usercode.loading.members import Contract

PRIOR, DATA, LIKELIHOOD = "draw_prior", "draw_data", "pointwise_log_likelihood"
SIMULATOR = Contract(dict.fromkeys((PRIOR, DATA, LIKELIHOOD), ()), (DENSITY, JOINT, "model"))


def with_simulated(user: UserCode, data: Values) -> UserCode:
    """With these as keys, and as entries of a dict `data` if its functions take that whole."""
    whole = user.keys.get("data")
    merged = {"data": whole | data} if isinstance(whole, dict) and "data" not in data else {}
    return user.with_keys(data | merged)


def for_the_model(user: UserCode, simulators: set[str], simulated: Values) -> UserCode:
    """Without the keys that only a simulator takes, and with the data that it gave."""
    taken = user.all_arguments()
    keys = {key: at for key, at in user.keys.items() if key in taken or key not in simulators}
    user = replace(user, keys=keys, typed_keys=tuple(filter(keys.__contains__, user.typed_keys)))
    if simulated and "data" in taken and "data" not in keys:
        user = user.with_keys({"data": user.data.whole() if user.data else {}})
    return with_simulated(user, simulated)


@dataclass(frozen=True, eq=False)
class PythonSimulator:
    """Its functions may come from two files. It is false if it has none."""

    sources: dict[str, UserCode]  # by function, with the keys and the data that it names
    dimension: int  # or 0 while that is not known
    point: str  # what it calls the vector of a model that names no parameters

    @classmethod
    def of(cls, user: UserCode, dimension: int | None) -> Self:
        user = replace(user, contract=SIMULATOR)
        for name in user.functions():
            user = user.with_data(user.arguments(name))
        own, density = map(user.members.get, ("dimension", DENSITY))
        point = (*input_names(density or user.members.get(JOINT)), "x")[0]
        dimension = dimension or (own if isinstance(own, int) else 0)
        return cls(dict.fromkeys(user.functions(), user), dimension, point)

    def __bool__(self) -> bool:
        return bool(self.sources)

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def joined(self, other: "PythonSimulator", names: Collection[str]) -> Self:
        """With the other's functions of these names in place of its own."""
        taken = {name: user for name, user in other.sources.items() if name in names}
        return replace(self, sources=self.sources | taken)

    def changed(self, change: Callable[[UserCode], UserCode]) -> Self:
        new = {user: change(user) for user in self.users}
        return replace(self, sources={name: new[user] for name, user in self.sources.items()})

    def with_data(self, data: Values) -> Self:
        return self.changed(lambda user: with_simulated(user, data))

    @property
    def users(self) -> list[UserCode]:
        return [*dict.fromkeys(self.sources.values())]

    @property
    def keys(self) -> Values:
        return {key: value for user in self.users for key, value in user.keys.items()}

    def arguments(self, *names: str) -> set[str]:
        """Of some of its functions, or else of all."""
        chosen = self.sources.keys() & (names or self.sources)
        return {key for name in chosen for key in self.sources[name].arguments(name)}

    def hides(self, name: str) -> bool:
        """Whether it draws the data, and none of its draws can depend on a true value."""
        drawing = self.sources.keys() & {PRIOR, DATA}
        takes_all = any(self._functions[each][1] for each in drawing)
        return len(drawing) == 2 and not takes_all and name not in self.arguments(*drawing)

    def identity(self, *names: str) -> str:
        """A hash of some of its functions, with the keys that they take."""
        parts = {
            name: [
                user.hash_of([name]),
                {key: user.settings.get(key) for key in user.arguments(name)},
            ]
            for name, user in self.sources.items()
            if name in names
        }
        return digest(parts)

    def simulator(self) -> Simulator:
        return Simulator(
            draw_prior=self.draw_prior if PRIOR in self.sources else None,
            draw_data=self.draw_data if DATA in self.sources else None,
            likelihood=self if LIKELIHOOD in self.sources else None,
            observed=self._observed,
        )

    def _observed(self) -> Values:
        whole = self.keys.get("data")
        return {**(whole if isinstance(whole, dict) else {}), **self.keys}

    @cached_property
    def _functions(self) -> dict[str, tuple[UserFunction, bool]]:
        """Each with whether it takes any name."""
        found = {name: user.function(name, self.dimension) for name, user in self.sources.items()}
        return {name: (own, takes_any_keyword(own.function)) for name, own in found.items()}

    def _bound(self, name: str, given: Values) -> UserFunction:
        own, takes_all = self._functions[name]
        keywords = own.keywords | {k: v for k, v in given.items() if takes_all or k in own.keywords}
        for key, value in keywords.items():
            if value is REQUIRED or (key == "dimension" and not (self.dimension or key in given)):
                offered = ", ".join(dict.fromkeys([*given, *self.keys]))
                raise MisuseError(
                    f"{own.title} takes {key}, which is no key of the target, and no value from"
                    f" draw_prior or a fit; it can take {offered:.200}"
                )
        return replace(own, keywords=keywords)

    def draw_prior(self, rng: np.random.Generator, fixed: Values) -> Values:
        values = (function := self._bound(PRIOR, fixed | {"rng": rng}))()
        is_point = isinstance(values, np.ndarray | float)
        return _arrays(function.title, {self.point: values} if is_point else values)

    def draw_data(self, rng: np.random.Generator, values: Values) -> Values:
        function = self._bound(DATA, values | {"rng": rng})
        return _arrays(function.title, function())

    def pointwise(self, values: Values) -> Values:
        terms = (function := self._bound(LIKELIHOOD, values))()
        return _arrays(function.title, terms if isinstance(terms, Mapping) else {UNNAMED: terms})

    def recording(self, values: Packing, data: Packing) -> Recording:
        def make(row: Any) -> tuple[UserFunction, tuple[()]]:
            return self.with_data(stand_ins(data))._bound(LIKELIHOOD, values.unpacked(row)), ()

        return recorded_later(make, values.size, self.sources[LIKELIHOOD].code.folder)


def _arrays(title: str, values: Any) -> Values:
    """Copies of a dict's or a DataFrame's entries, as arrays or as Python's numbers."""
    if not (isinstance(values, Mapping) or hasattr(values, "columns")):
        raise MisuseError(
            f'{title} must give a dict of values by name, such as {{"y": y}}, not {values!r:.40}'
        )
    arrays = {}
    for name, value in values.items():
        try:
            array = np.array(value)
        except ValueError:  # parts of different lengths
            array = np.array(None)
        if array.dtype.kind not in "biufU" and not all(isinstance(x, str) for x in array.flat):
            raise MisuseError(f"{title}: {name}: expected numbers, got {value!r:.40}")
        arrays[str(name)] = array if array.ndim else array.item()
    return arrays
