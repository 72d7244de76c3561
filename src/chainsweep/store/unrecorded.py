"""Which files a stage wrote, inferred where a folder's ledger is absent or damaged."""

import re
from contextlib import suppress
from pathlib import Path

from chainsweep.store.results import ANSWER, FIGURES, FORMS, REPORT, RUNS_TABLE, SUMMARY, TABLES

CAPTIONED = re.compile(rb"<code>(figures|tables)/([\w-]+)\.\w+</code>")
USUAL_NAMES = {
    FIGURES: r"overview|coupling|scaling|tuning|hit_times|chains_\d+|swept_\d+",
    TABLES: "ranking|biased|untrusted|coefficients|scaling|admissible|criteria|coupling|failures"
    "|cells|settings|versions",
}
ENDINGS = {".html": b"</html>", ".png": b"IEND", ".pdf": b"%%EOF", ".tex": b"\\end{tabular}"}


def summary_files(folder: Path) -> list[str]:
    return _all_if_any(folder, [SUMMARY, RUNS_TABLE])


def report_files(folder: Path) -> list[str]:
    """The page's captions name its files. If it is lost, go by the names that reports use."""
    page = folder / REPORT
    if page.is_file() and not is_cut_short(page):
        stems = {tuple(map(bytes.decode, pair)) for pair in CAPTIONED.findall(page.read_bytes())}
    else:
        stems = {
            (kind, path.stem)
            for kind, names in USUAL_NAMES.items()
            for path in folder.glob(f"{kind}/*.{FORMS[kind][0]}")
            if re.fullmatch(names, path.stem) and path.with_suffix(f".{FORMS[kind][1]}").exists()
        }
    parts = [f"{kind}/{stem}.{form}" for kind, stem in sorted(stems) for form in FORMS[kind]]
    return [*parts, *_all_if_any(folder, [ANSWER, REPORT])]


def summarised_runs(folder: Path) -> list[str]:
    """The runs that the summary or its table names. Either may be damaged."""
    text = ""
    with suppress(FileNotFoundError):
        text = (folder / RUNS_TABLE).read_text("utf-8", errors="replace")
    if (folder / SUMMARY).is_dir():
        import zarr

        with suppress(Exception):
            text += str(zarr.open_array(folder / SUMMARY / "run_id", mode="r")[...].tolist())  # type: ignore[union-attr]
    return sorted(set(re.findall(r"\b[0-9a-f]{32}\b", text)))


def is_cut_short(file: Path) -> bool:
    """Whether a file lacks the ending of its kind, the one check that needs no checksum."""
    tail = file.read_bytes()[-32:]
    if file.suffix == ".csv":
        return not tail.endswith(b"\n")
    return not tail or ENDINGS.get(file.suffix, b"") not in tail


def _all_if_any(folder: Path, names: list[str]) -> list[str]:
    return names if any((folder / name).exists() for name in names) else []
