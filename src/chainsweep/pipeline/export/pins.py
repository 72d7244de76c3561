"""The versions of all that a study imports, as a requirements file."""

import ast
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from chainsweep.usercode.inspection.syntax import parsed

NOT_FROM_AN_INDEX = "# Install this from its source, since it came from no package index: "


def pins(sources: Iterable[Path], wheel: str) -> str:
    """The lines that install chainsweep, what some sources import, and all that those need.

    A package is asked for by name only if it came by name. On an index, the name of any other may
    be a stranger's.

    `wheel` is the path of chainsweep's wheel in the archive.
    """
    sources = list(sources)
    own = {name for file in sources for name in (file.stem, file.parent.name)}
    imported = {name for file in sources for name in imports(file)} - own
    providers = metadata.packages_distributions() if imported else {}
    waiting = [
        ("chainsweep", ""),
        *((at, "") for name in imported for at in providers.get(name, ())),
    ]
    versions = {}
    for name, extra in waiting:
        with suppress(metadata.PackageNotFoundError):
            versions[canonicalize_name(name)] = metadata.version(name)
            for need in map(Requirement, metadata.requires(name) or ()):
                if not need.marker or need.marker.evaluate({"extra": extra}):
                    waiting += {(need.name, each) for each in ("", *need.extras)} - {*waiting}
    lines = (
        f"{'' if _came_by_name(name) else NOT_FROM_AN_INDEX}{name}=={version}\n"
        for name, version in sorted(versions.items())
        if name != "chainsweep"
    )
    return "".join([f"./{wheel}\n", *lines])


def _came_by_name(name: str) -> bool:
    """Installers note a folder or URL that they were given. Conda's notes are of its own builds."""
    read = metadata.distribution(name).read_text
    return not read("direct_url.json") or (read("INSTALLER") or "").strip() == "conda"


def imports(file: Path) -> Iterator[str]:
    """The top-level packages that a source file imports."""
    for node in ast.walk(parsed(file.read_bytes()) or ast.Pass()):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
