"""Build a target together with its simulator.

In a study the model may need data in order to be built, so one replicate is drawn first.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from chainsweep.errors import InputError
from chainsweep.experiment.data import Files
from chainsweep.experiment.entries import default_label
from chainsweep.experiment.key_usage import takes
from chainsweep.experiment.simulation import Simulation
from chainsweep.experiment.stan import StanFile
from chainsweep.mcmc.targets.base import Target
from chainsweep.mcmc.targets.user import user_target
from chainsweep.models.graphs.loading import load_code, users_model, users_simulator
from chainsweep.models.graphs.recognising import MODEL
from chainsweep.models.model import Model
from chainsweep.models.python.simulator import (
    DATA,
    LIKELIHOOD,
    PRIOR,
    SIMULATOR,
    PythonSimulator,
    for_the_model,
)
from chainsweep.models.simulator import Values
from chainsweep.settings import digest, plain
from chainsweep.usercode.loading.code import UserCode


class Builder(NamedTuple):
    """One entry of `target`, at one value of its keys."""

    kind: Any  # as `entries.resolve` gives it
    simulator: Path | None  # a file apart from the model's
    keys: dict[str, Any]
    dimension: int | None
    files: Files
    built_in: Callable[[set[str]], Target]  # builds such a target, without the keys named

    def build(self, fixed: Values | None) -> tuple[Target, Simulation]:
        """In a study, `fixed` has the true values, and the target has a replicate's data."""
        user, own, apart = self._code()
        code = own.joined(apart, (PRIOR, DATA) if fixed is not None else ())
        simulation, trial = Simulation(code or None, fixed or {}), None
        simulator, title = simulation.simulator(None), self._title(user)
        if fixed is not None and simulator.draw_data and (simulator.draw_prior or fixed):
            trial = simulation.trial(simulator, code.sources[DATA].title)
        data = None if fixed is None else trial[2] if trial else {}
        try:
            target = self._target(user, (own.arguments() | apart.arguments()) - {"data"}, data)
        except InputError as error:  # in a study, the cause may be that it was not given its data
            simulates_itself = isinstance(self.kind, type) or (user and MODEL in user.members)
            if fixed is not None and not (trial or simulates_itself):
                simulation.trial(simulator, title)
            raise (
                InputError(f"{error}. draw_data gives {', '.join(data)}") if data else error
            ) from None
        code = self._completed(code, apart, target)
        simulation = replace(simulation, code=code or None)
        if fixed is None:
            return target, simulation
        trial = trial or simulation.trial(simulation.simulator(target), target.title)
        return self._in_a_study(target, simulation, *trial)

    def _title(self, user: UserCode | None) -> str:
        if isinstance(self.kind, StanFile):
            return self.kind.source.path.name
        return user.title if user else default_label(self.kind)

    def _code(self) -> tuple[UserCode | None, PythonSimulator, PythonSimulator]:
        """Any Python of the model's, the simulator in that, and the one in a file apart."""
        files, file, user = self.files, self.simulator, None
        own = apart = PythonSimulator({}, self.dimension or 0, "x")
        if not isinstance(self.kind, type | StanFile | Model):
            user = load_code(self.kind, files.arguments(self.keys, self.kind), files)
            own = users_simulator(user, self.dimension)
        if file:
            keys = {key: at for key, at in self.keys.items() if key == "data" or takes(file, key)}
            code = UserCode.load(file, SIMULATOR, files.arguments(keys, file), files)
            if not (apart := users_simulator(code, self.dimension)):
                raise InputError(
                    f"simulator: {code.title} must define draw_prior(rng), draw_data(rng, ...) or"
                    " pointwise_log_likelihood(...)"
                )
        return user, own, apart

    def _completed(
        self, code: PythonSimulator, apart: PythonSimulator, target: Target
    ) -> PythonSimulator:
        """A file apart speaks for a fit only where the model is silent, and never for another's.

        It may also name a size that only the model knows.
        """
        own = code.simulator().over(target.simulator())
        lacking = [
            name for name, at in ((DATA, own.draw_data), (LIKELIHOOD, own.likelihood)) if not at
        ]
        is_a_model = any(user.members.keys() & SIMULATOR.constants for user in apart.users)
        code = code.joined(apart, () if is_a_model else lacking)
        known = target.model.keys if target.model else {}
        code = code.changed(lambda user: user.with_keys({**known, **user.keys}))
        return replace(code, dimension=code.dimension or target.dimension)

    def _target(self, user: UserCode | None, others: set[str], simulated: Values | None) -> Target:
        """Of the `others`, which are a simulator's keys, it is given only those that it takes."""
        if user:
            user = for_the_model(user, others, simulated or {})
            return user_target(users_model(user, self.dimension, simulated), self.dimension)
        if isinstance(self.kind, StanFile):
            declared = self.kind.declared
            keys = {
                key: at for key, at in self.keys.items() if key in declared or key not in others
            }
            keys |= {key: at for key, at in (simulated or {}).items() if key in declared}
            return self.kind.target(keys, self.dimension, self.files)
        if isinstance(self.kind, Model):
            return user_target(self.kind, self.dimension)
        return self.built_in(others)

    def _in_a_study(
        self, target: Target, simulation: Simulation, first: int, truth: Values, data: Values
    ) -> tuple[Target, Simulation]:
        simulation.check_truth(target, truth)
        code, own = simulation.code, target.data_names
        unused = data.keys() - own - (code.arguments() if code else set())
        if unused == data.keys():
            raise InputError(
                f"draw_data gives {', '.join(data) or 'nothing'}, but {target.title} takes no such"
                f" data; it takes {', '.join(sorted(own)) or 'none':.200}"
            )
        if unused:
            names = ", ".join(sorted(unused))
            self.files.note(f"draw_data gives {names}, which {target.title} does not take")
        if target.is_built_in:
            target = target.with_data({name: data[name] for name in data.keys() & own})
        code = code.with_data(data) if code else None
        sources = code and code.identity(*SIMULATOR.functions), getattr(target, "source_hash", "")
        identity = digest([sources, plain([simulation.fixed, truth, data])])
        return target, Simulation(code, simulation.fixed, first, identity)
