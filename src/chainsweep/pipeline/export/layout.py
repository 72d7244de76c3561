"""Which files are a study's, and where each lies in its archive.

Files keep their places relative to each other, since code may open `../data/x.csv`. One that the
experiment names by an absolute path moves to `external/`, and the experiment is reworded.
"""

import ast
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from chainsweep.errors import InputError
from chainsweep.experiment.load import Experiment
from chainsweep.store.files import expanded
from chainsweep.sweep.data_names import parts_of
from chainsweep.usercode.inspection.introspection import PACKAGE
from chainsweep.usercode.inspection.syntax import parsed
from chainsweep.usercode.loading.code import UserCode

EXTERNAL = "external"


class Layout:
    """A study's files, each by the place that it takes around the experiment file.

    Parameters
    ----------
    experiment
        The loaded file.
    opened
        The files that were opened to load it.

    Attributes
    ----------
    files
        The real file for each place.
    mentioned
        Likewise, files that the code names but was not seen to open, as SQLite or HDF5 would.
    text
        The experiment, with no absolute path.
    """

    def __init__(self, experiment: Experiment, opened: set[Path]) -> None:
        self.file, self.text = _tidy(experiment.file), experiment.text
        self.files: dict[Path, Path] = {self.file: experiment.file}
        self.mentioned: dict[Path, Path] = {}
        self._external: dict[Path, int] = {}
        users = [part.user for part, _ in parts_of(experiment.grid)]
        used = {file.resolve() for file in (*opened, *(user.path for user in users))}
        nodes = {node.start_mark.index: node for node in _values(YAML().compose(self.text))}
        for _, node in sorted(nodes.items(), reverse=True):  # so that rewording moves no other
            typed = expanded(node.value.replace("\\", "/"))
            real = experiment.file.absolute().parent / typed
            if os.path.isfile(real) and (resolved := real.resolve()) in used:  # noqa: PTH113, which never raises
                place = self._add_named(node, typed, real)
                for user in (user for user in users if user.path == resolved):
                    self._add_read(user, place.parent)

    def add(self, place: Path, real: Path) -> None:
        if not (known := self.files.setdefault(_tidy(place), real)).samefile(real):
            raise InputError(f"{real} and {known} would lie in one place; rename one of them")

    def _add_named(self, node: ScalarNode, typed: Path, real: Path) -> Path:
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
        self.add(place, real)
        return place

    def _add_read(self, user: UserCode, folder: Path) -> None:
        """Add what some code imports and opens, given the folder that the code takes."""
        imported = _imported_modules()
        for file in user.files:
            if file in imported and file not in user.program.sources:  # as from PYTHONPATH
                self.add(folder / imported[file], file)
            elif file != user.path and file not in user.program.elsewhere:
                self.add(folder / os.path.relpath(file, user.folder), file)
        for text in _texts(user):
            if not Path(text).is_absolute() and os.path.isfile(user.folder / text):  # noqa: PTH113
                self.mentioned[_tidy(folder / text)] = user.folder / text


def _tidy(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100, which follows no link


def _values(node: Node) -> Iterator[ScalarNode]:
    if isinstance(node, ScalarNode):
        yield node
    else:
        for child in node.value:
            yield from _values(child[1] if isinstance(node, MappingNode) else child)


def _imported_modules() -> dict[Path, Path]:
    """The source of each module that Python itself imported, with its place in its package."""
    files = {name: getattr(module, "__dict__", {}) for name, module in sys.modules.copy().items()}
    return {
        file: Path(*file.parts[-1 - name.count(".") - (file.stem == "__init__") :])
        for name, defined in files.items()
        if not name.startswith(PACKAGE) and (file := Path(defined.get("__file__") or "")).name
    }


def _texts(user: UserCode) -> set[str]:
    """Those among its keys and in its sources."""
    modules = filter(None, (parsed(file.read_bytes()) for file in user.program.sources))
    nodes = (node for module in modules for node in ast.walk(module))
    values = [*user.keys.values(), *(at.value for at in nodes if isinstance(at, ast.Constant))]
    return {value for value in values if isinstance(value, str)}
