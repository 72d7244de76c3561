"""Reading and writing `summary.zarr`. It is renamed into place, so is never seen in part."""

import json
import math
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chainsweep.errors import StoreError
from chainsweep.store.files import FORMAT, TEMPORARY, check_format, remove, temporary_name, writing
from chainsweep.store.ledger import AGGREGATE, REPORTING, StageFiles
from chainsweep.store.legacy import convert_summary
from chainsweep.store.results import MANIFEST, SUMMARY

if TYPE_CHECKING:
    import xarray as xr


def write_summary(folder: Path, summary: "xr.Dataset") -> None:
    """Store a summary in a folder, in place of any that is there."""
    from chainsweep.store.packing import for_disk

    path = folder / SUMMARY
    temporary, old = (folder / f".{temporary_name(path)}" for _ in range(2))
    try:
        with writing(path), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Consolidated metadata")  # it makes opening fast
            stamped = for_disk(summary).assign_attrs(format_version=FORMAT)
            files: dict[str, Any] = {}  # zarr's own file store takes more than twice as long
            stamped.to_zarr(files, zarr_format=3, write_empty_chunks=True)
            for key, content in files.items():
                (temporary / key).parent.mkdir(parents=True, exist_ok=True)
                (temporary / key).write_bytes(content.to_bytes())
            if path.exists():
                path.rename(old)
            temporary.rename(path)
    finally:
        remove(temporary)
        remove(old)


def read_summary(folder: Path) -> "xr.Dataset":
    """Load a folder's summary whole, since a lazy reader could mix two versions."""
    import xarray as xr

    from chainsweep.store.packing import from_disk

    path = folder / SUMMARY
    if not path.is_dir():
        raise StoreError(f"{folder} has no {SUMMARY}; run its experiment first")
    try:
        root = json.loads((path / "zarr.json").read_bytes())
        check_format(root["attributes"], path)
        _check_chunks(path, root)
        return from_disk(convert_summary(xr.open_zarr(path, chunks=None).load()))
    except (StoreError, MemoryError, PermissionError):
        raise
    except Exception as error:  # a decompressor may raise anything
        raise StoreError(f"{path} is damaged ({error}); run its experiment again") from None


def _check_chunks(path: Path, root: dict[str, Any]) -> None:
    """zarr would read a missing chunk as NaN. We write every chunk, so none may be missing."""
    for name, array in root["consolidated_metadata"]["metadata"].items():
        sides = zip(
            array["shape"], array["chunk_grid"]["configuration"]["chunk_shape"], strict=True
        )
        expected = math.prod(math.ceil(size / max(side, 1)) for size, side in sides)
        chunks = [at for at in (path / name).rglob("[0-9c]*") if at.is_file()]
        if len(chunks) < expected:
            raise ValueError(f"a chunk of {name} is missing")


def retire_outputs(folder: Path) -> None:
    """Remove the summary and report of an earlier manifest, so that any that exist are current."""
    for record in [StageFiles(folder, stage) for stage in (REPORTING, AGGREGATE)]:
        record.withdraw()
        record.certify(None, [])
    for unfinished in folder.glob(f"{MANIFEST}{TEMPORARY[1:]}"):  # left by a kill
        remove(unfinished)
