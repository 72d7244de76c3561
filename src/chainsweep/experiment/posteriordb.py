"""The target `posteriordb`, which stands for the posteriors in a copy of that database."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from chainsweep.errors import InputError
from chainsweep.experiment.data import Files
from chainsweep.experiment.stan import StanFile
from chainsweep.experiment.tables.named import NamedData, read_json
from chainsweep.experiment.tables.source import locate, naming, path_in
from chainsweep.mcmc.targets.base import Target
from chainsweep.prose import counted
from chainsweep.settings import Settings, as_list, canonical_name, unknown, validated

NAME, ALL = "posteriordb", "all"
INSIDE = "posterior_database"  # the folder, in a clone of posteriordb


class DatabaseKeys(Settings):
    folder: Path = Field(description="A clone of posteriordb, or its `posterior_database`.")
    posteriors: Annotated[list[str], Field(min_length=1), BeforeValidator(as_list)] | None = Field(
        None, description="Their names, or `all`. Default: all that have reference draws."
    )


class DatabaseEntry:
    """One of them. Nothing is read until it is asked for."""

    def __init__(self, title: str, root: Path, opened: list[Path]) -> None:
        self.title, self.root, self.opened = title, root, opened
        self._entry_file = root / "posteriors" / f"{title}.json"

    def target(self) -> Target:
        self.opened.append(self._entry_file)
        program = StanFile(self._file("models/stan/{}.stan", "model_name"))
        self.opened += program.source.included
        data = self._file("data/data/{}.json.zip", "data_name")
        return program.given(NamedData(data, self.root), {}, None)

    def has_reference(self) -> bool:
        """One whose entry is damaged is taken to have one, so that its absence is reported."""
        try:
            return self._reference_file() is not None
        except InputError:
            return True

    def reference(self) -> dict[str, np.ndarray] | None:
        """The draws of each name, with a row for each chain."""
        if not (file := self._reference_file()):
            return None
        self.opened.append(file)
        with naming(source := locate(file, self.root)):
            chains = read_json(source)
        try:
            return {name: np.array([chain[name] for chain in chains], float) for name in chains[0]}
        except (LookupError, TypeError, ValueError):
            raise InputError(f"{file}: expected a list of chains, with draws by name") from None

    def _reference_file(self) -> Path | None:
        """Many entries name draws that the database lacks."""
        name = self._entry().get("reference_posterior_name")
        return _zipped_or_not(self.root / f"reference_posteriors/draws/draws/{name}.json.zip")

    def _entry(self) -> dict[str, Any]:
        """Some repeat a key, which a data file may not."""
        try:
            return {**json.loads(self._entry_file.read_bytes())}
        except (OSError, TypeError, ValueError) as error:
            raise InputError(f"{self._entry_file}: {error}") from None

    def _file(self, pattern: str, key: str) -> Path:
        if not (name := self._entry().get(key)):
            raise InputError(f"{self._entry_file} has no `{key}`")
        if not (file := _zipped_or_not(self.root / pattern.format(name))):
            raise InputError(f"there is no file {pattern.format(name)}")
        self.opened.append(file)
        return file

    def obstacle(self, error: InputError) -> str:
        """Why it cannot be loaded, in words that hold wherever the database lies."""
        return " ".join(str(error).replace(f"{self.root}/", "").split())


def _zipped_or_not(file: Path) -> Path | None:
    return next(filter(Path.is_file, [file, Path(str(file).removesuffix(".zip"))]), None)


def is_database(entry: Mapping[str, Any]) -> bool:
    return isinstance(name := entry.get("name"), str) and canonical_name(name) == NAME


def posteriors(entry: Mapping[str, Any], files: Files) -> list[DatabaseEntry]:
    """Those that an entry of `target` stands for."""
    from chainsweep.models.stan.library import stanli

    stanli()  # whose absence is no fault of any posterior
    keys = validated(DatabaseKeys, {key: at for key, at in entry.items() if key != "name"})
    folder = path_in(files.folder, keys.folder).absolute()
    root = folder / INSIDE if (folder / INSIDE).is_dir() else folder
    if not (names := sorted(file.stem for file in root.glob("posteriors/[!.]*.json"))):
        raise InputError(f"folder: {folder} has no posteriors/NAME.json, as posteriordb does")
    opened = files.companions(folder)
    chosen = names if keys.posteriors in (None, [ALL]) else keys.posteriors
    if strange := [name for name in chosen if name not in names]:
        raise InputError(f"posteriors: {unknown('posterior', strange[0], names):.400}")
    found = [DatabaseEntry(name, root, opened) for name in chosen]
    if keys.posteriors is None and not (found := [at for at in found if at.has_reference()]):
        raise InputError("posteriors: none has reference draws, so name some, or write `all`")
    files.note(f"{keys.folder}: took {len(found):,} of {counted(len(names), 'posterior')}")
    return found
