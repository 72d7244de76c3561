"""What the Snakefile's rules need to know: their files, their options, and what is out of date."""

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from chainsweep.errors import ChainsweepError, InputError
from chainsweep.experiment.document import read_yaml
from chainsweep.experiment.load import load_experiment, load_experiments
from chainsweep.pipeline import lines, stages
from chainsweep.pipeline.bundle import PAPERS, paper_files
from chainsweep.pipeline.display.terminal import say
from chainsweep.pipeline.folders.names import experiment_name, paper_experiments, paper_folder
from chainsweep.pipeline.folders.planning import check_can_run, check_folder
from chainsweep.settings import Settings, as_list, to_whole, validated
from chainsweep.store.files import expanded, is_writable
from chainsweep.store.ledger import AGGREGATE, REPORTING
from chainsweep.store.results import FIGURES_LINK, MANIFEST, REPORT, SUMMARY, Results
from chainsweep.sweep.dask.settings import choose_cluster
from chainsweep.sweep.plan import Plan

DEFAULT_CONFIG = Path("config/config.yaml")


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


class Study:
    """The experiments of a Snakemake config, and the papers' own.

    Parameters
    ----------
    config : mapping
        Snakemake's `config`. Without `experiments`, it is laid over `config/config.yaml`.
    """

    def __init__(self, config: Mapping[str, Any]) -> None:
        with _exit_on_bad_input():
            self.config = _read_config(config)
            choose_cluster(self.config.cluster, self.config.workers)
            self._loaded = {at.name: at for at in load_experiments(self.config.experiments)}
        self.names = list(self._loaded)
        self.files = {experiment_name(at): at for paper in PAPERS for at in paper_files(paper)}
        self.files |= {name: experiment.file for name, experiment in self._loaded.items()}
        self._unannounced = self.names[:]
        self._stale: dict[str, list[str]] = {}

    def path(self, inside: str) -> str:
        """A path or pattern inside the results folder."""
        return os.path.normpath(expanded(self.config.results) / inside)

    def updated_path(self, inside: str) -> str:
        """The same for an `update` output, whose backup a `..` would lead out of `.snakemake/`."""
        path = self.path(inside)
        return os.path.abspath(path) if path.startswith("..") else path  # noqa: PTH100

    def each(self, file: str) -> list[str]:
        """That file of every configured experiment."""
        return [self.path(f"{name}/{file}") for name in self.names]

    @property
    def name_pattern(self) -> str:
        return "|".join(map(re.escape, self.files))

    @property
    def paper_pattern(self) -> str:
        """An experiment of the user's own may be named as a paper is, and then takes its place."""
        return "|".join(paper for paper in PAPERS if f"papers/{paper}" not in self.names) or "(?!)"

    def paper_summaries(self, paper: str) -> list[str]:
        return [self.path(f"{experiment_name(file)}/{SUMMARY}") for file in paper_files(paper)]

    def sources(self, name: str) -> list[str]:
        """The code and data files that an experiment's file names."""
        file = self.files[name]
        paths = {file.parent / expanded(text) for text in _texts(read_yaml(file))}
        return sorted(str(path) for path in paths if os.path.isfile(path))  # noqa: PTH113, which never raises

    def stale_files(self, name: str, summary_pattern: str) -> list[str]:
        """An experiment's outputs that are out of date in ways that files' times cannot show.

        A run may have failed or gone, an output be damaged, or data come from a database.

        Parameters
        ----------
        name : str
            The experiment.
        summary_pattern : str
            The rule's own output, which carries any `prefix:` of a module.
        """
        folder = os.path.dirname(summary_pattern.replace("{name}", name))  # noqa: PTH120
        if name not in self._stale:
            with _exit_on_bad_input():
                self._stale[name] = self._find_stale(name, Results(results_of(folder, name)))
        paths = [f"{folder}/{file}" for file in self._stale[name]]
        return [*paths, *map(os.path.abspath, paths)]  # see `updated_path`

    def _find_stale(self, name: str, results: Results) -> list[str]:
        experiment = self._loaded.get(name) or load_experiment(self.files[name])
        plan = Plan(experiment, results).refresh()
        check_folder(plan)
        check_can_run([plan], results)
        if plan.is_read_only:
            return []
        if not plan.is_settled or stages.changed_outputs(plan.folder) or lines.have_moved(plan):
            return [MANIFEST]
        if not stages.is_current(plan.folder, AGGREGATE):
            return [SUMMARY]
        has_link = (plan.folder / FIGURES_LINK).exists()  # an archive may have dropped it
        return [] if has_link and stages.is_current(plan.folder, REPORTING) else [REPORT]

    def point_to_reports(self, page_pattern: str) -> None:
        """Say where each report is, once, however often Snakemake asks for a rule's input."""
        while self._unannounced:
            say(f"Report: {page_pattern.replace('{name}', self._unannounced.pop(0))}")

    def stale_page(self, paper: str, page_pattern: str) -> list[str]:
        """A paper's page, if it or one of its files is damaged or missing."""
        page = page_pattern.replace("{paper}", paper)
        results = Results(results_of(Path(page).parent, f"papers/{paper}"))
        with _exit_on_bad_input():
            folder = paper_folder(paper, results)
        is_current = stages.is_current(folder, REPORTING, paper_experiments(paper, results))
        return [] if is_current or not is_writable(folder) else [page]

    def where(self, threads: int) -> list[str]:
        """The options that say where `chainsweep sample` runs."""
        workers, cluster = self.config.workers, self.config.cluster
        cores = threads if workers is None and cluster is None else None
        options = {"workers": workers, "cluster": cluster, "cores": cores}
        return [f"--{key}={value}" for key, value in options.items() if value is not None]


def results_of(folder: str | Path, name: str) -> Path:
    """The results folder in which the experiment of this name has this folder."""
    return Path(folder).parents[name.count("/")]


def conda_environment(wildcards: object) -> str | None:
    """Jobs run in Snakemake's own Python, so under `--use-conda` they stay in its environment."""
    return sys.prefix if Path(sys.prefix, "conda-meta").is_dir() else None


def _read_config(config: Mapping[str, Any]) -> WorkflowConfig:
    # chainsweep reads the file itself: Snakemake's YAML 1.1 would retype `010` and `no`.
    uses_default = "experiments" not in config and DEFAULT_CONFIG.exists()
    defaults = read_yaml(DEFAULT_CONFIG) if uses_default else {}
    place = str(DEFAULT_CONFIG) if defaults else "config"
    given = validated(WorkflowConfig, {**defaults, **config}, place)
    if set(str(given.results)) & set("{}"):
        raise InputError("config: results: Snakemake would read its braces as a wildcard")
    return given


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
