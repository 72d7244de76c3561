"""An experiment's manifest: its grid, the runs it claims, and what is known across seeds.

It is written when a sweep starts and again when it ends, and it is all that summarising needs.
"""

import json
import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

from chainsweep._version import __version__
from chainsweep.errors import StoreError
from chainsweep.store.files import FORMAT, check_format, checksum, write_json
from chainsweep.store.legacy import convert_manifest
from chainsweep.store.results import MANIFEST, Results
from chainsweep.store.sharing import register

CELLS_ON_DISK = "groups"  # the key of `cells` in the file
# A summary is packed if that shortens its axis h by this factor, and it has more than this many
# pairs of a sampler and an h.
SPARSE, MOST_UNPACKED = 4, 5000


class CellRecord(TypedDict):
    """Runs that differ only in their seed."""

    setup: int
    h: float | None
    runs: list[str]  # in the order of the seeds
    stamps: list[str | None]  # of the runs known to be whole
    across: dict[str, Any] | None
    reference: NotRequired[str]  # a hash of the reference that `across` was judged by
    doublings: NotRequired[int]  # of its setup's draws, in an experiment that may double them
    replicates: NotRequired[str]  # a hash of a study's, all of which `across` says are stored
    predictions_id: NotRequired[str]  # the name of their file
    predictions: NotRequired[dict[str, Any] | None]  # what they show, and that file's `stamp`


class Failure(TypedDict):
    cause: str
    details: str
    accidental: NotRequired[bool]  # a death, a stall or a lack of memory; true if absent


class Manifest(TypedDict):
    format_version: int
    name: str
    text: str  # the experiment file
    versions: dict[str, str]
    statistics_version: int
    axes: dict[str, list[Any]]
    setups: list[dict[str, Any]]
    cells: list[CellRecord]
    failures: dict[str, Failure]  # by run
    finished: bool
    absent: list[tuple[dict[str, Any], str]]  # places that cannot work, and why
    methods: list[tuple[str, dict[str, Any]]]  # of each sampler, with its knobs
    baseline: str
    shown_as: NotRequired[dict[str, str]]  # attributes for the summary
    # By the hash of a user's code, the ways of compiling it that chains have ruled out.
    fallbacks: NotRequired[dict[str, list[list[Any]]]]
    outline: NotRequired[str]  # a hash of the settings that decide a search's cells
    study: NotRequired[dict[str, Any]]  # its `replicates`, as a count or a list, and `doublings`


def new_manifest(**fields: Any) -> Manifest:
    """The manifest of a sweep that has yet to start, given all its other fields."""
    return cast(Manifest, {"format_version": FORMAT, **fields, "failures": {}, "finished": False})


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        stored = json.loads(path.read_bytes())
        check_format(stored, path)
        stored = convert_manifest(stored) | {"cells": stored[CELLS_ON_DISK]}
        keys = Manifest.__required_keys__ | (Manifest.__optional_keys__ & stored.keys())
        manifest: Any = {key: stored[key] for key in Manifest.__annotations__ if key in keys}
        manifest["axes"]["h"] = list(map(float, manifest["axes"]["h"]))
    except (FileNotFoundError, NotADirectoryError):
        raise StoreError(f"{folder} holds no experiment; give a folder like results/NAME") from None
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise StoreError(f"{path} cannot be read ({error}); run its experiment again") from None
    return manifest


def write_manifest(results: Results, manifest: Manifest) -> None:
    """Store a manifest, and so claim its runs against `gc`."""
    stored = {CELLS_ON_DISK if key == "cells" else key: value for key, value in manifest.items()}
    with results.lock(results.collection_lock, shared=True):
        register(results)
        write_json(results.folder(manifest["name"]) / MANIFEST, stored)


def manifest_time(folder: Path) -> int | None:
    """When a folder's manifest was last written, in nanoseconds. None if it has none."""
    try:
        return (folder / MANIFEST).stat().st_mtime_ns
    except OSError:
        return None


def manifests_checksum(folders: Sequence[Path]) -> str:
    return "".join(checksum(folder / MANIFEST) or "" for folder in folders)


def is_from_another_release(manifest: Manifest) -> bool:
    """Such a release may have given the same runs other ids."""
    return manifest["versions"]["chainsweep"] != __version__


def run_ids(manifest: Manifest) -> set[str]:
    """The names of all its files among the runs."""
    predicted = {cell["predictions_id"] for cell in manifest["cells"] if "predictions_id" in cell}
    return predicted.union(*(cell["runs"] for cell in manifest["cells"]))


def replicates_of(manifest: Manifest) -> Sequence[int]:
    given = manifest["study"]["replicates"]
    return range(given) if isinstance(given, int) else given


def results_around(folder: Path, manifest: Manifest) -> Results:
    """The results folder that holds an experiment's folder, and so its runs."""
    return Results(Path(os.path.abspath(folder)).parents[manifest["name"].count("/")])  # noqa: PTH100


def place_of(manifest: Manifest, cell: CellRecord) -> dict[str, Any]:
    """Where a cell lies on the axes. It has no `h` if it serves every h."""
    place = manifest["setups"][cell["setup"]]["place"]
    return place if cell["h"] is None else {**place, "h": cell["h"]}


def places_along_h(own: Sequence[Collection[float]]) -> int:
    """How long a summary's `h` is, given each sampler's step sizes. It is short if packed."""
    whole, longest = len({h for steps in own for h in steps}), max(map(len, own))
    is_sparse = whole >= SPARSE * (longest + 1) and whole * len(own) > MOST_UNPACKED
    return longest + 1 if is_sparse else max(whole, 1)


def placed_runs(manifest: Manifest) -> Iterator[tuple[str, dict[str, Any]]]:
    """The name of each of its files among the runs, and its place, with any seed."""
    for cell in manifest["cells"]:
        place = place_of(manifest, cell)
        if "study" in manifest:
            yield from ((block, place) for block in cell["runs"])
            continue
        for seed, run_id in zip(manifest["axes"]["seed"], cell["runs"], strict=True):
            yield run_id, {**place, "seed": seed}
        if "predictions_id" in cell:
            yield cell["predictions_id"], place


def failed_runs(manifest: Manifest) -> Iterator[tuple[dict[str, Any], Failure]]:
    """Of a study, the first few failed fits of each cell."""
    if "study" in manifest:
        return (
            (place_of(manifest, cell) | {"replicate": number}, Failure(cause=cause, details=""))
            for cell in manifest["cells"]
            for number, cause in (cell["across"] or {}).get("examples", ())
        )
    failures = manifest["failures"]
    runs = placed_runs(manifest) if failures else ()
    return ((place, failures[run]) for run, place in runs if run in failures)


def describe_place(place: dict[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in place.items())
