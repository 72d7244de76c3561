"""What a sweep has to do, found from its last manifest and one `stat` a run."""

import functools
import json
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from chainsweep._version import __version__
from chainsweep.diagnostics.concentration import log_concentration_bound
from chainsweep.errors import NewerFormatError, StoreError
from chainsweep.experiment.grid import Cell, Grid
from chainsweep.experiment.load import Experiment
from chainsweep.mcmc.chain.couplings import coupling_kind
from chainsweep.mcmc.chain.options import criterion_labels
from chainsweep.mcmc.chain.run import Run, Setup
from chainsweep.mcmc.checks.agreement import fall_back, users_parts
from chainsweep.settings import digest
from chainsweep.store.files import is_writable
from chainsweep.store.ledger import SAMPLE, StageFiles
from chainsweep.store.manifests import (
    Manifest,
    manifest_time,
    new_manifest,
    place_of,
    read_manifest,
    run_ids,
)
from chainsweep.store.results import Results, stamp_size
from chainsweep.sweep.provenance import versions
from chainsweep.sweep.statistics import STATISTICS_VERSION
from chainsweep.usercode.compiling.fallback import Fallback

CHECK_FACTS = ("failed_check", "skipped_check", "passed_check")  # which a manifest has for a setup


class Census(NamedTuple):
    """Counts of runs, each once however many cells it serves."""

    done: int
    pending: int
    failed: int
    stored_bytes: int
    needed_bytes: int  # at most, for those not done

    @property
    def to_do(self) -> int:
        return self.pending + self.failed


class Plan:
    """An experiment's next manifest, and the state of each of its runs. Planning writes nothing."""

    noun = "runs"  # what its census counts

    def __init__(self, experiment: Experiment, results: Results) -> None:
        self.experiment, self.results = experiment, results
        self.folder = results.folder(experiment.name)
        self.is_read_only = not is_writable(self.folder)
        self._written = manifest_time(self.folder)
        grid = experiment.grid
        grid.set_cells(grid.first_cells)
        self.previous = _previous_manifest(experiment, results)
        self.stamps: dict[str, str | None] = {}  # by run; None if it is not stored
        # A sweep is deterministic, so this one may go on from the last one's fallbacks and cells.
        known = self.previous.get("fallbacks", {}) if self.previous else {}
        fall_back(grid.setups, [Fallback(*row) for rows in known.values() for row in rows])
        self._search_hash = _search_hash(grid) if grid.finishes_itself else ""
        if self.previous and self.previous.get("outline") == self._search_hash:
            grid.set_cells(_cells_of(self.previous, grid))
            self.manifest = _draft(experiment, [self.previous])
            self.manifest["outline"] = self._search_hash
        else:
            self.manifest = _draft(experiment, [self.previous])

    @property
    def needs_pilots(self) -> bool:
        """Whether its searched cells are still only guesses."""
        return bool(self.experiment.grid.searched) and "outline" not in self.manifest

    def describe_setups(self) -> None:
        """Add to the manifest what a summary needs. This is slow, so only a sweep asks for it."""
        for facts, setup in zip(self.manifest["setups"], self.experiment.grid.setups, strict=True):
            facts |= _facts(setup)
        checked = _checks_by_run(self.previous) if self.previous else {}
        for cell in self.manifest["cells"]:
            for run in checked.keys() & cell["runs"]:  # until a sweep checks its code again
                self.manifest["setups"][cell["setup"]] |= checked[run]

    def revise(self, cells: list[Cell]) -> None:
        """Go on to a round with other cells, keeping all that is known."""
        self.experiment.grid.set_cells(cells)
        self._redraft()
        self.manifest["outline"] = self._search_hash

    def fall_back(self, fallbacks: list[Fallback]) -> None:
        """Take the next route for some code. Its runs get other names, and so are all to do."""
        grid, has_cells = self.experiment.grid, "outline" in self.manifest
        fall_back(grid.setups, fallbacks)
        self._search_hash = self._search_hash and _search_hash(grid)
        self._redraft()
        self.manifest |= {"outline": self._search_hash} if has_cells else {}
        for facts, setup in zip(self.manifest["setups"], grid.setups, strict=True):
            facts["compiled_by"] = setup.target.compiled_by

    def _redraft(self) -> None:
        last, self.manifest = self.manifest, _draft(self.experiment, [self.previous, self.manifest])
        failed = run_ids(self.manifest) & last["failures"].keys()
        failures = {run: last["failures"][run] for run in failed}
        self.manifest |= {"setups": last["setups"], "failures": failures}

    def claim_runs(self) -> None:
        """Keep its runs from `gc`, even if Snakemake is stopped and puts back the last manifest.

        While rounds remain, earlier claims stand too: a round may reuse those runs, or extend them.
        """
        claims, runs = StageFiles(self.folder, SAMPLE), run_ids(self.manifest)
        if self._search_hash and not (self.manifest["finished"] or self.is_sampled):
            runs.update(claims.runs)
        if set(claims.runs) != runs:
            claims.certify(None, runs)

    def refresh(self) -> "Plan":
        """Look at each run's file again.

        A run whose size or time has changed must be verified again, and its cell's statistics
        across seeds recomputed.
        """
        cells = self.manifest["cells"]
        self.stamps = {run: self.results.stamp(run) for cell in cells for run in cell["runs"]}
        for cell in cells:
            for seed, run in enumerate(cell["runs"]):
                if self._is_unchanged(cell["stamps"][seed], self.stamps[run]):
                    continue
                cell["stamps"][seed], cell["across"] = None, None
                if self.stamps[run] and not self.results.is_complete(run):
                    self.stamps[run] = None
            if (then := (cell.get("predictions") or {}).get("stamp")) and not (
                self._is_unchanged(then, self.results.stamp(cell["predictions_id"]))
            ):
                cell["predictions"] = None
        return self

    def _is_unchanged(self, then: str | None, now: str | None) -> bool:
        if then is None or now is None:
            return False
        # A copy has new times, and one that is read-only could never record them.
        return then == now or (self.is_read_only and stamp_size(then) == stamp_size(now))

    def refreshed(self) -> "Plan":
        """Plan again if another command has run the experiment meanwhile."""
        unchanged = self._written == manifest_time(self.folder)
        return self if unchanged else type(self)(self.experiment, self.results).refresh()

    def unfinished(self) -> list[int]:
        """The cells whose seeds have yet to be compared."""
        return [number for number, cell in enumerate(self.manifest["cells"]) if not cell["across"]]

    def unpredicted(self) -> list[int]:
        """The cells whose predictions are yet to be made."""
        cells = enumerate(self.manifest["cells"])
        return [number for number, cell in cells if cell.get("predictions", {}) is None]

    def most_tasks(self) -> int:
        """The most workers that it can keep busy."""
        grid = self.experiment.grid
        if grid.finishes_itself:
            return (len(grid.cells) + 2 * len(grid.searched)) * len(grid.axes["seed"])
        counts = sum(1 for _ in self.unverified()), len(self.unfinished()), len(self.unpredicted())
        return max(*counts, 1)

    def unverified(self) -> Iterator[tuple[int, int, str]]:
        """The cell's number, the seed's position and the id of each run to make or to verify."""
        for number, cell in enumerate(self.manifest["cells"]):
            for seed, stamp in enumerate(cell["stamps"]):
                if stamp is None:
                    yield number, seed, cell["runs"][seed]

    @property
    def is_sampled(self) -> bool:
        """Whether a sweep would change nothing."""
        return bool(
            self.previous
            and self.previous["finished"]
            and _essentials(self.previous) == _essentials(self.manifest)
            and not (self.unfinished() or self.unpredicted())
        )

    @property
    def is_settled(self) -> bool:
        """Whether it is sampled, and no skipped check is left to try again."""
        setups = self.previous["setups"] if self.previous else []
        return self.is_sampled and not any(facts.get("skipped_check") for facts in setups)

    @property
    def repeats_previous(self) -> bool:
        """Whether the stored manifest has the same runs under the same labels."""
        return bool(self.previous and _layout(self.previous) == _layout(self.manifest))

    @property
    def known_failures(self) -> dict[str, Any]:
        """The last sweep's failures, among this grid's runs that are still not stored."""
        failures = self.previous["failures"] if self.previous else {}
        return {run: why for run, why in failures.items() if self.stamps.get(run, "") is None}

    def census(self) -> Census:
        sizes = self.experiment.grid.run_sizes
        missing = {
            run: sizes[cell["setup"]] << cell.get("doublings", 0)
            for cell in self.manifest["cells"]
            for run in cell["runs"]
            if self.stamps[run] is None
        }
        stored = [stamp_size(stamp) for stamp in self.stamps.values() if stamp]
        failed, needed = len(self.known_failures), sum(missing.values())
        return Census(len(stored), len(missing) - failed, failed, sum(stored), needed)


def _essentials(manifest: Manifest) -> list[Any]:
    """What decides the rest of a manifest. Names of coordinates may come from a data file."""
    names = [setup["coordinate_name"] for setup in manifest["setups"]]
    return [*(manifest[key] for key in ("text", "versions", "cells", "failures")), names]


def _layout(manifest: Manifest) -> list[Any]:
    cells = manifest["cells"]
    return [(place_of(manifest, cell), cell["runs"], cell.get("replicates")) for cell in cells]


def _checks_by_run(manifest: Manifest) -> dict[str, dict[str, str]]:
    """What the checks of each run's code found, if anything."""
    found = [{key: at[key] for key in CHECK_FACTS if at.get(key)} for at in manifest["setups"]]
    cells = (cell for cell in manifest["cells"] if found[cell["setup"]])
    return {run: found[cell["setup"]] for cell in cells for run in cell["runs"]}


def _previous_manifest(experiment: Experiment, results: Results) -> Manifest | None:
    try:
        return read_manifest(results.folder(experiment.name))
    except NewerFormatError:
        raise
    except StoreError:  # the runs themselves hold all that it did
        return None


def _search_hash(grid: Grid) -> str:
    """A hash of the settings that decide the cells of a sweep that finishes itself."""
    runs = [Run(grid.setups[cell.setup], cell.step, 0).run_id for cell in grid.first_cells]
    seeds = list(grid.axes["seed"])
    choices = [grid.places, grid.first_cells, sorted(grid.searched), grid.extend, seeds]
    choices += grid.halved.items()
    return digest([runs, choices, _reference_digests(grid), __version__])


def _cells_of(manifest: Manifest, grid: Grid) -> list[Cell]:
    steps = {(cell.setup, cell.h): cell.step for cell in grid.first_cells}
    places = ((cell["setup"], cell["h"], cell.get("doublings", 0)) for cell in manifest["cells"])
    return [Cell(setup, h, steps.get((setup, h), h), doublings) for setup, h, doublings in places]


def _reference_digests(grid: Grid) -> dict[int, str]:
    """By setup. Each reference is hashed once, however many setups it serves."""
    distinct = {id(reference): reference for reference in grid.references.values()}
    digests = {key: digest(reference._replace(reading="")) for key, reference in distinct.items()}
    return {setup: digests[id(reference)] for setup, reference in grid.references.items()}


def _draft(experiment: Experiment, manifests: list[Manifest | None]) -> Manifest:
    """The manifest of this grid, with all that earlier ones knew of the same runs."""
    usable = (old for old in manifests if old and old["statistics_version"] == STATISTICS_VERSION)
    earlier = [cell for old in usable for cell in old["cells"]]
    stamps = {
        run: stamp for old in earlier for run, stamp in zip(old["runs"], old["stamps"], strict=True)
    }
    across = {
        (old.get("reference"), old.get("replicates"), *old["runs"]): old["across"]
        for old in earlier
    }
    predictions = {old.get("predictions_id"): old.get("predictions") for old in earlier}

    grid = experiment.grid
    cells: list[Any] = []
    references = _reference_digests(grid)
    study = grid.study and grid.study.outline()
    replicates = digest(study) if study else None
    for number, cell in enumerate(grid.cells):
        runs, reference = grid.run_ids(number), references.get(cell.setup)
        known = {"stamps": list(map(stamps.get, runs))}
        cells.append({"setup": cell.setup, "h": cell.h, "runs": runs, **known})
        cells[-1]["across"] = across.get((reference, replicates, *runs))
        cells[-1] |= {"reference": reference} if reference else {}
        cells[-1] |= {"replicates": replicates} if study else {}
        if name := grid.predictions_id(number, runs):
            found = predictions.get(name)
            cells[-1] |= {"predictions_id": name}
            cells[-1] |= {"predictions": None if not found or found.get("is_lost") else found}
        cells[-1] |= {"doublings": cell.doublings} if grid.may_double else {}
    changed = (part for part in users_parts(*grid.setups) if part.fallbacks)
    fallbacks = {part.source_hash: list(map(list, part.fallbacks)) for part in changed}
    return new_manifest(
        name=experiment.name,
        text=experiment.text,
        versions=versions(),
        statistics_version=STATISTICS_VERSION,
        axes={name: list(values) for name, values in grid.axes.items()},
        setups=[
            {"place": grid.places[number], "coordinate_name": setup.recorded.names}
            | ({"halved": grid.halved[number]} if number in grid.halved else {})
            for number, setup in enumerate(grid.setups)
        ],
        cells=cells,
        absent=grid.absent,
        methods=grid.methods,
        baseline=grid.baseline,
        **({"fallbacks": fallbacks} if fallbacks else {}),
        **({"study": study} if study else {}),
        **({"shown_as": shown} if (shown := _shown_as(grid)) else {}),
    )


def _shown_as(grid: Grid) -> dict[str, str]:
    """How cost and error are to be shown, where that is not as usual."""
    error = grid.setups[0].error.model_dump(exclude_defaults=True)
    unit = {"cost_unit": "gradient"} if grid.counts_gradients else {}
    return unit | {f"error_{key}": value for key, value in error.items()}


@functools.cache
def _violation_bound(q: float, dimension: int) -> float:
    return math.exp(log_concentration_bound(q, dimension)) if q else math.nan


def _facts(setup: Setup) -> dict[str, Any]:
    """What summaries and reports need to know of a setup, without loading its code or data."""
    target, sampler, parameters = setup.target, setup.sampler, setup.target.transform().parameters
    copied = "target", "sampler", "start", "burn_in", "draws", "thin"
    options = ["preconditioned", *["target_acceptance"] * sampler.is_built_in]
    return {
        **{key: setup.settings[key] for key in copied},
        "budget": setup.budget,
        "tries": setup.tries,
        "target_title": target.title,
        "sampler_title": sampler.title,
        "compiled_by": target.compiled_by,
        "biased": sampler.biased,
        "discrete": target.discrete,
        "sampler_options": json.dumps(
            {key: getattr(sampler, key) for key in options if hasattr(sampler, key)}
        ),
        "largest_step": sampler.largest_step,
        "statistics": [[each.total, each.meaning] for each in sampler.statistics],
        "coordinate_index": setup.recorded.listed_index,
        "parameters": parameters.outline() if parameters else "",
        "criterion": criterion_labels(setup.criteria),
        "criterion_level": [q or math.nan for q in setup.levels],
        "violation_bound": [_violation_bound(q, target.dimension) for q in setup.levels],
        "c_gamma": sampler.c_gamma(target),
        "coupling": setup.coupling and coupling_kind(setup),
    }
