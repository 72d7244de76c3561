"""What a paper's page is made of, and the stored experiments that it is made from."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from chainsweep.papers.claims import Claim
from chainsweep.report.typesetting.page import Block
from chainsweep.store.summaries import read_summary
from chainsweep.summary.traces import open_trace

# A section of the page, in order, and the claims that it is the evidence for.
Topic = Iterator[Block | Claim]


class Study:
    """The summaries and draws of the experiments inside a paper's folder."""

    def __init__(self, folder: Path, experiments: Sequence[str]) -> None:
        self.folder = folder
        self.summaries = {name: read_summary(folder / name) for name in experiments}

    def __getitem__(self, experiment: str) -> xr.Dataset:
        """Without the axis `h`: each sampler is taken at its step size of highest total ESS."""
        summary = self.summaries[experiment]
        total = summary.ess.sum(set(summary.ess.dims) - {"sampler", "h"}, min_count=1)
        return summary.isel(h=total.argmax("h"))

    def draws(self, experiment: str, **place: Any) -> np.ndarray:
        """An array of (seed, draw, coordinate)."""
        return open_trace(self.folder / experiment, **place)["posterior/x"].to_numpy()


@dataclass
class Paper:
    title: str
    source: str
    experiments: Sequence[str]
    assumed: list[str]
    topics: Callable[[Study], dict[str, Topic]]  # by their titles
