"""What a problem simulates with: its true values, and each replicate's data."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from chainsweep.errors import ChainError, InputError
from chainsweep.mcmc.targets.base import Target
from chainsweep.models.simulator import Simulator, Values
from chainsweep.settings import digest, plain, unknown

if TYPE_CHECKING:
    from chainsweep.models.python.simulator import PythonSimulator

TRUTH, DATA, TIES = range(3)  # a replicate's streams of random numbers
SALT = 0x636861696E  # so that none is a stream that the user's own code has, as default_rng(0)
TRIED_REPLICATES = 10  # in search of one that can be drawn


def stream(replicate: int, purpose: int) -> np.random.Generator:
    """It leaves out the keys. So all cells share their random numbers, which sharpens contrasts."""
    return np.random.default_rng([SALT, purpose, replicate])


@dataclass(frozen=True, eq=False)
class Simulation:
    code: "PythonSimulator | None" = None  # the user's functions, which come before the target's
    fixed: Values = field(default_factory=dict)  # true values
    first: int = 0  # the replicate whose data the target was built and checked with
    identity: str = ""  # a hash of all this, and of that replicate

    @property
    def point(self) -> str:
        """The name of the true value of a target that names no parameters."""
        return self.code.point if self.code else "x"

    def simulator(self, target: Target | None, data: Values | None = None) -> Simulator:
        """`data` are those that the target has in place of the first replicate's."""
        own = target.simulator() if target else Simulator()
        if not (code := self.code):
            return own
        return (code.with_data(data) if data else code).simulator().over(own)

    def truth(self, simulator: Simulator, replicate: int) -> Values:
        """A number that is fixed stands for all the entries of an array."""
        prior = simulator.draw_prior
        drawn = prior(stream(replicate, TRUTH), self.fixed) if prior else {}
        for name, value in self.fixed.items():
            shape = np.shape(({name: value} | drawn)[name])
            if np.ndim(value) and np.shape(value) != shape:
                raise InputError(_wrong_shape(name, shape, value))
            drawn[name] = np.broadcast_to(value, shape).copy() if shape else value
        return drawn

    def data(self, simulator: Simulator, replicate: int, truth: Values) -> Values:
        assert simulator.draw_data
        # Copies, since a simulator may work in place.
        given = {name: at.copy() if np.ndim(at) else at for name, at in truth.items()}
        return simulator.draw_data(stream(replicate, DATA), given)

    def trial(self, simulator: Simulator, title: str) -> tuple[int, Values, Values]:
        """The first replicate that can be drawn, with its true values and data.

        A simulator that breaks its contract is refused.
        """
        if not simulator.draw_data or not (simulator.draw_prior or self.fixed):
            lacking = "draw_prior(rng), or `true_values`" if simulator.draw_data else NEEDED
            raise InputError(
                f"replicates: {title} needs {lacking}. Define that in its own file, if it is"
                " Python, or in a file that the target's key `simulator` names"
            )

        def drawn(replicate: int) -> tuple[Values, Values]:
            with self._watched():
                truth = self.truth(simulator, replicate)
                return truth, self.data(simulator, replicate, truth)

        replicate, (truth, data) = _first_that_works(drawn)
        if digest(plain([truth, data])) != digest(plain(drawn(replicate))):
            raise InputError(
                f"{title} simulates other values each time, so no replicate could be made again;"
                " draw from `rng` alone, and give SciPy `random_state=rng`"
            )
        with suppress(ChainError):
            is_continuous = any(np.any(np.mod(at, 1)) for at in data.values() if _is_float(at))
            if is_continuous and digest(plain(data)) == digest(plain(drawn(replicate + 1)[1])):
                raise InputError(
                    f"{title} simulates the same data for every replicate; draw from its argument"
                    " `rng`, and not from a generator with a seed of its own"
                )
        return replicate, truth, data

    def _watched(self) -> ExitStack:
        watch = ExitStack()
        for user in self.code.users if self.code else ():
            watch.enter_context(user.rehearsal())
        return watch

    def doubt(self, target: Target) -> str:
        """A sentence, if one of the first few true values lies where no draw can."""
        transform, simulator = target.transform(), self.simulator(target)
        names = transform.parameters.by_name if transform.parameters else {}
        for replicate in range(TRIED_REPLICATES if names and (self.code or self.fixed) else 0):
            try:
                truth = self.truth(simulator, replicate)
                given = {name: value for name, value in truth.items() if name in names}
                transform.given_point(given, np.zeros(target.dimension))
            except InputError as error:
                return f"No interval can hold some true values, since in {target.title} {error}."
            except ChainError:
                continue
        return ""

    def check_truth(self, target: Target, truth: Values) -> None:
        """Refuse true values that are of no parameter, or do not fit one."""
        shapes = shapes_by_name(target, self.point)
        for name in truth.keys() & shapes.keys():
            value, shape = truth[name], shapes[name]
            is_number = np.size(value) == 1 and (name in self.fixed or np.prod(shape) == 1)
            if np.shape(value) != shape and not is_number:
                key = "true_values" if name in self.fixed else "draw_prior"
                raise InputError(_wrong_shape(name, shape, value, key))
        taken = self.code.arguments() if self.code else set()
        parameters = target.transform().parameters
        known = [*parameters.by_name] if parameters else [self.point]
        for name in self.fixed.keys() - taken:
            if name in shapes and name not in known:
                raise InputError(f"true_values: {name} follows from the parameters; fix those")
            if name not in known:
                raise InputError(f"true_values: {unknown('parameter', name, known)}")
        for name in self.fixed:
            if self.code and self.code.hides(name):
                raise InputError(
                    f"true_values: neither draw_prior nor draw_data takes {name}, so the data would"
                    " not follow it; give draw_prior that argument"
                )
        if not truth.keys() & shapes.keys():
            raise InputError(
                f"draw_prior gives {', '.join(truth) or 'nothing'}, but what {target.title}"
                f" estimates is {', '.join(shapes):.200}; use those names"
            )


NEEDED = "draw_prior(rng) and draw_data(rng, ...)"


def shapes_by_name(target: Target, point: str) -> dict[str, tuple[int, ...]]:
    """Of all that can have a true value."""
    own = {} if target.transform().parameters else {point: (target.dimension,)}
    return own | target.function_shapes()


def _is_float(value: Any) -> bool:
    return np.asarray(value).dtype.kind == "f" and bool(np.isfinite(value).all())


def _wrong_shape(name: str, shape: tuple[int, ...], value: Any, key: str = "true_values") -> str:
    return f"{key}: {name} has the shape {shape}, but got {np.shape(value)}"


def _first_that_works(draw: Callable[[int], Any]) -> tuple[int, Any]:
    errors = []
    for replicate in range(TRIED_REPLICATES):
        try:
            return replicate, draw(replicate)
        except ChainError as error:
            errors.append(error)
    raise InputError(str(errors[0]))
