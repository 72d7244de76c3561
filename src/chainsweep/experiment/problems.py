"""The problems of an experiment: each target, at each dimension and value of its swept keys."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from chainsweep.errors import InputError, within
from chainsweep.experiment.data import Files
from chainsweep.experiment.entries import TargetEntry
from chainsweep.experiment.reference import Reference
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


def read_targets(spec: ExperimentFile, files: Files) -> dict[str, TargetEntry]:
    """Each entry of `target`, by what messages call it."""
    if not isinstance(spec.target, list):
        with within("target"):
            entry = TargetEntry(spec.target, files, listed=False)
            if clashes := entry.sweep.axes.keys() & {*RESERVED_NAMES, "target"}:
                key = min(clashes)
                raise InputError(f"{key}: a swept key cannot share a result's name; rename it")
        return {"target": entry}
    if spec.reference is not None and len(spec.target) > 1:
        raise InputError("reference: with several targets, put it in the entry that it is for")
    entries = {}
    for position, keys in enumerate(spec.target):
        with within(name := f"target[{position}]"):
            entries[name] = TargetEntry(keys, files, listed=True)
    return entries


def count_problems(spec: ExperimentFile, entries: dict[str, TargetEntry]) -> int:
    return sum(entry.sweep.size * len(_dimensions(spec, entry)) for entry in entries.values())


def target_axes(spec: ExperimentFile, entries: dict[str, TargetEntry]) -> dict[str, Sequence[Any]]:
    """A single target has an axis for each swept key. In a list they are part of the labels."""
    if not isinstance(spec.target, list):
        return {key: list(labels) for key, labels in entries["target"].sweep.axes.items()}
    labels = [entry.label(place) for entry in entries.values() for place, _ in entry.sweep.points()]
    if repeated := [label for label, count in Counter(labels).items() if count > 1]:
        raise InputError(f"target: label {repeated[0]!r} is repeated; give each its own `label`")
    return {"target": labels}


def problems(
    spec: ExperimentFile, entries: dict[str, TargetEntry], files: Files
) -> Iterator[Problem]:
    listed = isinstance(spec.target, list)
    for name, entry in entries.items():
        for place, keys in entry.sweep.points():
            own = {"target": entry.label(place)} if listed else place
            with within(name):
                targets = _at_each_dimension(spec, entry, keys)
                found = [_problem(spec, entry, own, target, files) for target in targets]
            yield from found


def _dimensions(spec: ExperimentFile, entry: TargetEntry) -> Sequence[int | None]:
    return [*sorted(set(entry.options.dimension or spec.dimension or []))] or [None]


def _at_each_dimension(
    spec: ExperimentFile, entry: TargetEntry, keys: dict[str, Any]
) -> list[Target]:
    """In a list, the common `dimension` does not bind a target that has one of its own."""
    try:
        return [entry.build(keys, dimension) for dimension in _dimensions(spec, entry)]
    except InputError:
        if isinstance(spec.target, list) and spec.dimension and not entry.options.dimension:
            with suppress(InputError):
                return [entry.build(keys, None)]
        raise


def _problem(
    spec: ExperimentFile, entry: TargetEntry, place: dict[str, Any], target: Target, files: Files
) -> Problem:
    options, record, reference = entry.options, spec.record, None
    start = spec.start if options.start is None else options.start
    start = target.default_start if start is None else start
    if (file := spec.reference if options.reference is None else options.reference) is not None:
        whole = record.updated_by(Record(coordinates="all"))
        reference = files.reference(file, columns_of(target, whole).names)
        if record.coordinates is None and {*reference.names} - {*columns_of(target, record).names}:
            record = whole
    return Problem({"dimension": target.dimension, **place}, target, start, record, reference)
