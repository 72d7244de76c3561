"""The problems of an experiment: each target, at each dimension and value of its swept keys."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from chainsweep.errors import InputError, within
from chainsweep.experiment.data import Files
from chainsweep.experiment.entries import TargetEntry
from chainsweep.experiment.reference import Reference, read_reference
from chainsweep.experiment.schema import ExperimentFile
from chainsweep.mcmc.chain.columns import columns_of
from chainsweep.mcmc.chain.options import Record
from chainsweep.mcmc.targets.base import Target
from chainsweep.store.vocabulary import RESERVED_NAMES


class Problem(NamedTuple):
    """What all the samplers share on one problem."""

    place: dict[str, Any]  # on the grid's axes
    target: Target
    start: Any
    record: Record
    reference: Reference | None


class Problems:
    """Those of the key `target`. A target is built only when its turn comes."""

    def __init__(self, spec: ExperimentFile, files: Files) -> None:
        self.spec, self.files, self.listed = spec, files, isinstance(spec.target, list)
        if self.listed and spec.reference is not None and len(spec.target) > 1:
            raise InputError("reference: with several targets, put it in the entry that it is for")
        self.entries: dict[str, TargetEntry] = {}  # by what messages call each
        for position, keys in enumerate(spec.target if self.listed else [spec.target]):
            with within(name := f"target[{position}]" if self.listed else "target"):
                self.entries[name] = entry = TargetEntry(keys, files, self.listed)
                clashes = entry.sweep.axes.keys() & {*RESERVED_NAMES, "target"}
                if not self.listed and (key := min(clashes, default=None)):
                    raise InputError(f"{key}: a swept key cannot share a result's name; rename it")

    def count(self) -> int:
        return sum(each.sweep.size * len(self._dimensions(each)) for each in self.entries.values())

    def axes(self) -> dict[str, Sequence[Any]]:
        """A single target has an axis for each swept key. In a list they are part of the labels."""
        if not self.listed:
            return {key: list(labels) for key, labels in self.entries["target"].sweep.axes.items()}
        labels = [each.label(at) for each in self.entries.values() for at, _ in each.sweep.points()]
        refuse_repeats("target", labels)
        return {"target": labels}

    def __iter__(self) -> Iterator[Problem]:
        for name, entry in self.entries.items():
            for place, keys in entry.sweep.points():
                own = {"target": entry.label(place)} if self.listed else place
                with within(name):
                    targets = self._at_each_dimension(entry, keys)
                    found = [self._problem(entry, own, target) for target in targets]
                yield from found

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

    def _problem(self, entry: TargetEntry, place: dict[str, Any], target: Target) -> Problem:
        spec, options, record, reference = self.spec, entry.options, self.spec.record, None
        start = spec.start if options.start is None else options.start
        start = target.default_start if start is None else start
        if (file := spec.reference if options.reference is None else options.reference) is not None:
            whole = record.updated_by(Record(coordinates="all"))
            wanted = columns_of(target, whole).names
            with within("reference"):
                reference = self.files.read(read_reference, file, wanted)
            names = set(reference.names)
            if record.coordinates is None and not names.issubset(columns_of(target, record).names):
                record = whole
        return Problem({"dimension": target.dimension, **place}, target, start, record, reference)


def refuse_repeats(key: str, labels: Iterable[str]) -> None:
    if repeated := [label for label, count in Counter(labels).items() if count > 1]:
        raise InputError(f"{key}: label {repeated[0]!r} is repeated; give each its own `label`")
