"""Write a study's archive, once its results are found whole and current."""

import json
import os
import shlex
import sysconfig
import time
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from chainsweep.errors import InputError, within
from chainsweep.pipeline import stages
from chainsweep.pipeline.bundle import bundled
from chainsweep.pipeline.display.terminal import readable_size, say, show
from chainsweep.pipeline.export.comparison import CARRIED, CONTENTS
from chainsweep.pipeline.export.files import StudyFiles, users_code, watching
from chainsweep.pipeline.export.privacy import refuse_machine_paths, refuse_secret
from chainsweep.pipeline.export.rehearsal import RESULTS, Copy, working_copy
from chainsweep.pipeline.export.requirements import NOT_FROM_AN_INDEX, pins, write_wheel
from chainsweep.pipeline.folders.planning import plan_files
from chainsweep.store.cache import cached_files
from chainsweep.store.files import expanded, whole_file, writing
from chainsweep.store.ledger import AGGREGATE, REPORTING, output_records
from chainsweep.store.manifests import run_ids, write_manifest
from chainsweep.store.results import MANIFEST, RUN_SUFFIX, Results
from chainsweep.store.runs import damaged_runs
from chainsweep.sweep.plan import Plan
from chainsweep.sweep.problems import problem_key

NOT_A_FILE = (
    "only a study in an experiment file can be exported, since a dict's functions and arrays live"
    " in the process that made them. Save its keys as YAML, its functions in a .py file and its"
    " arrays with np.savez; run that, and export it"
)
README = """\
# {name}

A study made with chainsweep. `{carried}/report.html` is its report, and `{carried}/summary.zarr`
holds its numbers, which `chainsweep.open_summary("{carried}")` loads.

To run it, give these commands in this folder:

```sh
python{python} -m venv .venv
. .venv/bin/activate
pip install -r requirements.txt
chainsweep run {experiment}    # or: snakemake --cores 2
```

{runs}
Either command writes `results/`, and says whether its numbers match those in `{carried}/`.

The chainsweep that made the study is the wheel in `{carried}/`, which `requirements.txt` installs.
Do not ask pip for it by name: a package of that name on an index is not this one.
"""
WITH_RUNS = "The runs are in `results/`, and are reused. Delete that folder to sample them again."
WITHOUT_RUNS = "The runs are not included, so all are sampled again."

Entries = Iterator[tuple[str | Path, Path | str]]  # a name in the archive, and a file or a text


def export(file: Path, results: Results, output: Path, runs: bool, include: Sequence[Path]) -> None:
    """Write one study as a zip file, and say what is in it.

    `include` has further files of the study, and any that would be refused as secret.
    """
    if os.path.lexists(output := expanded(output)):
        raise InputError(f"--output: {output} exists; choose another name, or remove it")
    if file.is_dir() or file.suffix in (".py", ".ipynb"):
        raise InputError(f"{file}: {NOT_A_FILE}")
    with watching() as opened:
        (plan,) = plan_files([file], results)
    with within(file):
        _refuse_stale(plan)  # before the lock, which would make a folder
        lock = nullcontext() if plan.is_read_only else results.hold(plan.experiment.name, say)
        with lock, TemporaryDirectory() as scratch:
            _refuse_stale(plan := plan.refreshed())
            if runs and (damaged := dict(damaged_runs(results, run_ids(plan.manifest)))):
                raise _stale(f"{len(damaged)} of its runs are damaged")
            inputs = {file for file in opened if not file.is_relative_to(results.root.absolute())}
            copy = _checked_copy(plan, StudyFiles(plan.experiment, inputs), include, Path(scratch))
            _write(output, _entries(plan, copy, runs, write_wheel(Path(scratch))))
    with_runs = f"{plan.census().done} {plan.noun}" if runs else "no runs (--runs adds them)"
    show(f"Wrote {output} ({readable_size(output.stat().st_size)}), with {with_runs}. Your files:")
    for name in sorted(copy.originals):
        show(f"  {name}")


def _stale(cause: str) -> InputError:
    return InputError(f"{cause}, so nothing was exported. Give `chainsweep run` first")


def _refuse_stale(plan: Plan) -> None:
    census = plan.census()
    if not plan.previous:
        raise _stale(f"it has no results in {plan.results.root}")
    if census.failed:
        raise _stale(f"{census.failed} of its runs failed")
    if census.pending:
        if notice := max((user.why_rerun for user in users_code(plan.experiment)), default=""):
            raise InputError(f"nothing was exported, since its results are not current. {notice}")
        raise _stale(f"{census.pending} runs are missing, or its keys, code or data have changed")
    if not plan.is_sampled:
        raise _stale("its file, its runs' files or the libraries have changed since it was run")
    if not all(stages.is_current(plan.folder, stage) for stage in (AGGREGATE, REPORTING)):
        raise _stale("its summary or report is missing, edited or out of date")


def _checked_copy(plan: Plan, study: StudyFiles, include: Sequence[Path], scratch: Path) -> Copy:
    for file in (included := list(map(expanded, include))):
        if not file.is_file():
            raise InputError(f"--include: {file}: there is no such file")
        if not any(map(file.samefile, study.files.values())):
            study.add(file, file)
    refuse_machine_paths(plan.experiment.file, study.text)
    for file in (file for file in study.files.values() if file.suffix == ".py"):
        refuse_machine_paths(file, file.read_text("utf-8", errors="replace"))
    copy = working_copy(plan, study, scratch)
    for name, file in copy.originals.items():
        if not any(map(file.samefile, included)):  # the user chose the experiment by its name
            refuse_secret(None if name == copy.experiment else name, file)
    return copy


def _entries(plan: Plan, copy: Copy, runs: bool, wheel: Path) -> Entries:
    name, experiment = plan.experiment.name, copy.experiment.as_posix()
    yield from ((at, copy.root / at) for at in copy.originals)
    for at in "Snakefile", "profiles/default/config.yaml":
        yield at, bundled(f"workflow/study/{at}")
    yield "config/config.yaml", f"experiments: [{json.dumps(experiment, ensure_ascii=False)}]\n"
    yield (carried_wheel := f"{CARRIED}/{wheel.name}"), wheel
    sources = (copy.root / at for at in copy.originals if at.suffix.lower() in (".py", ".stan"))
    yield "requirements.txt", (requirements := pins(sources, carried_wheel))
    for line in requirements.splitlines():
        if (package := line.removeprefix(NOT_FROM_AN_INDEX)) != line:
            say(f"{package} came from no package index, so tell readers where to get it")
    words = {"name": name, "carried": CARRIED, "python": sysconfig.get_python_version()}
    words |= {"experiment": shlex.quote(experiment), "runs": WITH_RUNS if runs else WITHOUT_RUNS}
    yield "README.md", README.format_map(words)

    is_reworded = copy.plan.experiment.text != plan.experiment.text
    folder = _rebuilt(plan, copy) if is_reworded else plan.folder
    yield CONTENTS, json.dumps({"experiment": experiment})
    for output in (at for record in output_records(folder) for at in record.files):
        for file in filter(Path.is_file, [folder / output, *(folder / output).rglob("[!.]*")]):
            yield CARRIED / file.relative_to(folder), file
    if runs:
        yield f"{RESULTS}/{name}/{MANIFEST}", folder / MANIFEST
        problems = {problem_key(setup.target) for setup in plan.experiment.grid.setups}
        for file in cached_files(plan.results, problems):
            yield f"{RESULTS}/{file.parent.name}/{file.name}", file
        for file in filter(Path.exists, map(plan.results.run_path, sorted(run_ids(plan.manifest)))):
            yield RESULTS / file.relative_to(plan.results.root), file


def _rebuilt(plan: Plan, copy: Copy) -> Path:
    """Summarise and report again under the copy's wording, since the original's shows paths."""
    assert plan.previous
    results, manifest = copy.plan.results, copy.plan.manifest
    for run in run_ids(plan.manifest):
        with writing(link := results.run_path(run)):
            link.symlink_to(plan.results.run_path(run))
    copy.plan.describe_setups()
    setups = zip(plan.previous["setups"], manifest["setups"], strict=True)
    manifest["setups"] = [old | new for old, new in setups]
    manifest["cells"][:] = plan.previous["cells"]
    manifest["finished"] = True
    write_manifest(results, manifest)
    stages.aggregate(copy.plan.folder)
    stages.report(copy.plan.folder)
    return copy.plan.folder


def _write(output: Path, entries: Entries) -> None:
    """All lies in one folder, so that unpacking it mixes nothing with other files."""
    with (
        whole_file(output, replace=False) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive,
    ):
        for name, content in entries:
            place = f"{output.stem}/{name}"
            if isinstance(content, str):
                entry = zipfile.ZipInfo(place, time.localtime()[:6])
                entry.external_attr = 0o100644 << 16  # a plain file that all may read
                archive.writestr(entry, content)
            else:
                is_packed = content.name.endswith((RUN_SUFFIX, ".whl"))
                archive.write(content, place, zipfile.ZIP_STORED if is_packed else None)
