"""The running chainsweep as a wheel, since no package index has it for a reader to fetch.

It is packed from the files that are running, so it needs no checkout, network or build tool, and
holds the very code that made the study's numbers.
"""

import base64
import hashlib
import zipfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from chainsweep.pipeline.bundle import PACKAGE, bundled

WHEEL = b"Wheel-Version: 1.0\nGenerator: chainsweep\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
DESCRIPTIONS = "METADATA", "entry_points.txt", "licenses/LICENSE"  # the others name this machine


def write_wheel(folder: Path) -> Path:
    """Write the wheel into a folder, and return its path."""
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
