"""An experiment, checked and ready to run."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from chainsweep.errors import InputError, within
from chainsweep.experiment.document import read_yaml
from chainsweep.experiment.grid import Grid, build_grid, describe_setup
from chainsweep.experiment.limits import check_limit, check_run
from chainsweep.experiment.schema import check_name
from chainsweep.experiment.tables.memory import describe, is_array, is_frame, with_plain_numbers
from chainsweep.experiment.units import to_seconds
from chainsweep.settings import digest
from chainsweep.usercode.calling.hangs import trial_timeout

Source = Path | Mapping[str, Any]
DICT = Path("<dict>")  # stands for the file of an experiment that has none
LONGEST_ARRAY = 20  # entries; a longer one is shown by its shape
KEPT_STUDIES = 8

_studies: dict[Path, "Experiment"] = {}


@dataclass
class Experiment:
    name: str
    file: Path
    text: str  # as written, for the report
    grid: Grid
    timeout: int | None = None  # seconds without progress, after which a run fails


def load_experiment(source: Source) -> Experiment:
    """Read and check an experiment file, or the same keys as a dict."""
    if isinstance(source, Mapping):
        return _from_dict(source)
    if os.path.exists(file := source) and not file.is_file():  # noqa: PTH110, which never raises
        raise InputError(f"{file}: expected an experiment file, not a folder or a pipe")
    keys = read_yaml(file)
    with within(file):
        grid = _checked_grid(keys, file.absolute().parent)
        try:
            name = keys.get("name") or check_name(file.stem)
        except ValueError as error:
            raise InputError(f"name: {error}") from None
    text = file.read_text("utf-8-sig", errors="replace")
    return Experiment(name, file, text, grid, _timeout(keys))


def _from_dict(keys: Mapping[str, Any]) -> Experiment:
    """With no `name`, the folder is named by a hash of the keys, so no two studies share one."""
    grid, text = _checked_grid(keys, Path.cwd()), _description(keys)
    references = [reference._replace(reading="") for reference in grid.references.values()]
    parts = [sorted(text.splitlines()), [setup.key for setup in grid.setups], references]
    content = digest(parts + [each.identity for each in grid.simulations.values() if each.identity])
    return Experiment(keys.get("name") or f"study-{content[:10]}", DICT, text, grid, _timeout(keys))


def remember(folder: Path, experiment: Experiment) -> None:
    """Keep a study that has no file, so that this process can make its replicates again."""
    if experiment.file == DICT and experiment.grid.study:
        _studies.pop(folder.resolve(), None)
        _studies[folder.resolve()] = experiment
        if len(_studies) > KEPT_STUDIES:
            del _studies[next(iter(_studies))]


def remembered(folder: Path) -> Experiment | None:
    return _studies.get(folder.resolve())


def _timeout(keys: Mapping[str, Any]) -> int | None:
    """It is read before the other keys, since it also limits the loading of users' code."""
    if keys.get("timeout") is None:
        return None
    try:
        return to_seconds(with_plain_numbers(keys["timeout"]))
    except ValueError as error:
        raise InputError(f"timeout: {error}") from None


def load_experiments(sources: Iterable[Source]) -> list[Experiment]:
    loaded: dict[str, Experiment] = {}
    for experiment in map(load_experiment, sources):
        # Some file systems ignore case.
        other = loaded.setdefault(experiment.name.casefold(), experiment)
        if other is not experiment:
            raise InputError(
                f"{experiment.file}: name: {experiment.name!r} is also the name of {other.file};"
                " give one of them another `name`"
            )
    return list(loaded.values())


def _checked_grid(keys: Mapping[str, Any], folder: Path) -> Grid:
    with trial_timeout(_timeout(keys)):
        grid = build_grid(keys, folder)
        for setup, place in zip(grid.setups, grid.places, strict=True):
            with within(describe_setup(place)):
                check_run(setup)
    total = sum(grid.run_sizes[cell.setup] for cell in grid.cells) * len(grid.axes["seed"])
    check_limit("bytes in all runs", total, "raise `record.thin`")
    return grid


def _description(keys: Mapping[str, Any]) -> str:
    """A dict as its file would be written. No object's address shows, so all processes agree."""
    return "".join(f"{key}: {_written(value)}\n" for key, value in keys.items())


def _written(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {_written(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple | range):
        return f"[{', '.join(map(_written, value))}]"
    if callable(value):
        return f"<function {getattr(value, '__name__', type(value).__name__).strip('<>')}>"
    if is_frame(value) or (is_array(value) and np.size(value) > LONGEST_ARRAY):
        return f"<{describe(value)}>"
    if is_array(value) or isinstance(value, np.generic):
        return _written(np.asarray(value).tolist())
    if isinstance(value, str | os.PathLike):
        return text if (text := str(value)).isidentifier() else json.dumps(text, ensure_ascii=False)
    return json.dumps(value, default=lambda other: f"<{type(other).__name__}>")
