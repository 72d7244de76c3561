"""The configuration of a bare `snakemake`, in a checkout or as a module of another workflow."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from chainsweep.errors import InputError
from chainsweep.experiment.document import read_yaml
from chainsweep.pipeline.launch import Request, orders, prepare
from chainsweep.settings import Count, Settings, as_list, validated
from chainsweep.store.files import expanded


class WorkflowConfig(Settings):
    """What a bare `snakemake` runs. Paths are relative to the folder that it runs in."""

    experiments: Annotated[list[Path], Field(min_length=1), BeforeValidator(as_list)] = Field(
        description="Files to run."
    )
    results: Path = Field(Path("results"), description="The results folder.")
    workers: Count | None = Field(None, description="Local workers. Default: `--cores`.")
    cluster: Path | None = Field(None, description="A cluster file.")


def plan_config(config: Mapping[str, Any], default: Path | None) -> dict[str, Any]:
    defaults = {}
    if default and "experiments" not in config and default.exists():
        defaults = read_yaml(default)
    where = str(default) if defaults else "config"
    given = validated(WorkflowConfig, {**defaults, **config}, where)
    if set(str(given.results)) & set("{}"):
        raise InputError("config: results: Snakemake would read its braces as a wildcard")
    request = Request(given.experiments, expanded(given.results), given.workers, given.cluster)
    return orders(request, prepare(request))
