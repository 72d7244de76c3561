"""The statistics of a simulation study's fits. A block of them is one file among the runs."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from chainsweep.errors import DamagedRunError
from chainsweep.settings import Floats, digest
from chainsweep.store.files import FORMAT
from chainsweep.store.results import LOCK, Results
from chainsweep.store.vocabulary import PER_ESTIMATE, PER_FIT
from chainsweep.store.zipped import ZipReader, ZipWriter

BLOCK = 1000  # consecutive replicates
MEASURES, ESTIMATES = ("outcome", *PER_FIT), tuple(PER_ESTIMATE)
# A fit that is lost by accident, as with its worker, is tried again. Any other failure is a result.
TRUSTED, UNTRUSTED, FAILED, LOST = range(4)


class Fit(NamedTuple):
    measures: Floats  # as `MEASURES` lists them
    estimates: Floats  # a row for each of `ESTIMATES`, and a column for each recorded quantity
    reason: str  # why it failed, or is not trusted

    @classmethod
    def of(cls, named: Mapping[str, Any], columns: int, reason: str = "") -> "Fit":
        """What is not named is NaN."""
        estimates = np.empty((len(ESTIMATES), columns))
        for row, name in zip(estimates, ESTIMATES, strict=True):
            row[:] = named.get(name, np.nan)
        return cls(
            np.array([named.get(name, np.nan) for name in MEASURES], float), estimates, reason
        )


class FitBlock(NamedTuple):
    arrays: dict[str, np.ndarray]  # `replicate`, and each measure and estimate, by replicate
    reasons: dict[int, str]  # by replicate
    versions: dict[str, list[str]]  # of each library that made any of its fits

    @property
    def replicates(self) -> np.ndarray:
        return self.arrays["replicate"]


def block_id(key: str, block: int) -> str:
    """`key` is a hash of all that decides a cell's fits."""
    return digest([key, block])


def read_block(results: Results, name: str, only: tuple[str, ...] = ()) -> FitBlock:
    with ZipReader(results.run_path(name)) as file:
        names = "replicate", *(only or (*MEASURES, *ESTIMATES))
        arrays = {name: file.read_array(f"fits/{name}") for name in names}
        reasons = {int(at): reason for at, reason in file.attributes["reasons"].items()}
        return FitBlock(arrays, reasons, file.attributes["versions"])


def add_fits(
    results: Results, name: str, fits: Mapping[int, Fit], versions: dict[str, str]
) -> None:
    """Put some fits, by replicate, into their block. Another command may be adding others."""
    arrays = {"replicate": np.array(list(fits), np.int64)}
    arrays |= zip(MEASURES, np.array([fit.measures for fit in fits.values()]).T, strict=True)
    table = np.stack([fit.estimates for fit in fits.values()], axis=1)
    arrays |= zip(ESTIMATES, table, strict=True)
    reasons = {at: fit.reason for at, fit in fits.items() if fit.reason}
    made_by = {library: [version] for library, version in versions.items()}
    with results.lock(results.runs / LOCK):
        if old := _stored(results, name):
            arrays = {key: np.concatenate([new, old.arrays[key]]) for key, new in arrays.items()}
            reasons |= {at: reason for at, reason in old.reasons.items() if at not in fits}
            made_by = {at: sorted({*old.versions.get(at, ()), *own}) for at, own in made_by.items()}
        order = np.unique(arrays["replicate"], return_index=True)[1]  # which takes the new ones
        with results.new_run(name, replace=True) as file:
            writer = ZipWriter(file)
            for key, values in arrays.items():
                dims = ["replicate", "coordinate"][: values.ndim]
                writer.write_array(f"fits/{key}", dims, values[order])
            texts = {str(at): reasons[at] for at in sorted(reasons)}
            writer.finish(
                {"id": name, "reasons": texts, "versions": made_by, "format_version": FORMAT}
            )


def _stored(results: Results, name: str) -> FitBlock | None:
    with suppress(FileNotFoundError):
        try:
            return read_block(results, name)
        except DamagedRunError:
            results.set_aside(results.run_path(name))
    return None
