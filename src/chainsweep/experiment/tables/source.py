"""Which data file is meant, and the keys that say how to read it."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import Annotated, Literal

from pydantic import Field, StrictBool, StrictInt, field_validator

from chainsweep.errors import InputError, within
from chainsweep.settings import Index, Settings, validated
from chainsweep.store.files import expanded

SUFFIXES = (".csv", ".tsv", ".txt", ".npy", ".xlsx")
JSON = (".json", ".json.zip")  # posteriordb's are zipped
REFUSED_SUFFIXES = (
    *(".xls", ".xlsm", ".xlsb", ".ods", ".numbers", ".npz", ".mat", ".rds", ".rdata", ".dta"),
    *(".sav", ".parquet", ".feather", ".pkl", ".pickle", ".csv.gz", ".tsv.gz", ".txt.gz"),
)
SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " "}
MAX_BYTES = 250_000_000
MAX_ENTRIES = 10_000_000
MAX_COLUMNS = 100_000


class Source(Settings):
    """A data file's entry. None leaves a key to the file, which must then be unambiguous."""

    file: Path
    encoding: str = "utf-8-sig"
    sheet: str | StrictInt | None = None
    separator: Annotated[str, Field(pattern=r"^[,;\t |:]$")] | None = None
    decimal: Literal[".", ","] | None = None
    header: StrictBool | None = None
    row_names: StrictBool | None = None
    skip_rows: Index = 0
    skip_footer: Index | None = None
    skip_blank_rows: StrictBool = False

    @property
    def suffix(self) -> str:
        return ".json" if self.file.name.lower().endswith(JSON) else self.file.suffix.lower()

    @field_validator("separator", mode="before")
    @classmethod
    def _by_name(cls, given: object) -> object:
        return SEPARATORS.get(str(given).lower(), given)


def names_a_file(value: object) -> bool:
    """Tell whether a setting's value surely stands for a data file, readable or not."""
    if isinstance(value, Mapping):
        return "file" in value
    known = SUFFIXES + REFUSED_SUFFIXES
    return isinstance(value, str | PurePath) and str(value).lower().endswith(known)


def has_an_ending(value: object) -> bool:
    """Tell a file's name, such as `design.dat`, from a word or a number such as `1.e3`."""
    ending = r"\.(?![eE]\d+$)[A-Za-z]\w*$"
    return isinstance(value, str | PurePath) and bool(re.search(ending, str(value)))


def path_in(folder: Path, typed: str | PurePath) -> Path:
    """A path as users type it: relative to a folder, with ~, or with Windows' backslashes."""
    return folder / expanded(str(typed).replace("\\", "/"))


def exists(value: object, folder: Path) -> bool:
    """Tell whether a value is the path of a file, relative to a folder."""
    if not isinstance(value, str | PurePath):
        return False
    return os.path.isfile(path_in(folder, value))  # noqa: PTH113


def locate(value: object, folder: Path, also: tuple[str, ...] = ()) -> Source:
    """Check a path or a `{file: ...}` mapping, and return it with the file's full path.

    `also` lists endings that the caller can read, though they are no table.
    """
    keys = dict(value) if isinstance(value, Mapping) else {"file": value}
    typed = str(keys.get("file", "")).replace("\\", "/")
    source = validated(Source, keys, f"{typed:.200}")
    if "://" in typed:
        raise InputError(f"{typed}: only local files are read; download it and give its path")
    if typed.lower().endswith(REFUSED_SUFFIXES) and not typed.lower().endswith(also):
        known = ", ".join(SUFFIXES + also)
        raise InputError(f"{typed}: this type is not read; save it as {known}")
    try:
        path = path_in(folder, typed).absolute()
        size = path.stat().st_size if path.is_file() else None
    except OSError as error:
        raise InputError(f"{typed:.200}: {error}") from None
    if size is None:
        raise InputError(f"{path}: no such file (paths are relative to the experiment file)")
    if size > MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_BYTES // 10**6} MB")
    return source.model_copy(update={"file": path})


def check_size(rows: int, columns: int) -> None:
    """Refuse a table past the limits, before its entries are built."""
    if rows * columns > MAX_ENTRIES or columns > MAX_COLUMNS:
        raise InputError(
            f"past the limit of {MAX_ENTRIES:,} entries or {MAX_COLUMNS:,} columns; save it as .npy"
        )


@contextmanager
def naming(source: Source) -> Iterator[None]:
    """Put the file's path before the cause of a refusal."""
    with within(source.file):
        try:
            yield
        except OSError as error:
            raise InputError(error.strerror) from None
