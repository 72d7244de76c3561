"""From an experiment's keys to its grid of cells."""

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from chainsweep.errors import InputError, within
from chainsweep.experiment.data import Files
from chainsweep.experiment.entries import LabelledSampler, read_samplers, with_keys
from chainsweep.experiment.lattice import check_step, first_guess, step_at
from chainsweep.experiment.lengths import FULL_LENGTH, halvings
from chainsweep.experiment.limits import check_limit, run_bytes
from chainsweep.experiment.problems import Problem, Problems, Unloadable, refuse_repeats
from chainsweep.experiment.reference import Reference
from chainsweep.experiment.schema import ExperimentFile
from chainsweep.experiment.simulation import Simulation
from chainsweep.experiment.study import (
    Replication,
    check_sampler,
    check_study_keys,
    first_lengths,
    study_of,
)
from chainsweep.experiment.tables.memory import with_plain_numbers
from chainsweep.mcmc.chain.options import Coupling, criterion_labels, default_criteria
from chainsweep.mcmc.chain.run import Run, Setup
from chainsweep.mcmc.chain.tries import TRIES
from chainsweep.mcmc.samplers.base import StepSize
from chainsweep.mcmc.targets.base import Target
from chainsweep.settings import canonical_name, digest, unknown, validated
from chainsweep.store.fits import BLOCK, block_id
from chainsweep.store.manifests import places_along_h

SIMULATION_VERSION = 1  # raise it when a study's fits, or a cell's predictions, come out otherwise
PREDICTED, ALL_PREDICTED = (2**20, 2**25), 2**27  # entries: a cell's least and most, and the grid's


class Cell(NamedTuple):
    """Runs that differ only in their seed."""

    setup: int
    h: float | None  # as written; None if the run serves every h
    step: StepSize
    doublings: int = 0  # of its setup's draws


@dataclass
class Grid:
    axes: dict[str, Sequence[Any]]  # sampler, dimension, h, target or any swept keys, seed
    setups: list[Setup] = field(default_factory=list)
    places: list[dict[str, Any]] = field(default_factory=list)  # of each setup, on the axes
    cells: list[Cell] = field(default_factory=list)
    readings: list[str] = field(default_factory=list)  # a line for each data file that was read
    companions: dict[Path, list[Path]] = field(default_factory=dict)  # see `Files.companions`
    absent: list[tuple[dict[str, Any], str]] = field(default_factory=list)  # places, and why
    references: dict[int, Reference] = field(default_factory=dict)  # by setup
    methods: list[tuple[str, dict[str, Any]]] = field(default_factory=list)  # and knobs, by sampler
    baseline: str = ""
    counts_gradients: bool = False  # whether costs are shown in those, as the budgets are
    searched: set[int] = field(default_factory=set)  # the setups with `h: search`
    extend: int = 0
    halved: dict[int, int] = field(default_factory=dict)  # how often, by setup; see `lengths`
    first_cells: list[Cell] = field(default_factory=list)  # before any search or doubling
    simulations: dict[int, Simulation] = field(default_factory=dict)  # by setup
    study: Replication | None = None

    @property
    def finishes_itself(self) -> bool:
        """Whether it adds step sizes or draws in rounds, from what the runs show."""
        return bool(self.searched or self.may_double)

    @property
    def may_double(self) -> bool:
        return bool(self.extend or self.halved)

    def most_doublings(self, setup: int) -> int:
        if setup in self.halved:
            return self.halved[setup] + self.setups[setup].sampler.spare_doublings
        return self.extend

    @functools.cached_property
    def run_sizes(self) -> list[int]:
        """The bytes of each setup's runs, before compression and any doubling."""
        return list(map(run_bytes, self.setups))

    def set_cells(self, cells: list[Cell]) -> None:
        """The cells must be sorted by setup, and then by h."""
        self.cells = cells
        self.axes["h"] = sorted({cell.h for cell in cells if cell.h is not None}) or [math.nan]

    def setup_of(self, cell: Cell) -> Setup:
        setup = self.setups[cell.setup]
        for _ in range(cell.doublings):
            setup = setup.doubled
        return setup

    def families(self, setups: Iterable[int]) -> list[list[int]]:
        """Group the setups that differ only in dimension."""
        found: dict[str, list[int]] = {}
        for number in setups:
            found.setdefault(str(self.places[number] | {"dimension": 0}), []).append(number)
        return list(found.values())

    def run(self, cell: int, seed: int) -> Run:
        return Run(self.setup_of(self.cells[cell]), self.cells[cell].step, seed)

    def run_ids(self, cell: int) -> list[str]:
        """The names of a cell's files: a run for each seed, or a study's blocks of fits."""
        if not self.study:
            return [self.run(cell, seed).run_id for seed in self.axes["seed"]]
        blocks = dict.fromkeys(number // BLOCK for number in self.study.replicates)
        return [block_id(self.fit_key(cell), block) for block in blocks]

    def fit_key(self, cell: int) -> str:
        """A hash of all that decides the fits of a study's cell, but not how many there are."""
        assert self.study
        run, simulation = self.run(cell, 0), self.simulations[self.cells[cell].setup]
        seeds = tuple(self.axes["seed"])
        return _fit_key(run.run_id, seeds, self.study.doublings, simulation.identity)

    @property
    def most_predicted(self) -> int:
        """How many entries a cell may store in each group of its predictions."""
        share = ALL_PREDICTED >> (max(len(self.first_cells), 1) - 1).bit_length()
        return min(max(share, PREDICTED[0]), PREDICTED[1])

    def predictions_id(self, cell: int, runs: list[str]) -> str | None:
        """The name of the file of a cell's predictions, if it makes any."""
        if self.study or not (simulation := self.simulations.get(self.cells[cell].setup)):
            return None
        return digest([runs, simulation.identity, self.most_predicted, SIMULATION_VERSION])


@functools.lru_cache(1024)
def _fit_key(*parts: Any) -> str:
    return digest([*parts, SIMULATION_VERSION])


def build_grid(keys: Mapping[str, Any], folder: Path) -> Grid:
    """Check an experiment's keys, read its data relative to `folder`, and lay out its cells."""
    try:
        files, keys = Files(folder), with_plain_numbers(keys)
    except RecursionError:
        raise InputError("a dict or a list among the keys contains itself") from None
    start = {"start": files.array("start", keys["start"])} if "start" in keys else {}
    spec = validated(ExperimentFile, {**keys, **start})
    check_study_keys(spec)
    problems = Problems(spec, files)
    samplers = read_samplers(spec.samplers, files)
    refuse_repeats("criteria", criterion_labels(spec.criteria or ()))
    if budgets := problems.budgets:
        _check_budget(spec, samplers)
    samplers = _at_each_lag(samplers, spec.coupling)

    study = study_of(spec, has_budget=bool(budgets))

    own_h = [{h for h in _written_h(spec, each) if isinstance(h, float)} for each in samplers]
    setups = len(samplers) * problems.count()
    runs = setups * places_along_h(own_h) * len(study.replicates if study else spec.seeds)
    what, key = ("fits in the study", "replicates") if study else ("runs in the grid", "seeds")
    check_limit(what, runs, f"use fewer `{key}`, or fewer values of another key")
    check_limit("pairs of a sampler and a target", setups, "split the experiment")

    labels, swept = [sampler.label for sampler in samplers], problems.axes()
    grid = Grid(
        {"sampler": labels, "dimension": [], "h": [], **swept, "seed": spec.seeds},
        methods=[(sampler.method, sampler.knobs) for sampler in samplers],
        baseline=_baseline(spec, samplers),
        counts_gradients=bool(budgets) and all(budget.gradients for budget in budgets),
        extend=0 if study else spec.extend,
        study=study,
    )
    notices: dict[str | None, None] = {}
    absences = []
    for problem in problems:
        if isinstance(problem, Unloadable):
            cause = f"it cannot be loaded: {problem.reason}"
            grid.absent += (({"sampler": label, **problem.place}, cause) for label in labels)
            absences.append(f"{problem.place['target']}: {cause}")
            continue
        for sampler in samplers:
            place = {"sampler": sampler.label, **problem.place}
            if problems.listed and (reason := _obstacle(sampler, problem.target)):
                grid.absent.append((place, reason))
                absences.append(f"{describe_setup(place)}: {reason}")
                continue
            with within(describe_setup(place)):
                _add(grid, sampler, problem)
            grid.places.append(place)
            notices[grid.setups[-1].record.notice(problem.target)] = None
            columns = 0 if study else runs * grid.setups[-1].columns
            check_limit("runs times recorded coordinates", columns, "lower `record.coordinates`")
        problem.target.release()
    if not grid.setups:
        raise InputError(absences[0])
    grid.first_cells = grid.cells
    grid.set_cells(grid.cells)
    places = [*grid.places, *(place for place, _ in grid.absent)]
    grid.axes["dimension"] = sorted({place["dimension"] for place in places})
    if study:  # its summary is not packed
        size = math.prod(len(at) for name, at in grid.axes.items() if name != "seed")
        columns = size * len(study.replicates) * max(setup.columns for setup in grid.setups)
        check_limit("fits times recorded coordinates", columns, "lower `record.coordinates`")
    grid.readings = files.readings + [f"Left out {absence}" for absence in absences]
    grid.readings += filter(None, notices)
    grid.companions = files.read_through
    return grid


def describe_setup(place: Mapping[str, Any]) -> str:
    """Such as "sampler rwm on funnel at dimension 10"."""
    target = f" on {place['target']}" if "target" in place else ""
    return f"sampler {place['sampler']}{target} at dimension {place['dimension']}"


def _obstacle(entry: LabelledSampler, target: Target) -> str | None:
    """Why a sampler cannot work on a target, whatever its step size."""
    try:
        entry.sampler.check(target, None)
    except InputError as error:
        return str(error)
    return None


def _baseline(spec: ExperimentFile, samplers: list[LabelledSampler]) -> str:
    if spec.baseline is None:
        return ""
    methods = [sampler.method for sampler in samplers]
    for name in spec.baseline, canonical_name(spec.baseline), spec.baseline.removesuffix(".py"):
        if name in methods:
            return name
    relabelled = {at.method for at in samplers if at.sampler.title == canonical_name(spec.baseline)}
    if len(relabelled) == 1:
        return relabelled.pop()
    raise InputError(f"baseline: {unknown('method', spec.baseline, methods)}")


def _at_each_lag(
    samplers: list[LabelledSampler], coupling: Coupling | None
) -> list[LabelledSampler]:
    """A swept lag counts as a key of each sampler, so that the bounds share their figures."""
    if not (coupling and isinstance(coupling.lag, tuple)):
        return [entry._replace(coupling=coupling) for entry in samplers]
    return [
        entry._replace(
            label=with_keys(entry.method, entry.knobs | {"lag": lag}),
            method=with_keys(entry.method, {"lag": lag}),
            coupling=Coupling(kind=coupling.kind, lag=lag, max_steps=coupling.max_steps),
        )
        for entry in samplers
        for lag in coupling.lag
    ]


def _check_budget(spec: ExperimentFile, samplers: list[LabelledSampler]) -> None:
    if "draws" in spec.model_fields_set or any(at.options.draws for at in samplers):
        raise InputError("budget: it stands in place of `draws`, so give only one of them")
    if spec.extend:
        raise InputError("extend: it would give some runs more than the `budget`; give only one")


def _chooses_lengths(spec: ExperimentFile, entry: LabelledSampler, setup: Setup) -> bool:
    """Whether the sampler can do with short chains, and no key sets or presumes a length."""
    options = entry.options
    given = [spec.budget, spec.extend, options.draws, options.length_power, setup.record.thin > 1]
    named = {"burn_in", "draws"} & spec.model_fields_set or options.burn_in is not None
    return setup.sampler.needs_few_steps and not (named or any(given))


def _written_h(spec: ExperimentFile, entry: LabelledSampler) -> Sequence[Any]:
    if not entry.sampler.has_step:
        return [None]
    if (step_sizes := entry.options.h or spec.h or entry.sampler.default_step) is None:
        raise InputError(
            f"h: sampler {entry.label} needs a step size: a number, a list, `auto` or `search`"
        )
    if isinstance(step_sizes, str) and entry.options.h_power:
        raise InputError(
            f"h_power: sampler {entry.label} has `h: {step_sizes}`, which finds its own power"
        )
    return [step_sizes] if isinstance(step_sizes, str) else step_sizes


def _add(grid: Grid, entry: LabelledSampler, problem: Problem) -> None:
    options, target, spec = entry.options, problem.target, problem.spec
    stretch = _power(target.dimension, options.length_power)
    burn_in, draws = first_lengths(spec, entry.sampler)
    length = round(stretch * (spec.budget.in_calls if spec.budget else options.draws or draws))
    factor = _power(target.dimension, options.h_power)
    step_sizes = _written_h(spec, entry)
    trial_step = step_sizes[0] * float(factor) if isinstance(step_sizes[0], float) else None
    sampler = entry.sampler.on(target, trial_step)
    if (criteria := spec.criteria) is None:
        criteria = () if grid.study else default_criteria(target)
    setup = Setup(
        target=target,
        sampler=sampler,
        burn_in=round(stretch * (burn_in if options.burn_in is None else options.burn_in)),
        draws=sampler.most_steps(length) if spec.budget else length,
        start=problem.start,
        record=problem.record.updated_by(options.record),
        criteria=criteria,
        coupling=entry.coupling,
        budget=length if spec.budget else None,
        error=spec.error,
        tries=spec.tries or 1,
    )
    if grid.study:
        check_sampler(setup, step_sizes)
    elif _chooses_lengths(spec, entry, setup) and (
        (times := halvings(target)) or setup.sampler.spare_doublings
    ):
        setup = replace(setup, burn_in=FULL_LENGTH >> times, draws=FULL_LENGTH >> times)
        grid.halved[len(grid.setups)] = times
    is_at_risk = grid.halved.get(len(grid.setups)) or target.has_solver
    can_try = setup.sampler.needs_few_steps and setup.sampler.learns_metric
    if is_at_risk and can_try and not target.is_built_in:
        setup = replace(setup, tries=spec.tries or TRIES)
    if problem.reference:
        if missing := {*problem.reference.names} - {*setup.recorded.names}:
            raise InputError(f"record: it leaves out {min(missing)}, which `reference` is to judge")
        grid.references[len(grid.setups)] = problem.reference
    if problem.simulation:
        grid.simulations[len(grid.setups)] = problem.simulation
    if step_sizes == ["search"]:
        step_sizes = [step_at(first_guess(setup))]  # for the checks, until the pilots have run
        grid.searched.add(len(grid.setups))
    for written in step_sizes:
        h = written if isinstance(written, float) else None
        step = float(Decimal(h) * factor) if h is not None and options.h_power else written
        if step in (0, math.inf):
            raise InputError(f"h_power: it takes h = {h} to a step size of {step}")
        check_step(setup, step)
        grid.cells.append(Cell(len(grid.setups), h, step))
    grid.setups.append(setup)


@functools.cache
def _power(dimension: int, exponent: float) -> Decimal:
    """A power in decimal arithmetic. In floats its last bit, and so a run's name, varies by CPU."""
    return Decimal(dimension) ** Decimal(exponent)
