"""The problems of an experiment: each target, at each dimension and value of its swept keys."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from chainsweep.errors import InputError, within
from chainsweep.experiment.data import Files
from chainsweep.experiment.entries import TargetEntry
from chainsweep.experiment.posteriordb import DatabaseEntry, is_database, posteriors
from chainsweep.experiment.reference import Reference, read_reference
from chainsweep.experiment.schema import ExperimentFile, TargetOptions
from chainsweep.mcmc.chain.columns import columns_of
from chainsweep.mcmc.chain.options import Record
from chainsweep.mcmc.targets.base import Target
from chainsweep.store.vocabulary import RESERVED_NAMES, UNKNOWN_DIMENSION


class Problem(NamedTuple):
    """What all the samplers share on one problem."""

    place: dict[str, Any]  # on the grid's axes
    target: Target
    start: Any
    record: Record
    reference: Reference | None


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
                    self.entries[name] = posteriors(keys, files)
                    continue
                self.entries[name] = entry = TargetEntry(keys, files, self.listed)
                clashes = entry.sweep.axes.keys() & {*RESERVED_NAMES, "target"}
                if not self.listed and (key := min(clashes, default=None)):
                    raise InputError(f"{key}: a swept key cannot share a result's name; rename it")
        sizes = (len(each) if isinstance(each, list) else 1 for each in self.entries.values())
        if spec.reference is not None and sum(sizes) > 1:
            raise InputError("reference: with several targets, put it in the entry that it is for")

    def count(self) -> int:
        return sum(
            len(each) if isinstance(each, list) else each.sweep.size * len(self._dimensions(each))
            for each in self.entries.values()
        )

    def axes(self) -> dict[str, Sequence[Any]]:
        """A single target has an axis for each swept key. In a list they are part of the labels."""
        labels: list[str] = []
        for each in self.entries.values():
            if isinstance(each, list):
                labels += (posterior.title for posterior in each)
            elif self.listed:
                labels += (each.label(place) for place, _ in each.sweep.points())
            else:
                return {key: list(values) for key, values in each.sweep.axes.items()}
        refuse_repeats("target", labels)
        return {"target": labels}

    def __iter__(self) -> Iterator[Problem | Unloadable]:
        for name, entry in self.entries.items():
            if isinstance(entry, list):
                yield from map(self._from_database, entry)
                continue
            for place, keys in entry.sweep.points():
                own = {"target": entry.label(place)} if self.listed else place
                with within(name):
                    targets = self._at_each_dimension(entry, keys)
                    found = [self._problem(entry.options, own, target) for target in targets]
                yield from found

    def _from_database(self, posterior: DatabaseEntry) -> Problem | Unloadable:
        place = {"target": posterior.title}
        try:
            target, draws = posterior.target(), posterior.reference()
            return self._problem(TargetOptions(reference=draws), place, target, is_noted=False)
        except InputError as error:
            return Unloadable({"dimension": UNKNOWN_DIMENSION, **place}, posterior.obstacle(error))

    def _dimensions(self, entry: TargetEntry) -> Sequence[int | None]:
        return [*sorted(set(entry.options.dimension or self.spec.dimension or []))] or [None]

    def _at_each_dimension(self, entry: TargetEntry, keys: dict[str, Any]) -> list[Target]:
        """In a list, the common `dimension` does not bind a target that has one of its own."""
        try:
            return [entry.build(keys, dimension) for dimension in self._dimensions(entry)]
        except InputError:
            if self.listed and self.spec.dimension and not entry.options.dimension:
                with suppress(InputError):
                    return [entry.build(keys, None)]
            raise

    def _problem(
        self, options: TargetOptions, place: dict[str, Any], target: Target, is_noted: bool = True
    ) -> Problem:
        """If it `is_noted`, the user is told how its reference was read."""
        spec, record, reference = self.spec, self.spec.record, None
        files = self.files if is_noted else Files(self.files.folder)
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
        return Problem({"dimension": target.dimension, **place}, target, start, record, reference)


def refuse_repeats(key: str, labels: Iterable[str]) -> None:
    if repeated := [label for label, count in Counter(labels).items() if count > 1]:
        raise InputError(f"{key}: label {repeated[0]!r} is repeated; give each its own `label`")
