"""The workflow and the example files, which a wheel carries inside the package."""

from pathlib import Path

from chainsweep.errors import InputError

PACKAGE = Path(__file__).parents[1]
PAPERS = ("lasso", "ei_mala")


def bundled(name: str) -> Path:
    """A path such as `Snakefile` or `config/quickstart.yaml`."""
    installed = PACKAGE / "bundle"
    return (installed if installed.is_dir() else PACKAGE.parents[1]) / name


SNAKEFILE = str(bundled("Snakefile"))  # for the `module` of another workflow


def insist_on_examples() -> None:
    """Refuse to go on in the copy of chainsweep that an export carries, which has no `config/`."""
    if not bundled("config").is_dir():
        raise InputError(
            "this chainsweep came with an exported study, and lacks the examples and the papers."
            " Install it from its source to get them"
        )


def paper_files(paper: str) -> list[Path]:
    """The experiments behind one paper's report."""
    return sorted(bundled("config/papers").glob(f"{paper}_*.yaml"))
