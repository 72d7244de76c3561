"""One entry of `target`: its keys, and the target and simulation that they make."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from chainsweep.errors import InputError, within
from chainsweep.experiment.data import Files
from chainsweep.experiment.entries import (
    SweptKeys,
    default_label,
    one_thread,
    refuse_unknown,
    resolve,
    with_keys,
)
from chainsweep.experiment.key_usage import takes
from chainsweep.experiment.schema import TargetOptions
from chainsweep.experiment.simulation import Simulation
from chainsweep.experiment.stan import StanFile
from chainsweep.experiment.tables.regression import regression
from chainsweep.experiment.tables.source import path_in
from chainsweep.mcmc.targets.base import Target
from chainsweep.mcmc.targets.lasso import Lasso
from chainsweep.models.simulator import Values
from chainsweep.settings import as_list, keys_of, validated

REQUIRED_WITH_DATA = {"y": "the response's column", "noise": "the errors' standard deviation"}
TABLE_KEYS = ("data", "y", "A", "standardize")
SIMULATOR = "simulator"


class TargetEntry:
    """One target, at every value of its swept keys. It is `listed` if `target` is a list."""

    def __init__(self, entry: Mapping[str, Any], files: Files, listed: bool) -> None:
        self.files, keys = files, dict(entry)
        self.kind = resolve("target", keys, files)
        self.built_in = isinstance(self.kind, type)
        common = list(TargetOptions.model_fields) if listed else []
        # These are ours, unless the user's code has such a key.
        shared = ("burn_in", "budget") if listed else ("reference",)
        common = [key for key in common if key not in shared]
        common += [key for key in shared if not (key in keys and self._takes(key))]
        given = {key: keys.pop(key) for key in common if key in keys}
        if "start" in given:
            given["start"] = files.array("start", given["start"])
        self.options = validated(TargetOptions, given)
        self.simulator = None
        if SIMULATOR in keys and not self._takes(SIMULATOR):
            self.simulator = _simulators_file(keys.pop(SIMULATOR), files)
        common += [SIMULATOR, *filter(self._is_simulators, keys)]
        if "dimension" in keys:
            raise InputError("dimension: this key belongs at the top of the file")
        if self.built_in:
            known = [key for key, field in self.kind.model_fields.items() if field.description]
            refuse_unknown(keys, [*known, *common, *(TABLE_KEYS if self.kind is Lasso else ())])
        vector_keys = self.kind.vector_keys if self.built_in else ()
        if isinstance(self.kind, StanFile):
            refuse_unknown(keys, ["data", *self.kind.declared, *common])
            vector_keys = self.kind.vector_keys(keys)
        self.sweep = SweptKeys(keys, vector_keys)

    def _takes(self, key: str) -> bool:
        if isinstance(self.kind, StanFile):
            return key in self.kind.declared
        return (isinstance(self.kind, PurePath) or hasattr(self.kind, "takes")) and takes(
            self.kind, key
        )

    def _is_simulators(self, key: str) -> bool:
        return bool(self.simulator and takes(self.simulator, key))

    def label(self, place: Mapping[str, Any]) -> str:
        """Its name in a list of targets, at these values of its swept keys."""
        return with_keys(self.options.label or default_label(self.kind), place)

    def build(
        self, keys: dict[str, Any], dimension: int | None, fixed: Values | None
    ) -> tuple[Target, Simulation]:
        """In a simulation study, `fixed` has its true values, and the target a replicate's data."""

        def built_in(left_out: set[str]) -> Target:
            left_out = left_out - {*self.kind.model_fields, *TABLE_KEYS}
            return self._built_in({k: at for k, at in keys.items() if k not in left_out}, dimension)

        if self.built_in and fixed is None and not self.simulator:
            return self._built_in(keys, dimension), Simulation()
        from chainsweep.experiment.building import Builder  # slow to import

        with one_thread():
            builder = Builder(self.kind, self.simulator, keys, dimension, self.files, built_in)
            return builder.build(fixed)

    def _built_in(self, keys: dict[str, Any], dimension: int | None) -> Target:
        given = self._regression(keys) if "data" in keys else self._with_arrays(keys)
        return validated(self.kind, given | ({"dimension": dimension} if dimension else {}))

    def _with_arrays(self, keys: dict[str, Any]) -> dict[str, Any]:
        if "standardize" in keys:
            raise InputError("standardize: this key needs a table, given as `data`")
        given = {key: self.files.array(key, value) for key, value in keys.items()}
        if "names" in keys_of(self.kind) and (names := self.files.column_names(keys.get("A"))):
            given["names"] = names
        return given

    def _regression(self, keys: dict[str, Any]) -> dict[str, Any]:
        for key, meaning in REQUIRED_WITH_DATA.items():
            if key not in keys:
                raise InputError(f"{key}: with `data` this key is required: {meaning}")
        if not isinstance(standardize := keys.get("standardize", True), bool):
            raise InputError(f"standardize: expected true or false, got {standardize!r}")
        predictors = as_list(keys["A"]) if "A" in keys else None
        with within("data"):
            table = self.files.read(regression, keys["data"], keys["y"], predictors, standardize)
        others = {key: value for key, value in keys.items() if key not in TABLE_KEYS}
        return others | {key: getattr(table, key) for key in ("A", "y", "names", "scales")}


def _simulators_file(name: object, files: Files) -> Any:
    if not (isinstance(name, str | PurePath) and str(name).lower().endswith(".py")):
        raise InputError(f"{SIMULATOR}: expected a .py file, got {name!r:.60}")
    if not (path := path_in(files.folder, name)).is_file():
        raise InputError(f"{SIMULATOR}: {path}: there is no such file")
    return path
