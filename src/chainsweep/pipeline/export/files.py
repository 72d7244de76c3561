"""Which files are a study's, and where each lies in its archive.

Files keep their places relative to each other, since code may open `../data/x.csv`. One that the
experiment names by an absolute path moves to `external/`, and the experiment is reworded.
"""

import functools
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from chainsweep.errors import InputError
from chainsweep.experiment.load import Experiment
from chainsweep.mcmc.checks.agreement import users_parts
from chainsweep.pipeline.export.requirements import imports
from chainsweep.store.files import expanded
from chainsweep.usercode.inspection.libraries import in_library, is_users
from chainsweep.usercode.inspection.syntax import texts_in
from chainsweep.usercode.loading.code import CodeOnDisk
from chainsweep.usercode.loading.loader import LoadedFile

EXTERNAL = "external"
CACHES = (".pyc", ".nbi", ".nbc")  # Python's and Numba's

_opened: ContextVar[set[Path] | None] = ContextVar("opened", default=None)


class StudyFiles:
    """A study's files, given those that were opened to load its experiment.

    `files` has the real file for each place around the experiment file. `candidates` has those
    that the code may need but was not seen to open as it loaded, as with SQLite or HDF5. `text` is
    the experiment, with no absolute path.
    """

    def __init__(self, experiment: Experiment, opened: set[Path]) -> None:
        self.file, self.text = _tidy(experiment.file), experiment.text
        self.files: dict[Path, Path] = {self.file: experiment.file}
        self.candidates: dict[Path, Path] = {}
        self._external: dict[Path, int] = {}
        users, companions = users_code(experiment), experiment.grid.companions
        used = {file.resolve() for file in (*opened, *(user.path for user in users)) if file}
        nodes = {node.start_mark.index: node for node in _values(YAML().compose(self.text))}
        for _, node in sorted(nodes.items(), reverse=True):  # so that rewording moves no other
            typed = expanded(node.value.replace("\\", "/"))
            real = experiment.file.absolute().parent / typed
            if os.path.isfile(real) and (resolved := real.resolve()) in used:  # noqa: PTH113, which never raises
                self.add(place := self._reworded(node, typed, real), real)
                self._add_code([at for at in users if at.path == resolved], place.parent, opened)
            elif real in companions:  # a folder
                place = self._reworded(node, typed, real)
            for file in companions.get(real, ()):
                self.add(place / os.path.relpath(file, real), file)

    def add(self, place: Path, real: Path) -> None:
        if not (known := self.files.setdefault(_tidy(place), real)).samefile(real):
            raise InputError(f"{real} and {known} would lie in one place; rename one of them")

    def _reworded(self, node: ScalarNode, typed: Path, real: Path) -> Path:
        """The place of what the experiment names, which its text is made to name."""
        home = self.file.parent
        place = _tidy(real)
        if typed.is_absolute() and not place.is_relative_to(home):
            number = self._external.setdefault(place.parent, len(self._external) + 1)
            place = home / EXTERNAL / str(number) / place.name
        if (relative := Path(os.path.relpath(place, home))) != typed:
            start, end = node.start_mark.index, node.end_mark.index
            anchor = f"&{node.anchor} " if node.anchor else ""
            path = json.dumps(relative.as_posix(), ensure_ascii=False)
            self.text = self.text[:start] + anchor + path + self.text[end:]
        return place

    def _add_code(self, users: list[CodeOnDisk], folder: Path, opened: set[Path]) -> None:
        """Add what one Python file imports and reads, given the folder that it takes."""
        if not (users and (path := users[0].path)):
            return
        with watching() as read:
            sources = LoadedFile(path, users[0].contract.names).sources
        modules = _modules_on_path({name for file in sources for name in imports(file)})
        for file, place in modules.items():
            self.add(folder / place, file)
        for file in read - {path, *modules}:
            self.add(folder / os.path.relpath(file, path.parent), file)

        keys = (text for user in users for text in user.texts)
        texts = (text for text in (*keys, *texts_in(sources.values())) if not os.path.isabs(text))  # noqa: PTH117
        named = filter(os.path.isfile, (path.parent / text for text in texts))
        beside = (file for file in opened if file.is_relative_to(path.parent))
        for file in *named, *beside, *(file for user in users for file in user.files_read):
            self.candidates[_tidy(folder / os.path.relpath(file, path.parent))] = file


def users_code(experiment: Experiment) -> list[CodeOnDisk]:
    grid = experiment.grid
    codes = (each.code for each in grid.simulations.values() if each.code)
    simulators = {user.path: user for code in codes for user in code.users}
    own = [part.on_disk for part in users_parts(*grid.setups) if part.on_disk]
    return own + [user.on_disk for user in simulators.values()]


def _tidy(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100, which follows no link


def _values(node: Node) -> Iterator[ScalarNode]:
    if isinstance(node, ScalarNode):
        yield node
    else:
        for child in node.value:
            yield from _values(child[1] if isinstance(node, MappingNode) else child)


def _modules_on_path(packages: set[str]) -> dict[Path, Path]:
    """The user's imported modules in some packages, as from PYTHONPATH, each with its place."""
    return {
        file: Path(*file.parts[-1 - name.count(".") - (file.stem == "__init__") :])
        for name, module in sys.modules.copy().items()
        if name.partition(".")[0] in packages and is_users(module)
        if (file := Path(getattr(module, "__file__", None) or "")).name
    }


@contextmanager
def watching() -> Iterator[set[Path]]:
    """Yield a set, which after the block has the user's files that it opened for reading."""
    _install_hook()
    files, tried = set[Path](), set[Path]()
    token = _opened.set(tried)
    try:
        yield files
    finally:
        _opened.reset(token)
    files |= {at for at in tried if at.is_file() and not (in_library(at) or at.suffix in CACHES)}


@functools.cache
def _install_hook() -> None:
    """Python cannot remove an audit hook, so it is added only when it is first needed."""
    sys.addaudithook(_note)


def _note(event: str, details: tuple[Any, ...]) -> None:
    if event == "open" and (opened := _opened.get()) is not None:
        file, _, flags = details
        # A warning or Numba's compiler looks up the lines of its callers, which are no data.
        is_for_lines = sys._getframe(1).f_globals.get("__name__") == "tokenize"
        if not (is_for_lines or isinstance(file, int)) and not flags & (os.O_WRONLY | os.O_CREAT):
            opened.add(Path(os.fsdecode(file)).absolute())
