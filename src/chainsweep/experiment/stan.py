"""A target that is a Stan file: which keys it takes, and where its data come from."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from chainsweep.errors import InputError, within
from chainsweep.experiment.data import Files
from chainsweep.experiment.tables.files import read_argument
from chainsweep.experiment.tables.memory import NamedArrays, copied, is_array
from chainsweep.experiment.tables.named import NamedData
from chainsweep.experiment.tables.source import exists, names_a_file
from chainsweep.mcmc.targets.base import Target


class StanFile:
    """A program that Stan accepts. Models are imported late, since they are slow to import."""

    def __init__(self, path: Path) -> None:
        from chainsweep.models.stan.loading import checked_source

        self.source, self.title = checked_source(path), path.stem
        self.declared = {each.name: each for each in self.source.declarations("data")}

    def vector_keys(self, keys: Mapping[str, Any]) -> list[str]:
        """Those whose list is one value of a vector, a matrix or an array, and not a sweep."""
        return [
            key
            for key, value in keys.items()
            if key in self.declared and self.declared[key].sizes
            if isinstance(value, list | tuple | range)
            if not any(names_a_file(item) or is_array(item) for item in value)
        ]

    def target(self, keys: Mapping[str, Any], dimension: int | None, files: Files) -> Target:
        files.companions(self.source.path).extend(self.source.included)
        with within("data"):
            entries = files.named(keys["data"]) if "data" in keys else None
        values = {key: _value(key, value, files) for key, value in keys.items() if key != "data"}
        return self.given(entries, values, dimension)

    def given(
        self, entries: NamedData | NamedArrays | None, values: dict[str, Any], dimension: int | None
    ) -> Target:
        from chainsweep.mcmc.targets.user import user_target
        from chainsweep.models.stan.loading import stan_model

        if dimension and "dimension" in self.declared:  # it then need not count the coordinates
            values, dimension = values | {"dimension": dimension}, None
        return user_target(stan_model(self.source, values, entries), dimension)


def _value(key: str, value: Any, files: Files) -> Any:
    with within(key):
        if is_array(value):
            return copied(value)
        if names_a_file(value) or exists(value, files.folder):
            return files.read(read_argument, value).values
        if isinstance(value, Mapping):
            raise InputError(f"expected numbers or a file, got {value!r:.40}")
        return value
