"""Everything that users call, each from a new process, on a small and a large input.

The compile cache is warm. CPU time counts every process that a command starts, which needs Linux.
`python benchmarks/commands.py edits tables` times only those of `GROUPS`.
"""

import ctypes
import json
import os
import resource
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

EXAMPLES = Path(__file__).parents[1] / "config/examples"
PR_SET_CHILD_SUBREAPER = 36
SMALL = {"target": "gaussian", "samplers": "rwm", "dimension": 2, "h": [0.5, 1], "seeds": 2}
SMALL |= {"burn_in": 100, "draws": 1000}
LARGE = {"target": "gaussian", "samplers": ["rwm", "mala"], "dimension": [3, 10, 30, 100]}
LARGE |= {"h": [0.01, 0.03, 0.1, 0.3, 1], "seeds": 8, "burn_in": 1000, "draws": 20_000}
FOUR = SMALL | {"samplers": ["rwm", "mala", "barker", "nuts"], "h": "auto", "burn_in": 500}
TRACED = """import numpy as np
def log_density(x):
    return -np.sum(x**2) / 2 - 0.{digits} * np.sum(x**4)
"""
UNTRACED = """def log_density(x):
    total = 0.0
    for value in x:
        total += value**2 / 2 + 0.{digits} * int(value) ** 2
    return -total
def grad_log_density(x):
    return -x
"""
Row = tuple[str, list[str]]  # a label, and Python's arguments


def _cpu_seconds() -> float:
    with suppress(ChildProcessError):
        while True:  # workers are killed with their parents, and so are left to this process
            os.wait()
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _timed(folder: Path, arguments: list[str]) -> str:
    before, began = _cpu_seconds(), time.monotonic()
    ended = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    seconds = time.monotonic() - began
    if ended.returncode:
        raise RuntimeError(f"{arguments} ended with status {ended.returncode}:\n{ended.stderr}")
    return f"{seconds:.1f} s ({_cpu_seconds() - before:.1f} s of CPU)"


def _command(*words: str) -> list[str]:
    return ["-m", "chainsweep", *words]


def _python(code: str) -> list[str]:
    return ["-c", f"import chainsweep\n{code}"]


def _written(folder: Path, name: str, keys: dict) -> str:
    (folder / f"{name}.yaml").write_text(json.dumps(keys))
    return f"{name}.yaml"


def _warmed(folder: Path, name: str, keys: dict, brief: dict) -> str:
    """Write an experiment, after a `brief` form of it has filled the compile cache."""
    _timed(folder, _command("sample", _written(folder, name, keys | brief), "--results=warm"))
    return _written(folder, name, keys)


def _waiting(folder: Path) -> Iterator[Row]:
    """An edit, a run and a look."""
    yield "The smallest sweep, to its report", _command("run", _warmed(folder, "least", SMALL, {}))
    yield "the same on two workers", _command("run", "least.yaml", "--results=two", "--workers=2")
    ten = [_written(folder, f"ten{d}", SMALL | {"dimension": d}) for d in range(3, 13)]
    yield "Ten small experiments in one command", _command("run", *ten)
    yield "the same on two workers", _command("run", *ten, "--results=two", "--workers=2")


def _edits(folder: Path) -> Iterator[Row]:
    def edit(text: str) -> None:  # into one that no cache has seen
        (folder / "own.py").write_text(text.format(digits=f"1{secrets.randbelow(10**9):09}"))

    unsmooth = {"samplers": ["rwm", "mala", "barker", "hmc"], "h": 0.3}
    for kind, text, keys in ("traced", TRACED, {}), ("compiled by Numba", UNTRACED, unsmooth):
        edit(text)
        file = _warmed(folder, "edit", FOUR | keys | {"target": "own.py"}, {})
        edit(text)
        yield f"Four samplers, after an edit to a target that is {kind}", _command("run", file)
    with (folder / "own.py").open("a") as source:
        source.write("# a comment\n")
    yield "the same, after a new comment", _command("run", file)


def _tables(folder: Path) -> Iterator[Row]:
    for rows in 500, 500_000:
        values = np.random.default_rng().normal(size=(rows, 6))  # which no cache has seen
        np.savetxt(folder / "table.csv", values, "%.6f", ",", header="y,a,b,c,d,e", comments="")
        target = {"name": "lasso", "data": "table.csv", "y": "y", "noise": 1}
        file = _written(folder, "table", {"target": target, "samplers": "rwm", "h": 0.1})
        yield f"`status` with a new table of {rows:,} rows", _command("status", file)
        yield "the same again", _command("status", file)


def _commands(folder: Path) -> Iterator[Row]:
    yield "`--help`", _command("--help")
    yield "`init`", _command("init", "study")
    for size, keys in ("small", SMALL), ("large", LARGE):
        file = _warmed(folder, size, keys, {"draws": 100, "seeds": 2, "h": 0.1})
        _timed(folder, _command("check", file))  # which has compiled code of its own
        runs = len(keys["h"]) * keys["seeds"] * np.size(keys["samplers"])
        of = f"{runs * np.size(keys['dimension'])} runs of {keys['draws']:,} draws"
        yield f"`run --dry-run`, {of}", _command("run", "--dry-run", file)
        for command in "check", "sample", "aggregate", "report", "status", "verify":
            yield f"`{command}`, {of}", _command(command, file)
        yield f"`run` with nothing to do, {of}", _command("run", file)
        yield f"`gc`, {of}", _command("gc")
        yield f"`export --runs`, {of}", _command("export", file, "--runs")
        snakemake = ["-m", "snakemake", "--snakefile", str(EXAMPLES.parents[1] / "Snakefile")]
        snakemake += ["--cores=2", "--config", f"experiments={file}", "results=workflow"]
        yield f"`snakemake`, {of}", snakemake
        yield f"`snakemake` with nothing to do, {of}", snakemake
        yield from ((f"{label}, {of}", call) for label, call in _calls(size, keys))


def _calls(name: str, keys: dict) -> Iterator[Row]:
    yield "`chainsweep.run`, a file", _python(f"chainsweep.run('{name}.yaml', 'file')")
    yield "`chainsweep.run`, a dict", _python(f"chainsweep.run({keys}, 'dict')")
    cell = {"sampler": "rwm", "dimension": int(np.max(keys["dimension"])), "h": keys["h"][0]}
    one = cell | {key: keys[key] for key in ("target", "seeds", "draws")}
    yield "`chainsweep.sample`, one cell", _python(f"chainsweep.sample({one})")
    yield "`open_trace`, one cell", _python(f"chainsweep.open_trace('results/{name}', **{cell})")
    opening = f"summary = chainsweep.open_summary('results/{name}')"
    yield "`open_summary`", _python(opening)
    yield (
        "A plot",
        _python(f"{opening}\nchainsweep.plots.efficiency(summary).figure.savefig('a')"),
    )


def _features(folder: Path) -> Iterator[Row]:
    shutil.copy(EXAMPLES / "emcee_sampler.py", folder)
    (folder / "normal.py").write_text("def log_density(x):\n    return -x @ x / 2\n")
    (folder / "truth.csv").write_text("name,mean,sd\nx[0],0,1\nx[1],0,1\n")
    own = {"name": "normal.py", "dimension": 2, "reference": "truth.csv"}
    short = {"samplers": ["rwm", "mala"], "burn_in": 500}
    for size, seeds, dimensions, length in ("small", 2, [2], 1000), ("large", 8, [5, 50], 20_000):
        base = short | {"seeds": seeds, "dimension": dimensions}
        gaussian = base | {"target": "gaussian", "draws": length}
        listed = {"target": ["gaussian", "student_t", own], "budget": {"calls": 4 * length}}
        outside = {"samplers": "emcee_sampler.py", "dimension": 2, "draws": length // 10}
        features = {
            "A list of targets, a budget and a reference": base | listed | {"h": "auto"},
            "`h: search`": gaussian | {"h": "search"},
            "`extend`": gaussian | {"h": [0.02, 0.1], "extend": 2},
            "An outside sampler": gaussian | outside,
        }
        for number, (feature, keys) in enumerate(features.items()):
            name = f"{size}{number}"
            file = _written(folder, name, keys)
            if size == "small":
                _warmed(folder, name, keys, {})
            yield f"{feature}, {size}", _command("run", file)


GROUPS = {
    "waiting": _waiting,
    "edits": _edits,
    "tables": _tables,
    "commands": _commands,
    "features": _features,
}


def rows(groups: list[str]) -> Iterator[tuple[str, str]]:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for group in groups:
        with tempfile.TemporaryDirectory() as scratch:
            for label, arguments in GROUPS[group](Path(scratch)):
                yield label, _timed(Path(scratch), arguments)


def measure() -> list[tuple[str, str]]:
    return list(rows(list(GROUPS)))


if __name__ == "__main__":
    for label, result in rows(sys.argv[1:] or list(GROUPS)):
        print(f"{label}: {result}", flush=True)
