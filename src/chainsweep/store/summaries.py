"""`summary.zarr`, which appears and disappears by rename alone."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chainsweep.errors import StoreError
from chainsweep.store.files import FORMAT, TEMPORARY, check_format, remove, temporary_name, writing
from chainsweep.store.results import ANSWER, REPORT, RUNS_TABLE, SUMMARY

if TYPE_CHECKING:
    import xarray as xr


def write_summary(folder: Path, summary: "xr.Dataset") -> None:
    path = folder / SUMMARY
    temporary = folder / f".{temporary_name(path)}"
    try:
        with writing(path), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Consolidated metadata")  # it makes opening fast
            stamped = summary.assign_attrs(format_version=FORMAT)
            files: dict[str, Any] = {}  # zarr's own way to disk takes more than twice as long
            stamped.to_zarr(files, zarr_format=3, write_empty_chunks=True)
            for key, content in files.items():
                (temporary / key).parent.mkdir(parents=True, exist_ok=True)
                (temporary / key).write_bytes(content.to_bytes())
            _withdraw(path)
            temporary.rename(path)
    finally:
        remove(temporary)


def read_summary(folder: Path) -> "xr.Dataset":
    """Load it whole: a lazy reader could mix two versions."""
    import xarray as xr

    path = folder / SUMMARY
    if not path.is_dir():
        raise StoreError(f"{folder} has no {SUMMARY}; run its experiment first")
    summary = xr.open_zarr(path, chunks=None)
    check_format(summary.attrs, path)
    return summary.load()


def retire_outputs(folder: Path) -> None:
    """Remove all that was made from an earlier manifest, so that what exists is current."""
    with writing(folder / SUMMARY):
        for name in (REPORT, ANSWER, RUNS_TABLE):
            (folder / name).unlink(missing_ok=True)
        _withdraw(folder / SUMMARY)
        for unfinished in folder.glob(TEMPORARY):  # left by a kill
            remove(unfinished)


def _withdraw(path: Path) -> None:
    if path.exists():
        path.rename(path.with_name(f".{temporary_name(path)}.old"))
    for old in path.parent.glob(f".{path.name}.*.old"):
        remove(old)
