"""What the Snakefile's rules need to know: their files, their options, and what is out of date."""

import os
import re
import sys
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from chainsweep.errors import ChainsweepError, InputError
from chainsweep.experiment.document import read_yaml
from chainsweep.experiment.load import load_experiment, load_experiments
from chainsweep.pipeline import stages
from chainsweep.pipeline.bundle import PAPERS, paper_files
from chainsweep.pipeline.display.terminal import say
from chainsweep.pipeline.folders.names import experiment_name, paper_experiments, paper_folder
from chainsweep.pipeline.folders.planning import check_can_run, check_folder
from chainsweep.settings import Settings, as_list, to_whole, validated
from chainsweep.store.files import expanded, is_writable
from chainsweep.store.ledger import AGGREGATE, REPORTING
from chainsweep.store.results import FIGURES_LINK, MANIFEST, REPORT, SUMMARY, Results
from chainsweep.sweep.dask.settings import choose_cluster
from chainsweep.sweep.study.plan import plan_of

DEFAULT_CONFIG = Path("config/config.yaml")
# Snakemake reads {x} in a path as a wildcard and <x> as a path variable, and has no escape.
SNAKEMAKE_SYNTAX = re.compile(r"[{}]|<\w+>")


class WorkflowConfig(Settings):
    """What a bare `snakemake` runs. Paths are relative to the folder that it runs in."""

    experiments: Annotated[list[Path], Field(min_length=1), BeforeValidator(as_list)] = Field(
        description="Files to run."
    )
    results: Path = Field(Path("results"), description="The results folder.")
    workers: Annotated[int, Field(ge=0), BeforeValidator(to_whole)] | None = Field(
        None, description="Local workers. Default: `--cores`."
    )
    cluster: Path | None = Field(None, description="A cluster file.")


class ConfiguredExperiments:
    """The experiments that Snakemake's `config` lists, and the papers' own."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        with _exit_on_bad_input():
            self.config = _read_config(config)
            if found := SNAKEMAKE_SYNTAX.search(path := self.updated_path("")):
                raise InputError(
                    f"config: results: Snakemake cannot use braces or <names> in a path, and {path}"
                    f" has {found[0]}. Choose another folder, or use `chainsweep run`"
                )
            choose_cluster(self.config.cluster, self.config.workers)
            self._loaded = {at.name: at for at in load_experiments(self.config.experiments)}
        self.names = list(self._loaded)
        self.files = {experiment_name(at): at for paper in PAPERS for at in paper_files(paper)}
        self.files |= {name: experiment.file for name, experiment in self._loaded.items()}
        # Where a name keeps the outputs from being declared, a marker file stands in for them.
        self.aliases = {
            f"{zlib.crc32(os.fsencode(name)):x}": name
            for name in filter(SNAKEMAKE_SYNTAX.search, self.names)
        }
        self.stale_output = cache(self._find_stale)  # Snakemake asks many times

    def path(self, inside: str) -> str:
        """A path or pattern inside the results folder."""
        return os.path.normpath(expanded(self.config.results) / inside)

    def updated_path(self, inside: str) -> str:
        """The same for an `update` output, whose backup a `..` would lead out of `.snakemake/`."""
        path = self.path(inside)
        return os.path.abspath(path) if path.startswith("..") else path  # noqa: PTH100

    def each(self, file: str) -> list[str]:
        """That file of every configured experiment whose outputs can be declared."""
        return [self.path(f"{name}/{file}") for name in _declarable(self.names)]

    def common_log(self, file: str) -> str:
        """Where to keep a log that covers all the experiments."""
        return [*self.each(f"logs/{file}"), self.path(f".logs/{file}")][0]

    @property
    def name_pattern(self) -> str:
        return "|".join(map(re.escape, _declarable(self.files)))

    @property
    def paper_pattern(self) -> str:
        """An experiment of the user's own may be named as a paper is, and then takes its place."""
        return "|".join(paper for paper in PAPERS if f"papers/{paper}" not in self.names) or "(?!)"

    def paper_summaries(self, paper: str) -> list[str]:
        return [self.path(f"{experiment_name(file)}/{SUMMARY}") for file in paper_files(paper)]

    def sources(self, name: str) -> list[str]:
        """An experiment's file, with the code and data that it names, where they can be declared.

        `stale_output` notices a change in any of them, declared or not.
        """
        file = self.files[name]
        paths = {file, *(file.parent / expanded(text) for text in _texts(read_yaml(file)))}
        return sorted(_declarable(str(path) for path in paths if os.path.isfile(path)))  # noqa: PTH113, which never raises

    def _find_stale(self, name: str, folder: str) -> str | None:
        """The first of an experiment's outputs that is out of date, whatever its time says.

        A run may have failed or gone, an output be damaged, or data come from a database.
        """
        results = Results(Path(folder))
        with _exit_on_bad_input():
            experiment = self._loaded.get(name) or load_experiment(self.files[name])
            plan = plan_of(experiment, results).refresh()
            check_folder(plan)
            check_can_run([plan], results)
        if plan.is_read_only:
            return None
        if not plan.is_settled or stages.changed_outputs(plan.folder):
            return MANIFEST
        if not stages.is_current(plan.folder, AGGREGATE):
            return SUMMARY
        has_link = (plan.folder / FIGURES_LINK).exists()  # an archive may have dropped it
        return None if has_link and stages.is_current(plan.folder, REPORTING) else REPORT

    def is_page_stale(self, paper: str, results: str) -> bool:
        """Whether a paper's page, or one of its files, is damaged or missing."""
        with _exit_on_bad_input():
            folder = paper_folder(paper, store := Results(Path(results)))
        is_current = stages.is_current(folder, REPORTING, paper_experiments(paper, store))
        return not is_current and is_writable(folder)

    def where(self, threads: int) -> list[str]:
        """The options that say where `chainsweep sample` runs."""
        workers, cluster = self.config.workers, self.config.cluster
        cores = threads if workers is None and cluster is None else None
        options = {"workers": workers, "cluster": cluster, "cores": cores}
        return [f"--{key}={value}" for key, value in options.items() if value is not None]


def _declarable(paths: Iterable[str]) -> list[str]:
    return [path for path in paths if not SNAKEMAKE_SYNTAX.search(path)]


def _read_config(config: Mapping[str, Any]) -> WorkflowConfig:
    """Without `experiments`, Snakemake's config is laid over `config/config.yaml`."""
    # chainsweep reads the file itself: Snakemake's YAML 1.1 would retype `010` and `no`.
    uses_default = "experiments" not in config and DEFAULT_CONFIG.exists()
    defaults = read_yaml(DEFAULT_CONFIG) if uses_default else {}
    place = str(DEFAULT_CONFIG) if defaults else "config"
    return validated(WorkflowConfig, {**defaults, **config}, place)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | Sequence):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)


@contextmanager
def _exit_on_bad_input() -> Iterator[None]:
    try:
        yield
    except ChainsweepError as error:
        say(f"error: {error}")
        sys.exit(2)
