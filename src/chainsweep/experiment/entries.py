"""The `target` and `samplers` entries: names, functions, and lists that are swept."""

import functools
import itertools
import math
import os
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager
from importlib import import_module
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from chainsweep.errors import InputError, within
from chainsweep.experiment.data import Files
from chainsweep.experiment.schema import SamplerOptions, TargetOptions
from chainsweep.experiment.stan import StanFile
from chainsweep.experiment.tables.memory import describe, is_array
from chainsweep.experiment.tables.source import path_in
from chainsweep.mcmc.chain.options import Coupling
from chainsweep.mcmc.samplers.base import Sampler
from chainsweep.mcmc.samplers.catalogue import SAMPLERS
from chainsweep.mcmc.targets.catalogue import TARGETS
from chainsweep.settings import (
    as_list,
    canonical_name,
    digest,
    to_number,
    unknown,
    validated,
)

CATALOGUES: dict[str, Mapping[str, Any]] = {"target": TARGETS, "sampler": SAMPLERS}
MOST_SAMPLERS = 1000


class SweptKeys:
    """An entry's keys, some of them with several values. Each value is known by a label."""

    def __init__(self, keys: Mapping[str, Any], vector_keys: Collection[str]) -> None:
        self.fixed: dict[str, Any] = {}
        self.axes: dict[str, dict[Any, Any]] = {}
        for key, value in keys.items():
            if isinstance(value, Mapping) and list(value) == ["sweep"]:
                self.axes[key] = _labelled(key, as_list(value["sweep"]))
            elif isinstance(value, list | tuple | range) and key not in vector_keys:
                self.axes[key] = _labelled(key, value)
            else:
                self.fixed[key] = value

    @property
    def size(self) -> int:
        return math.prod(map(len, self.axes.values()))

    def points(self) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
        """Yield the labels of each combination, and all the keys' values there."""
        for labels in itertools.product(*self.axes.values()):
            place = dict(zip(self.axes, labels, strict=True))
            yield place, self.fixed | {key: self.axes[key][label] for key, label in place.items()}


def _labelled(key: str, values: Any) -> dict[Any, Any]:
    if not len(values):
        raise InputError(f"{key}: expected at least one value")
    if all(type(value) is int for value in values):
        return {value: value for value in sorted(values)}
    try:
        return {number: number for number in sorted(map(to_number, values))}
    except ValueError:
        return {_label(value): value for value in values}


def _label(value: Any) -> str:
    """The text of a long array leaves out entries, so two could share it."""
    if is_array(value):
        return describe(value)
    if isinstance(value, Mapping) and any(map(is_array, value.values())):
        return f"dict {digest({str(key): _label(item) for key, item in value.items()})[:8]}"
    return str(value).lower() if type(value) is bool else str(value)


def resolve(role: str, keys: dict[str, Any], files: Files) -> Any:
    """Take from an entry what it is: a built-in class, a user's file, its members, or a Model."""
    is_object = role == "target" and not isinstance(keys.get("name"), str | PurePath)
    if is_object and (
        model := import_module("chainsweep.models.graphs.recognising").gathered(keys)
    ):
        return model
    if "name" not in keys or any(map(callable, keys.values())):
        home = {"target": "models.python.loading", "sampler": "mcmc.user_samplers.sampler"}[role]
        return import_module(f"chainsweep.{home}").CONTRACT.gather(keys)
    name, catalogue = keys.pop("name"), CATALOGUES[role]
    if not isinstance(name, str | PurePath):
        from chainsweep.models.model import Model  # slow to import, and built-in targets need none

        if role == "target" and isinstance(name, Model):
            refuse_unknown(keys, list(TargetOptions.model_fields))
            return name
        raise InputError(f"expected a name, a .py file or a function, got {name!r:.60}")
    is_stan = role == "target" and str(name).lower().endswith(".stan")
    if is_stan or str(name).lower().endswith(".py"):
        if not os.path.isfile(path := path_in(files.folder, name)):  # noqa: PTH113, which never raises
            raise InputError(f"{path}: there is no such file")
        return StanFile(path) if is_stan else path
    if canonical_name(str(name)) not in catalogue:
        raise InputError(unknown(role, name, catalogue))
    return catalogue[canonical_name(str(name))]


def one_thread() -> AbstractContextManager[Any]:
    """Limit BLAS, whose last bits depend on its threads, while users' code works out its data.

    Those data name the runs, and so must not change with the number of cores.
    """
    return _thread_pools(len(sys.modules)).limit(limits=1)


@functools.lru_cache(1)
def _thread_pools(modules: int) -> Any:
    """Finding them is slow, so it is done again only after an import, which may load a BLAS."""
    return import_module("threadpoolctl").ThreadpoolController()


def default_label(kind: Any) -> str:
    if isinstance(kind, type):
        return kind.name  # type: ignore[attr-defined]
    return kind.stem if isinstance(kind, Path) else kind.title


def with_keys(label: str, place: Mapping[str, Any]) -> str:
    keys = ", ".join(f"{key}={value}" for key, value in place.items())
    return f"{label}({keys})" if place else label


def refuse_unknown(keys: Mapping[str, Any], known: list[str]) -> None:
    if strange := [key for key in keys if key not in known]:
        raise InputError(unknown("key", strange[0], known))


class LabelledSampler(NamedTuple):
    label: str
    sampler: Sampler
    options: SamplerOptions
    method: str  # the label without the swept keys
    knobs: dict[str, Any]  # the values of those
    coupling: Coupling | None = None  # with one lag


def read_samplers(entries: list[dict[str, Any]], files: Files) -> list[LabelledSampler]:
    """Build the samplers of the `samplers` entries, one for each value of a swept key."""
    samplers: dict[str, LabelledSampler] = {}
    for position, entry in enumerate(entries):
        with within(f"samplers[{position}]"):
            for sampler in _expand(dict(entry), files):
                if sampler.label in samplers:
                    raise InputError(
                        f"label {sampler.label!r} is repeated; give each its own `label`"
                    )
                if len(samplers) == MOST_SAMPLERS:
                    raise InputError(f"an experiment is limited to {MOST_SAMPLERS:,} samplers")
                samplers[sampler.label] = sampler
    return list(samplers.values())


def _expand(keys: dict[str, Any], files: Files) -> Iterator[LabelledSampler]:
    kind = resolve("sampler", keys, files)
    common = SamplerOptions.model_fields
    options = validated(SamplerOptions, {key: keys.pop(key) for key in common if key in keys})
    for place, values in SweptKeys(keys, ()).points():
        if isinstance(kind, type):
            refuse_unknown(values, [*kind.model_fields, *common])  # type: ignore[attr-defined]
            sampler: Sampler = validated(kind, values)
        else:
            from chainsweep.mcmc.user_samplers.sampler import user_sampler

            with one_thread():
                sampler = user_sampler(kind, files.arguments(values, kind), common, files)
        if options.h is not None and not sampler.has_step:
            raise InputError(f"h: {sampler.title} has no step size")
        method = options.label or default_label(kind)
        yield LabelledSampler(with_keys(method, place), sampler, options, method, place)
