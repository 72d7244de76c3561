"""What the Snakefile needs to know. It imports little, unless it has to plan for itself."""

import hashlib
import json
import os
import re
import secrets
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from chainsweep.errors import ChainsweepError
from chainsweep.pipeline.bundle import PAPERS, paper_files

ORDERS = "CHAINSWEEP_ORDERS"  # from `chainsweep run`, as JSON: YAML 1.1 would retype 010 and no


class Workflow:
    def __init__(self, config: Mapping[str, Any], default_config: Path) -> None:
        # `chainsweep run` has planned already; a bare `snakemake` has not.
        given = os.environ.get(ORDERS)
        self.config = json.loads(given) if given else _planned(config, default_config)
        self.results = self.config["results"]
        self.names = list(self.config["files"])
        self.files: dict[str, str] = dict(self.config["files"])
        self.stale = set(self.config["stale"])

    @property
    def name_pattern(self) -> str:
        return "|".join(
            [*map(re.escape, self.names), *(f"papers/{paper}/[^/]+" for paper in PAPERS)]
        )

    @property
    def paper_pattern(self) -> str:
        """An experiment of the user's own may be named as a paper is, and then takes its place."""
        return "|".join(paper for paper in PAPERS if f"papers/{paper}" not in self.names) or "(?!)"

    def path(self, relative: str) -> str:
        return os.path.normpath(f"{self.results}/{relative}")

    def each(self, relative: str) -> list[str]:
        """That file of every experiment."""
        return [self.path(f"{name}/{relative}") for name in self.names]

    @property
    def conclusion(self) -> str:
        return self.each("logs/concluded")[0]

    def paper_summaries(self, wildcards: Any) -> list[str]:
        """A paper's experiments are planned only if its report is wanted."""
        files = paper_files(wildcards.paper)
        if not set(map(str, files)) <= set(self.files.values()):
            more = _planned({"experiments": files, "results": self.results})
            self.files |= more["files"]
            self.stale |= set(more["stale"])
        names = [name for name, file in self.files.items() if Path(file) in files]
        return [self.path(f"{name}/summary.zarr") for name in names]

    def request(self, wildcards: Any) -> str:
        """A file that is newer than the experiment's results exactly when it needs sampling.

        Snakemake cannot see runs, which are shared and too many to list as outputs.
        """
        key = hashlib.sha256(self.path(wildcards.name).encode()).hexdigest()[:16]
        path = Path(".snakemake/chainsweep", f"request-{key}")
        path.parent.mkdir(parents=True, exist_ok=True)
        if wildcards.name in self.stale:
            path.write_text(secrets.token_hex(8))  # Snakemake also compares contents
        else:
            path.touch()
            os.utime(path, (1, 1))
        return str(path)

    def call(self, step: str, **arguments: Any) -> str:
        """One word for the shell, so that users' text stays text."""
        return json.dumps({"step": step, "results": self.results, **arguments})

    def sample_call(self, wildcards: Any) -> str:
        where = {key: self.config[key] for key in ("workers", "cluster")}
        return self.call("sample", name=wildcards.name, file=self.files[wildcards.name], **where)


def _planned(config: Mapping[str, Any], default: Path | None = None) -> dict[str, Any]:
    from chainsweep.pipeline.bare import plan_config

    try:
        return plan_config(config, default)
    except ChainsweepError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
