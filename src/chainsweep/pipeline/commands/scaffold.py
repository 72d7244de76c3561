"""`chainsweep init`: a study with its own Snakefile, a first experiment and the examples."""

import os
import shlex
import shutil
from pathlib import Path

from chainsweep.errors import InputError
from chainsweep.pipeline.bundle import bundled, insist_on_examples
from chainsweep.pipeline.display.terminal import show
from chainsweep.store.files import writing

SNAKEFILES = ("Snakefile", "snakefile", "workflow/Snakefile", "workflow/snakefile")


def init(folder: Path) -> int:
    """Start a study in a folder, and return the exit status. No file is ever overwritten."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    insist_on_examples()
    root, template = bundled(""), bundled("workflow/study")
    patterns = "config/quickstart.yaml", "config/clusters/*.*", "config/examples/*.*"
    sources = {file.relative_to(root): file for pattern in patterns for file in root.glob(pattern)}
    # Our profile and config would change how a workflow that is already there runs.
    own_workflow = next((folder / name for name in SNAKEFILES if (folder / name).exists()), None)
    if own_workflow:
        show(f"kept your {own_workflow}")
    else:
        sources[Path("config/config.yaml")] = root / "config/config.yaml"
        for name in "profiles/default/config.yaml", "Snakefile":
            sources[Path(name)] = template / name
    new = [place for place in sources if not os.path.lexists(folder / place)]
    for place in new:
        with writing(folder / place):
            shutil.copyfile(sources[place], folder / place)
    if kept := sorted(sources.keys() - {*new}):
        others = f" and {len(kept) - 1} more" * (len(kept) > 1)
        show(f"kept your {folder / kept[0]}{others}")

    enter = "" if folder.samefile(".") else f"cd {shlex.quote(str(folder))} && "
    show(f"{'Wrote a' if new else 'There is already a'} study in {folder.absolute()}. Next:")
    show(f"  {enter}chainsweep run config/quickstart.yaml")
    if not own_workflow:
        show(f"or, through its Snakefile:\n  {enter}snakemake --cores 2")
    show("The first run is the slowest, since it compiles the samplers.")
    show("For a model of your own, start from config/examples/dose_response.yaml.")
    return 0
