"""What a study's readers install: the running chainsweep, and the versions of all it imports."""

import ast
import base64
import hashlib
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from chainsweep.models.stan import library as stan
from chainsweep.pipeline.bundle import PACKAGE, bundled
from chainsweep.usercode.inspection.syntax import parsed

NOT_FROM_AN_INDEX = "# Install this from its source, since it came from no package index: "
WHEEL = b"Wheel-Version: 1.0\nGenerator: chainsweep\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
DESCRIPTIONS = "METADATA", "entry_points.txt", "licenses/LICENSE"  # the others name this machine


def pins(sources: Iterable[Path], wheel: str) -> str:
    """The lines that install chainsweep, what some sources import, and all that those need.

    A package is asked for by name only if it came by name. On an index, the name of any other may
    be a stranger's.

    `wheel` is the path of chainsweep's wheel in the archive.
    """
    sources = list(sources)
    own = {name for file in sources for name in (file.stem, file.parent.name)}
    imported = {name for file in sources for name in imports(file)} - own
    if any(file.suffix.lower() == ".stan" for file in sources):
        imported |= {*stan.PACKAGES}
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


def write_wheel(folder: Path) -> Path:
    """Pack the running files, and so the very code that made the numbers, as a wheel in a folder.

    No package index has chainsweep, and this needs no checkout, network or build tool.
    """
    installed = metadata.distribution("chainsweep")
    stem = f"chainsweep-{installed.version}"
    info = f"{stem}.dist-info"
    contents = {f"chainsweep/{name}": file.read_bytes() for name, file in _sources()}
    contents |= {f"{info}/{at}": (installed.read_text(at) or "").encode() for at in DESCRIPTIONS}
    contents[f"{info}/WHEEL"] = WHEEL
    record = [f"{name},sha256={_hash(data)},{len(data)}\n" for name, data in contents.items()]
    contents[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    with zipfile.ZipFile(path := folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        for name, content in contents.items():
            wheel.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return path


def _sources() -> Iterator[tuple[str, Path]]:
    """The code and the workflow. `config/` stays out: people keep their own files in a clone's."""
    yield "bundle/Snakefile", bundled("Snakefile")
    for name, file in _files(bundled("workflow")):
        yield f"bundle/workflow/{name}", file
    yield from ((name, file) for name, file in _files(PACKAGE) if not name.startswith("bundle/"))


def _files(folder: Path) -> Iterator[tuple[str, Path]]:
    for file in sorted(filter(Path.is_file, folder.rglob("*"))):
        name = file.relative_to(folder)
        if not any(part.startswith((".", "__pycache__")) for part in name.parts):
            yield name.as_posix(), file


def _hash(content: bytes) -> str:
    """As a wheel's RECORD spells it."""
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
