"""The results folder of each file and paper, found without loading users' code or data."""

from collections.abc import Iterable
from pathlib import Path

from chainsweep.errors import InputError
from chainsweep.experiment.document import read_yaml
from chainsweep.pipeline.bundle import paper_files
from chainsweep.store.owners import read_owner, refuse_foreign
from chainsweep.store.results import MANIFEST, Results

CODE_AND_DATA = ".py", ".stan", ".ipynb", ".csv", ".tsv", ".xlsx", ".npy", ".npz"


def refuse_code_and_data(files: Iterable[Path]) -> None:
    """A model or a table, given in place of its experiment, would get a baffling YAML error."""
    for file in files:
        if file.suffix.lower() in CODE_AND_DATA:
            raise InputError(
                f"{file} is not an experiment. Give a YAML file that names your code and data, such"
                " as:\n  target: {name: model.py, data: table.csv}\n  samplers: nuts"
            )


def experiment_name(file: Path) -> str:
    """The file's `name`, or else its stem."""
    return str(read_yaml(file).get("name") or file.stem)


def paper_experiments(paper: str, results: Results) -> list[Path]:
    """The folders of the experiments behind a paper's page."""
    return [results.folder(experiment_name(file)) for file in paper_files(paper)]


def paper_folder(paper: str, results: Results) -> Path:
    """Where a paper's page goes. Raise if the place is taken."""
    folder = results.folder(f"papers/{paper}")
    refuse_foreign(folder)
    if read_owner(folder) or (folder / MANIFEST).exists():
        raise InputError(f"{folder} holds an experiment of yours; choose another results folder")
    return folder
