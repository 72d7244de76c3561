"""Build a target together with its simulator.

In a study the model may need data in order to be built, so one replicate is drawn first.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from chainsweep.errors import InputError
from chainsweep.experiment.data import Files
from chainsweep.experiment.key_usage import takes
from chainsweep.experiment.simulation import Simulation
from chainsweep.experiment.stan import StanFile
from chainsweep.mcmc.targets.base import Target
from chainsweep.mcmc.targets.user import user_target
from chainsweep.models.graphs.loading import load_code, users_model, users_simulator
from chainsweep.models.model import Model
from chainsweep.models.python.simulator import SIMULATOR, PythonSimulator, for_the_model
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
        user, code = self._code()
        simulation, trial = Simulation(code, fixed or {}), None
        own = simulation.simulator(None)
        if code and fixed is not None and own.draw_data and (own.draw_prior or fixed):
            trial = simulation.trial(own, code.user.title)
        target = self._target(user, code, None if fixed is None else trial[2] if trial else {})
        if code:  # it may name a size that only the model knows
            known = {**(target.model.keys if target.model else {}), **code.user.keys}
            dimension = code.dimension or target.dimension
            code = replace(code, user=code.user.with_keys(known), dimension=dimension)
            simulation = replace(simulation, code=code)
        if fixed is None:
            return target, simulation
        trial = trial or simulation.trial(simulation.simulator(target), target.title)
        return self._in_a_study(target, simulation, *trial)

    def _code(self) -> tuple[UserCode | None, PythonSimulator | None]:
        """Any Python of the model's, and any simulator's, which may be the same."""
        files, file, user = self.files, self.simulator, None
        if not isinstance(self.kind, type | StanFile | Model):
            user = load_code(self.kind, files.arguments(self.keys, self.kind), files)
        if not file:
            return user, user and users_simulator(user, self.dimension)
        taken = {key: at for key, at in self.keys.items() if key == "data" or takes(file, key)}
        own = UserCode.load(file, SIMULATOR, files.arguments(taken, file), files)
        if not (code := users_simulator(own, self.dimension)):
            raise InputError(
                f"simulator: {own.title} must define draw_prior(rng), draw_data(rng, ...) or"
                " pointwise_log_likelihood(...)"
            )
        return user, code

    def _target(
        self, user: UserCode | None, code: PythonSimulator | None, simulated: Values | None
    ) -> Target:
        """It is not given the keys that only the simulator takes."""
        others = code.user.all_arguments() - {"data"} if code else set()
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
        unused = data.keys() - own - (code.user.all_arguments() if code else set())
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
        code = code and code.with_data(data)
        sources = code and code.identity(*SIMULATOR.functions), getattr(target, "source_hash", "")
        identity = digest([sources, plain([simulation.fixed, truth, data])])
        return target, Simulation(code, simulation.fixed, first, identity)
