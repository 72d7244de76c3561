"""The problems of an experiment: each target, at each dimension and value of its swept keys."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

from chainsweep.errors import InputError, within
from chainsweep.experiment.data import Files
from chainsweep.experiment.entries import SweptKeys
from chainsweep.experiment.posteriordb import DatabaseEntry, is_database, posteriors
from chainsweep.experiment.reference import Reference, read_reference
from chainsweep.experiment.schema import Budget, ExperimentFile, TargetOptions
from chainsweep.experiment.simulation import Simulation
from chainsweep.experiment.study import as_true_value, reserved_names, study_record, true_values
from chainsweep.experiment.target_entry import TargetEntry
from chainsweep.mcmc.chain.columns import columns_of
from chainsweep.mcmc.chain.options import Record
from chainsweep.mcmc.targets.base import Target
from chainsweep.store.vocabulary import LOO, UNKNOWN_DIMENSION

LENGTHS = "burn_in", "budget"
PREDICTING = "draw_data", "pointwise_log_likelihood"


class Problem(NamedTuple):
    """What all the samplers share on one problem."""

    place: dict[str, Any]  # on the grid's axes
    target: Target
    start: Any
    record: Record
    reference: Reference | None
    simulation: Simulation | None  # None if it is to simulate nothing
    spec: ExperimentFile  # with its target's own lengths


class Unloadable(NamedTuple):
    """A posterior of posteriordb that is left out."""

    place: dict[str, Any]
    reason: str


class Problems:
    """Those of the key `target`. A target is built only when its turn comes."""

    def __init__(self, spec: ExperimentFile, files: Files) -> None:
        self.spec, self.files, is_list = spec, files, isinstance(spec.target, list)
        self.listed = is_list or is_database(spec.target)
        self.entries: dict[
            str, TargetEntry | list[DatabaseEntry]
        ] = {}  # by what messages call each
        for position, keys in enumerate(spec.target if is_list else [spec.target]):
            with within(name := f"target[{position}]" if is_list else "target"):
                if is_database(keys):
                    if spec.replicates:
                        raise InputError("posteriordb has no simulators, which `replicates` needs")
                    self.entries[name] = posteriors(keys, files)
                else:
                    self.entries[name] = TargetEntry(keys, files, self.listed)
        self.common = self._common_axes()
        with within("target"):
            refuse_reserved(self.common, reserved_names(spec))
        self.truths = true_values(spec, self._first) if spec.replicates else SweptKeys({}, ())
        sizes = (len(each) if isinstance(each, list) else 1 for each in self.entries.values())
        if spec.reference is not None and sum(sizes) > 1:
            raise InputError("reference: with several targets, put it in the entry that it is for")

    @property
    def budgets(self) -> list[Budget]:
        """Each entry's, or none. Runs with and without one could not be compared."""
        entries = self.entries.items()
        own = {name: None if isinstance(at, list) else at.options.budget for name, at in entries}
        if not self.spec.budget and any(own.values()) and not all(own.values()):
            lacking = next(name for name, budget in own.items() if not budget)
            raise InputError(
                f"{lacking}: another target has a `budget`, so give it or the file one"
            )
        return [found for budget in own.values() if (found := budget or self.spec.budget)]

    def _common_axes(self) -> dict[str, Sequence[Any]]:
        """The swept keys that are axes. In a list, only a study has any: those that all sweep."""
        if self.listed and not self.spec.replicates:
            return {}
        entries: Any = self.entries.values()
        first, *others = ({k: list(at) for k, at in each.sweep.axes.items()} for each in entries)
        return {key: at for key, at in first.items() if all(at == each.get(key) for each in others)}

    def _first(self, fixed: dict[str, Any]) -> tuple[Target, Simulation]:
        name, entry = next(iter(self.entries.items()))
        assert isinstance(entry, TargetEntry)
        with within(name):
            return self._at_each_dimension(entry, next(entry.sweep.points())[1], fixed, 1)[0]

    def count(self) -> int:
        return self.truths.size * sum(
            len(each) if isinstance(each, list) else each.sweep.size * len(self._dimensions(each))
            for each in self.entries.values()
        )

    def axes(self) -> dict[str, Sequence[Any]]:
        """The swept keys that are not axes are part of the targets' labels."""
        labels: list[str] = []
        for each in self.entries.values():
            if isinstance(each, list):
                labels += (posterior.title for posterior in each)
            else:
                labels += dict.fromkeys(self._label(each, at) for at, _ in each.sweep.points())
        refuse_repeats("target", labels)
        truths = {_true(name): list(values) for name, values in self.truths.axes.items()}
        refuse_reserved(self.common, truths)
        return {**({"target": labels} if self.listed else {}), **self.common, **truths}

    def _label(self, entry: TargetEntry, place: dict[str, Any]) -> str:
        return entry.label({key: at for key, at in place.items() if key not in self.common})

    def __iter__(self) -> Iterator[Problem | Unloadable]:
        for name, entry in self.entries.items():
            if isinstance(entry, list):
                yield from map(self._from_database, entry)
                continue
            for (place, keys), (labels, fixed) in product(
                entry.sweep.points(), self.truths.points()
            ):
                own = {"target": self._label(entry, place)} if self.listed else {}
                own |= {key: place[key] for key in self.common}
                own |= {_true(key): label for key, label in labels.items()}
                with within(name):
                    built = self._at_each_dimension(entry, keys, fixed)
                    found = [self._problem(entry.options, own, *each) for each in built]
                yield from found

    def _from_database(self, posterior: DatabaseEntry) -> Problem | Unloadable:
        place = {"target": posterior.title}
        try:
            target, draws = posterior.target(), posterior.reference()
            return self._problem(TargetOptions(reference=draws), place, target, None)
        except InputError as error:
            return Unloadable({"dimension": UNKNOWN_DIMENSION, **place}, posterior.obstacle(error))

    def _dimensions(self, entry: TargetEntry) -> Sequence[int | None]:
        return [*sorted(set(entry.options.dimension or self.spec.dimension or []))] or [None]

    def _at_each_dimension(
        self,
        entry: TargetEntry,
        keys: dict[str, Any],
        truth: dict[str, Any],
        most: int | None = None,
    ) -> list[tuple[Target, Simulation]]:
        """In a list, the common `dimension` does not bind a target that has one of its own."""
        fixed = {k: as_true_value(at) for k, at in truth.items()} if self.spec.replicates else None
        try:
            return [entry.build(keys, d, fixed) for d in self._dimensions(entry)[:most]]
        except InputError:
            if self.listed and self.spec.dimension and not entry.options.dimension:
                with suppress(InputError):
                    return [entry.build(keys, None, fixed)]
            raise

    def _problem(
        self,
        options: TargetOptions,
        place: dict[str, Any],
        target: Target,
        simulation: Simulation | None,
    ) -> Problem:
        """A posterior of posteriordb has no `simulation`, and its reference is read silently."""
        spec, record, reference = self.spec, self.spec.record, None
        files = self.files if simulation else Files(self.files.folder)
        if spec.replicates:
            record = study_record(record, target)
            if options.reference is not None:
                raise InputError("reference: replicates are judged by their true values instead")
        else:
            simulation = self._for_predictions(target, simulation)
        start = spec.start if options.start is None else options.start
        start = target.default_start if start is None else start
        if (file := spec.reference if options.reference is None else options.reference) is not None:
            whole = record.updated_by(Record(coordinates="all"))
            wanted = columns_of(target, whole).names
            with within("reference"):
                reference = files.read(read_reference, file, wanted)
            names = set(reference.names)
            if record.coordinates is None and not names.issubset(columns_of(target, record).names):
                record = whole
        place = {"dimension": target.dimension, **place}
        lengths = {key: at for key in LENGTHS if (at := getattr(options, key)) is not None}
        own = spec.model_copy(update=lengths) if lengths else spec
        return Problem(place, target, start, record, reference, simulation, own)

    def _for_predictions(self, target: Target, simulation: Simulation | None) -> Simulation | None:
        is_users = simulation and (simulation.code or not target.is_built_in)
        if not (is_users if self.spec.predictive is None else self.spec.predictive):
            return None
        simulation = simulation or Simulation()
        simulator = simulation.simulator(target)
        if simulator.likelihood:
            refuse_reserved(self.common, LOO)
        if not (simulator.draw_data or simulator.likelihood):
            return None
        code = simulation.code
        return replace(simulation, identity=code.identity(*PREDICTING) if code else "")


def _true(name: str) -> str:
    """The axis of a true value that is swept."""
    return f"true_{name}"


def refuse_reserved(keys: Iterable[str], names: Collection[str]) -> None:
    if key := min((key for key in keys if key in names), default=None):
        raise InputError(f"{key}: a swept key cannot share a result's name; rename it")


def refuse_repeats(key: str, labels: Iterable[str]) -> None:
    if repeated := [label for label, count in Counter(labels).items() if count > 1]:
        raise InputError(f"{key}: label {repeated[0]!r} is repeated; give each its own `label`")
