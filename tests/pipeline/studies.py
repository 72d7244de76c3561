"""A tiny study, and users' files around it."""

from pathlib import Path

from support import SMALL, write_experiment

HERE = "--workers=0"
TINY = SMALL | {"h": 1, "criteria": []}


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def put(path, text="mine"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return Path(path)


def experiment(folder, stem="study", **keys):
    Path(folder).mkdir(exist_ok=True)
    return write_experiment(folder, stem, **TINY | keys)
