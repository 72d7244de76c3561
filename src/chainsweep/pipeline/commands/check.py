"""`chainsweep check`: find faults in seconds, before a sweep spends hours. It writes nothing."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import cast

import numpy as np

from chainsweep.errors import ChainError
from chainsweep.experiment.grid import Grid
from chainsweep.experiment.load import Experiment
from chainsweep.mcmc.checks.agreement import compare_at_start, with_fallback
from chainsweep.mcmc.checks.finding import Finding
from chainsweep.mcmc.checks.invariance import at_a_workable_step
from chainsweep.mcmc.checks.ranks import FALSE_ALARMS
from chainsweep.mcmc.checks.suite import seconds_per_step
from chainsweep.mcmc.protocols import Feature
from chainsweep.mcmc.samplers.base import StepSize
from chainsweep.pipeline.display.terminal import Progress, say
from chainsweep.sweep import vetting
from chainsweep.sweep.dask.heartbeat import if_compiling
from chainsweep.usercode.calling.crashes import naming_crashes

# What one check may spend on calls of the user's code, and what all those of samplers may.
SECONDS, ALL_SECONDS = 20.0, 100.0

Costs = dict[str, dict[int, float]]  # seconds a step, by sampler and dimension


def check_experiment(experiment: Experiment, show: Callable[[str], None]) -> bool:
    """Check and time an experiment's gradient and samplers. Return whether nothing failed."""
    grid, verdicts = experiment.grid, Counter[str]()
    costs: Costs = defaultdict(dict)
    show(f"{experiment.name}:")
    checks = list(_checks(grid, costs))
    findings = ((subject, _finding(grid, subject, check)) for subject, check in checks)
    for subject, finding in Progress(experiment.name).track(findings, len(checks), "checks"):
        verdicts[finding.verdict] += 1
        show(f"  {finding.verdict:<8}{subject}: {finding.text}")
        if finding.bound:
            show(f"  {'':<8}{finding.bound}.")
    if failures := verdicts["FAILED"] + verdicts["UNCLEAR"]:
        show(f"{failures} of these checks failed.")
        return False
    for notice in sorted({setup.notice or "" for setup in grid.setups} - {""}):
        show(f"  {'note':<8}{notice}")
    skipped = f", but {verdicts['skipped']} could not be made" * bool(verdicts["skipped"])
    fits = len(grid.study.replicates) if grid.study else 1
    show(
        f"No check failed{skipped}. A pass rules out only faults as large as those stated above."
        f" The chance of a false alarm is {FALSE_ALARMS} a sampler. The steps of all"
        f" {len(grid.cells) * len(grid.axes['seed']) * fits:,} runs will take about"
        f" {readable_time(_sweep_seconds(grid, costs) * fits)} on one core."
    )
    return True


def _finding(grid: Grid, subject: str, check: Callable[[], Finding]) -> Finding:
    try:
        with if_compiling(say, f"  compiling, to check the {subject}"):
            return with_fallback(grid.setups, check)
    except ChainError as error:
        return Finding("FAILED", str(error))


def _checks(grid: Grid, costs: Costs) -> Iterator[tuple[str, Callable[[], Finding]]]:
    """The checks that a sweep makes, and a timing of each sampler at its extreme dimensions."""
    for number in vetting.targets_to_check(grid):
        if not (target := grid.setups[number].target).discrete and target.offers(Feature.GRADIENT):
            check = vetting.gradient_check(grid, number)
            yield check.subject, partial(check.make, grid, SECONDS)
    setups = vetting.setups_by_sampler(grid)
    chosen = {label: vetting.problems_to_check(grid, numbers) for label, numbers in setups.items()}
    share = max(ALL_SECONDS / sum(map(len, chosen.values())), vetting.INVARIANCE_SECONDS)
    for label, numbers in setups.items():
        for number in chosen[label]:
            check = vetting.sampler_check(grid, number)
            yield check.subject, partial(check.make, grid, min(share, SECONDS))
        ends = [end(numbers, key=lambda n: grid.places[n]["dimension"]) for end in (min, max)]
        for number in dict.fromkeys(ends):
            run, steps = vetting.first_run(grid, number), vetting.steps_of(grid, number)
            subject = f"cost of {label} at dimension {run.setup.target.dimension}"
            time_at = partial(_time, grid, number, costs[label])
            if steps:
                yield subject, partial(time_at, steps[len(steps) // 2])
            else:
                yield subject, partial(at_a_workable_step, time_at, cast(float, run.step))


def _time(grid: Grid, number: int, costs: dict[int, float], step: StepSize) -> Finding:
    run = vetting.first_run(grid, number)._replace(step=step)  # anew, after any fallback
    with naming_crashes(f"{run.setup.sampler.title} on {run.setup.target.title}"):
        compare_at_start(run)
        seconds = seconds_per_step(run)
    costs[run.setup.target.dimension] = seconds
    how = "uncompiled" if run.setup.obstacle_to_compiling else "compiled"
    return Finding("ok", f"{readable_time(seconds)} a step, {how}")


def _sweep_seconds(grid: Grid, costs: Costs) -> float:
    """A sweep's CPU time. The cost of a step is interpolated as a power of the dimension."""
    runs, total = Counter(cell.setup for cell in grid.cells), 0.0
    for number, (setup, place) in enumerate(zip(grid.setups, grid.places, strict=True)):
        dimensions, seconds = np.log(sorted(costs[place["sampler"]].items())).T
        step = np.exp(np.interp(np.log(place["dimension"]), dimensions, seconds))
        total += step * (setup.burn_in + setup.likely_draws) * runs[number]
    return total * len(grid.axes["seed"])


def readable_time(seconds: float) -> str:
    units = {"days": 86400, "hours": 3600, "min": 60, "s": 1, "ms": 1e-3, "µs": 1e-6}
    name, size = next((unit for unit in units.items() if seconds >= unit[1]), ("ns", 1e-9))
    return f"{float(f'{seconds / size:.2g}'):,g} {name}"
