"""One replicate on a worker: draw its truth and data, fit it, and rank the truth."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from chainsweep.compiler.any_data import AnyDataProgram
from chainsweep.diagnostics.calibration import rank_of
from chainsweep.errors import ChainError, ChainsweepError, InputError
from chainsweep.experiment.grid import Grid
from chainsweep.experiment.simulation import TIES, shapes_by_name, stream
from chainsweep.mcmc.chain.replay import recorded_at
from chainsweep.mcmc.chain.run import Run, Setup
from chainsweep.mcmc.chain.start import start_of
from chainsweep.mcmc.checks import agreement
from chainsweep.mcmc.targets.base import Target
from chainsweep.mcmc.targets.user import user_target
from chainsweep.models.any_data import SharedCode
from chainsweep.models.likelihood import agrees, terms_by_source, totals, traced_likelihood
from chainsweep.models.simulator import Values
from chainsweep.settings import Floats
from chainsweep.store.checkpoints import Checkpoints
from chainsweep.store.fits import FAILED, TRUSTED, UNTRUSTED, Fit
from chainsweep.sweep.dask.heartbeat import beat
from chainsweep.sweep.study.chains import FitChains
from chainsweep.sweep.study.sharing import Form, only, shared_code
from chainsweep.sweep.values import has_every_parameter, packing_of
from chainsweep.usercode.calling.hangs import reporting_progress
from chainsweep.usercode.compiling.fallback import FallbackError

SURVEYED = 16  # data sets, which show what varies among them
ROUTES = range(2)  # by shared code, and compiled anew; each has its own checkpoints


class Replicate(NamedTuple):
    truth: Values
    data: Values
    chains: FitChains
    why_anew: str  # why it did not use shared code, if it is a user's model that did not


class Replicator:
    """Fits the replicates of one cell. Nothing in a fit depends on those before it."""

    def __init__(self, grid: Grid, cell: int) -> None:
        assert grid.study
        number, self.step = grid.cells[cell].setup, grid.cells[cell].step
        self.setup, self.simulation = grid.setups[number], grid.simulations[number]
        self.seeds, self.doublings = grid.axes["seed"], grid.study.doublings
        agreement.verify(self.setup)
        for user in code.users if (code := self.simulation.code) else ():
            user.insist_unchanged()
        self.simulator = self.simulation.simulator(self.setup.target)
        self.values = packing_of(self.setup, self.simulation.point)
        self.shapes = shapes_by_name(self.setup.target, self.simulation.point)
        self.taken = {*self.setup.target.data_names, *(code.arguments() if code else ())}
        self.taken |= getattr(self.setup.sampler, "keys_of_target", set())

    def _data(self, number: int, truth: Values) -> Values:
        return self.simulation.data(self.simulator, number, truth)

    @cached_property
    def _surveyed(self) -> tuple[Form, Values | None]:
        """What the data sets have in common, and a second one that has it."""
        first, found = self.simulation.first, []
        for number in range(first, first + SURVEYED):
            with suppress(ChainError):
                truth = self.simulation.truth(self.simulator, number)
                found.append(only(self.taken, self._data(number, truth)))
                beat()
        model, code = self.setup.target.model, self.simulation.code
        own = {**(code.keys if code else {}), **(model.keys if model else {})}
        form = Form(found, own)
        return form, next(filter(form.fits, found[1:]), None)

    @cached_property
    def _shared(self) -> SharedCode | str:
        if self.setup.target.is_built_in:
            return ""
        with reporting_progress(beat):
            return shared_code(Run(self.setup, self.step, 0), *self._surveyed)

    def fit(self, number: int, checkpoints: list[Checkpoints]) -> tuple[Fit, str]:
        """Its statistics, and why it was compiled anew. A failure has its true values, if any."""
        named: dict[str, Any] = {"outcome": FAILED}
        try:
            truth = self.simulation.truth(self.simulator, number)
            named["true_value"] = self._given_truth(truth)
            replicate = self.replicate(number, truth, checkpoints)
            named |= self.statistics(number, replicate)
        except (ChainError, InputError) as error:
            if isinstance(error.__cause__, MemoryError | OSError):
                raise
            return Fit.of(named, self.setup.columns, " ".join(str(error).split())), ""
        doubt = replicate.chains.doubt()
        named["outcome"] = UNTRUSTED if doubt else TRUSTED
        return Fit.of(named, self.setup.columns, doubt), replicate.why_anew

    def replicate(self, number: int, truth: Values, checkpoints: list[Any]) -> Replicate:
        """Shared code has no diagnoses, so whatever goes wrong there is done again without it."""
        whole = self._data(number, truth)
        data, seeds = only(self.taken, whole), [f"{seed} of {number}" for seed in self.seeds]
        shared, (form, _) = self._shared, self._surveyed
        why = (
            shared
            if isinstance(shared, str)
            else ""
            if form.fits(data)
            else "its data differ in shape"
        )
        if isinstance(shared, SharedCode) and not why:
            with suppress(ChainsweepError, FallbackError):
                model = shared.with_data(varying := form.among(data))
                setup = self._setup(user_target(model, None), data)
                chains = FitChains(setup, self.step, seeds, self.doublings, checkpoints[0])
                if not chains.loses_moves and shared.is_right(model, varying, _last(chains)[0]):
                    return Replicate(truth, whole, chains, "")
            why = "it met trouble that only a full check could explain"
        setups = [self._setup(self._anew(data), data)]

        def compared() -> FitChains:
            agreement.compare_at_start(Run(setups[0], self.step, seeds[0]))
            try:
                chains = FitChains(setups[0], self.step, seeds, self.doublings, checkpoints[1])
                if agreement.users_parts(*setups):
                    agreement.compare_at_states(
                        setups[0], _last(chains), chains.chains[0].step_size, 0
                    )
            except FallbackError:
                checkpoints[1] and checkpoints[1].discard()
                raise
            return chains

        try:
            return Replicate(truth, whole, agreement.with_fallback(setups, compared), why)
        except ChainError as error:
            floats = {k: at for k, at in data.items() if np.asarray(at).dtype.kind == "f"}
            if names := [name for name, at in floats.items() if not np.isfinite(at).all()]:
                raise ChainError(
                    f"the simulated {names[0]} has an inf or a NaN, and {error}"
                ) from error
            raise

    def _anew(self, data: Values) -> Target:
        first = self.setup.target
        target = first.with_data(only(first.data_names, data))
        if shapes_by_name(target, self.simulation.point).items() ^ self.shapes.items():
            shapes = shapes_by_name(target, self.simulation.point)
            for name in self.values.forms.keys() & shapes.keys():
                if shapes[name] != self.shapes[name]:
                    raise ChainError(
                        f"{name} has the shape {shapes[name]} with these data, and"
                        f" {self.shapes[name]} with the first; all must estimate the same things"
                    )
        return target

    def _setup(self, target: Target, data: Values) -> Setup:
        step = self.step if isinstance(self.step, float) else None
        sampler = self.setup.sampler.with_data(target, data, step)
        return replace(self.setup, target=target, sampler=sampler)

    def _given_truth(self, truth: Values) -> Floats:
        """Of each recorded column, or NaN."""
        recorded, parts = self.setup.recorded, []
        wanted = [(self.simulation.point, recorded.of_x)] * bool(len(recorded.of_x))
        for name, entries in [*wanted, *((each.name, each.entries) for each in recorded.variables)]:
            value, shape = np.asarray(truth.get(name, math.nan), float), self.shapes.get(name, ())
            if value.size not in (1, math.prod(shape)):
                raise ChainError(f"the true {name} has the shape {value.shape}, and not {shape}")
            parts.append(value.ravel()[entries * (value.size > 1)])
        return np.concatenate(parts)

    def true_row(self, replicate: Replicate) -> Floats:
        """What the simulator does not give is worked out from the parameters, where it can be."""
        row, truth, setup = (
            self._given_truth(replicate.truth),
            replicate.truth,
            replicate.chains.first,
        )
        transform, is_known = setup.target.transform(), ~np.isnan(row)
        names = [*transform.parameters.by_name] if transform.parameters else [self.simulation.point]
        if not is_known.all() and truth.keys() >= set(names):
            given = (
                only(names, truth) if transform.parameters else np.asarray(truth[names[0]], float)
            )
            with suppress(ChainsweepError), np.errstate(all="ignore"):  # as on a bound
                x = transform.given_point(given, np.zeros(transform.dimension))
                (found,) = recorded_at(Run(setup, self.step, replicate.chains.seeds[0]), x[None])
                is_parameter = is_known & np.isfinite(setup.recorded.index)
                if (abs(found - row) <= 1e-5 * (abs(row) + 1e-3))[is_parameter].all():
                    return np.where(is_known, row, found)
        return row

    @np.errstate(all="ignore")
    def statistics(self, number: int, replicate: Replicate) -> dict[str, Any]:
        chains, truth = replicate.chains, self.true_row(replicate)
        thinned, mixed = chains.thinned(), chains.mixed
        ties = stream(number, TIES).random(len(truth) + 1)
        is_constant = chains.is_idle[:-1] & ~np.isfinite(self.setup.recorded.index)
        ranks = np.where(is_constant, math.nan, rank_of(truth, thinned.T, ties[1:]))
        draws = chains.draws[:-1].reshape(len(truth), -1)
        named = chains.totals() | {
            "true_value": truth,
            "calibration_rank": ranks,
            "posterior_mean": mixed.mean[:-1],
            "posterior_sd": mixed.sd[:-1],
            **{name: getattr(mixed, name)[:-1] for name in ("q05", "q50", "q95")},
            "truth_tail": _smaller_tail(draws, truth),
            "zero_tail": _smaller_tail(draws, np.zeros(len(truth))),
        }
        if (terms := self._log_likelihoods(replicate, np.vstack([truth, thinned]))) is not None:
            named["log_likelihood_rank"] = rank_of(terms[:1], terms[None, 1:], ties[:1])[0]
        return named

    @cached_property
    def _likelihood(self) -> AnyDataProgram | None:
        assert self.simulator.likelihood
        return traced_likelihood(self.simulator.likelihood, self.values, self._surveyed[0].varying)

    @cached_property
    def _likelihood_agrees(self) -> bool:
        """On the second data set, at the starts of some chains."""
        form, other = self._surveyed
        if not (self._likelihood and other):
            return False
        with suppress(ChainsweepError):
            target = self.setup.target.with_data(only(self.setup.target.data_names, other))
            run = Run(replace(self.setup, target=target), self.step, 0)
            rows = recorded_at(run, np.array([start_of(run._replace(seed=at)) for at in range(3)]))
            function = self._likelihood.given(form.varying.packed(other))
            return agrees(function, self._source(target, other), rows)
        return False

    def _source(self, target: Target, data: Values) -> Any:
        likelihood = self.simulation.simulator(target, data).likelihood
        assert likelihood
        return lambda row: terms_by_source(likelihood, self.values, row)

    def _log_likelihoods(self, replicate: Replicate, rows: Floats) -> Floats | None:
        """At the truth, which is the first row, and at the draws."""
        point, data = self.simulation.point, only(self.taken, replicate.data)
        if not (self.simulator.likelihood and has_every_parameter(self.setup, self.values, point)):
            return None
        form, target = self._surveyed[0], replicate.chains.first.target
        if form.fits(data) and self._likelihood_agrees and self._likelihood:
            with suppress(ChainError):
                return totals(self._likelihood.given(form.varying.packed(data)), rows)
        is_own = self.simulator.likelihood is not self.simulation.code
        source = self._source(
            self._anew(data) if is_own and not replicate.why_anew else target, data
        )
        if np.isnan(rows[0]).any():  # the simulator's parameters are not all the model's
            with suppress(ChainError):
                return np.array([source(row).sum() for row in rows])
            return None
        return np.array([source(row).sum() for row in rows])


def _last(chains: FitChains) -> Floats:
    """A state of each chain, in the target's space."""
    return np.array([chain.states()[-1] for chain in chains.chains])


def _smaller_tail(draws: Floats, values: Floats) -> Floats:
    """A central interval holds a value if its own tails are no larger than this."""
    counts = (draws <= values[:, None]).sum(1), (draws >= values[:, None]).sum(1)
    return np.where(np.isnan(values + draws.sum(1)), math.nan, np.minimum(*counts) / draws.shape[1])
