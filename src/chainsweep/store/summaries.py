"""Reading and writing `summary.zarr`."""

import json
import math
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chainsweep.errors import StoreError
from chainsweep.store.files import FORMAT, check_format, remove, writing
from chainsweep.store.legacy import convert_summary
from chainsweep.store.results import SUMMARY
from chainsweep.store.zipped import chunk_counts

if TYPE_CHECKING:
    import xarray as xr


def write_summary(folder: Path, summary: "xr.Dataset") -> None:
    """Store a summary in a stage's draft folder. The ledger then renames it into place, whole."""
    from chainsweep.store.packing import for_disk

    path, stamped = folder / SUMMARY, for_disk(summary).assign_attrs(format_version=FORMAT)
    files: dict[str, Any] = {}  # zarr's own file store takes more than twice as long
    with writing(path), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata")  # it makes opening fast
        stamped.to_zarr(files, zarr_format=3, write_empty_chunks=True)
        remove(path)
        for key, content in files.items():
            (path / key).parent.mkdir(parents=True, exist_ok=True)
            (path / key).write_bytes(content.to_bytes())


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
        # zarr would read a missing chunk as NaN. We write every chunk, so none may be missing.
        for name, array in root["consolidated_metadata"]["metadata"].items():
            chunks = [at for at in (path / name).rglob("[0-9c]*") if at.is_file()]
            if len(chunks) < math.prod(chunk_counts(array)):
                raise ValueError(f"a chunk of {name} is missing")
        return from_disk(convert_summary(xr.open_zarr(path, chunks=None).load()))
    except (StoreError, MemoryError, PermissionError):
        raise
    except Exception as error:  # a decompressor may raise anything
        raise StoreError(f"{path} is damaged ({error}); run its experiment again") from None
