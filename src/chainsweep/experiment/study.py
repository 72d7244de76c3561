"""What `replicates` changes in an experiment: its defaults, its true values and its refusals."""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from chainsweep.diagnostics.calibration import RANKED_DRAWS
from chainsweep.errors import InputError, within
from chainsweep.experiment.entries import SweptKeys
from chainsweep.experiment.schema import ExperimentFile
from chainsweep.experiment.simulation import Simulation, shapes_by_name
from chainsweep.mcmc.chain.options import NAMED_COORDINATES, Record, usual_functions
from chainsweep.mcmc.chain.run import Setup
from chainsweep.mcmc.samplers.base import Sampler
from chainsweep.mcmc.targets.base import Target
from chainsweep.settings import to_array
from chainsweep.store.vocabulary import RESERVED_NAMES, STUDY_NAMES

DOUBLINGS = 5
# A fit's burn-in, and its first draws: for a sampler that needs few steps, and for any other.
SHORT_LENGTHS, LONG_LENGTHS = (1000, 500), (10_000, 2500)
NOT_IN_A_STUDY = {
    "reference": "replicates are judged by their true values instead",
    "criteria": "a study reports no hit times",
    "coupling": "a study runs no coupled pairs",
    "predictive": "it is for a fit to real data",
}


class Replication(NamedTuple):
    replicates: Sequence[int]
    doublings: int  # the most that a fit's draws may have

    def outline(self) -> dict[str, Any]:
        """As a manifest has it."""
        numbers = self.replicates
        listed = len(numbers) if isinstance(numbers, range) else numbers
        return {"replicates": listed, "doublings": self.doublings}


def check_study_keys(spec: ExperimentFile) -> None:
    if not spec.replicates:
        if spec.true_values:
            raise InputError("true_values: only simulated data have them, so give `replicates` too")
        return
    for key, why in NOT_IN_A_STUDY.items():
        value = getattr(spec, key)
        is_given = value is not None if key == "reference" else value  # which may be an array
        if is_given:
            raise InputError(f"{key}: {why}; leave out this key, or `replicates`")


def study_of(spec: ExperimentFile, has_budget: bool) -> Replication | None:
    doublings = spec.extend if "extend" in spec.model_fields_set or has_budget else DOUBLINGS
    return Replication(spec.replicates, doublings) if spec.replicates else None


def reserved_names(spec: ExperimentFile) -> Collection[str]:
    """Those of its results, which no swept key may have."""
    return {*(STUDY_NAMES if spec.replicates else RESERVED_NAMES), "target"}


def first_lengths(spec: ExperimentFile, sampler: Sampler) -> tuple[int, int]:
    """Its `burn_in` and `draws`. In a study the draws start few, since each fit is lengthened."""
    usual = SHORT_LENGTHS if sampler.needs_few_steps else LONG_LENGTHS
    burn_in, draws = (
        default if spec.replicates and key not in spec.model_fields_set else getattr(spec, key)
        for key, default in zip(("burn_in", "draws"), usual, strict=True)
    )
    return burn_in, draws


def study_record(record: Record, target: Target) -> Record:
    """By default a study judges every parameter, and leaves out what is per observation."""
    given, defaults = record.model_fields_set, dict[str, Any]()
    if "coordinates" not in given:
        defaults["coordinates"] = NAMED_COORDINATES
    if "functions" not in given and target.model:
        left_out = target.model.extras.get("not_estimands", ())
        defaults["functions"] = [name for name in usual_functions(target) if name not in left_out]
    return record.updated_by(Record(**defaults))


def check_sampler(setup: Setup, step_sizes: Sequence[Any]) -> None:
    if step_sizes == ["search"]:
        raise InputError("h: `search` would judge each data set alone; give numbers, or `auto`")
    if not setup.budget and setup.stored_draws <= RANKED_DRAWS:
        raise InputError(
            f"draws: a rank needs over {RANKED_DRAWS} stored draws, got {setup.stored_draws}"
        )
    model, keys = setup.target.model, getattr(setup.sampler, "keys_of_target", set[str]())
    unseen = {key for key in keys if np.ndim(setup.target.value_of(key))} if model else set()
    if unseen and model and model.on_disk and not getattr(model, "user", None):
        raise InputError(
            f"it takes {min(unseen)} from {model.title}, which simulates itself and so keeps its"
            " arguments as they are; give the target a `simulator`"
        )


def as_true_value(value: Any) -> Any:
    array = to_array(value)
    return array if array.ndim else float(array)


def true_values(
    spec: ExperimentFile, first: Callable[[dict[str, Any]], tuple[Target, Simulation]]
) -> SweptKeys:
    """A list is one value if it has its parameter's shape, and otherwise a sweep of such values.

    `first` builds the first problem with some true values. It shows which reading is right.
    """
    given = spec.true_values or {}
    for name, value in given.items():
        try:
            to_array(value.get("sweep") if isinstance(value, Mapping) else value)
        except ValueError as error:
            raise InputError(f"true_values: {name}: {error}") from None
    lists = [name for name, value in given.items() if isinstance(value, list | tuple | range)]
    errors = []
    for are_vectors in product((True, False), repeat=len(lists)):
        vectors = [name for name, is_vector in zip(lists, are_vectors, strict=True) if is_vector]
        with within("true_values"):
            truths = SweptKeys(given, vectors)
        try:
            if lists:
                fixed = next(truths.points())[1]
                _insist_on_shapes(*first(fixed), {name: fixed[name] for name in lists})
            return truths
        except InputError as error:
            errors.append(error)
    raise next((error for error in errors[::-1] if "has the shape" not in str(error)), errors[0])


def _insist_on_shapes(target: Target, simulation: Simulation, values: dict[str, Any]) -> None:
    """Here a number does not stand for a whole array, or a short vector would pass for a sweep."""
    shapes = shapes_by_name(target, simulation.point)
    if prior := simulation.simulator(target).draw_prior:
        shapes = {k: np.shape(at) for k, at in prior(np.random.default_rng(0), {}).items()} | shapes
    for name, value in values.items():
        if np.size(value) != np.prod(shape := shapes.get(name, ())):
            raise InputError(
                f"true_values: {name} has the shape {shape}, but got {np.shape(value)}"
            )
