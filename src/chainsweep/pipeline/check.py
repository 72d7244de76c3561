"""`chainsweep check`: find faults in seconds, before a sweep spends hours. It writes nothing."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

from chainsweep.errors import ChainError
from chainsweep.experiment.grid import Grid
from chainsweep.experiment.load import Experiment
from chainsweep.mcmc.chain.run import Run
from chainsweep.mcmc.chain.whole import WholeSampler
from chainsweep.mcmc.checks.agreement import compare_at_start, faithfully
from chainsweep.mcmc.checks.finding import Finding
from chainsweep.mcmc.checks.invariance import FALSE_ALARMS
from chainsweep.mcmc.checks.suite import examine_sampler, examine_target
from chainsweep.mcmc.checks.timing import seconds_per_step
from chainsweep.mcmc.protocols import Differentiable
from chainsweep.mcmc.user.crashes import naming_crashes
from chainsweep.pipeline.cost import readable_time, sweep_seconds
from chainsweep.pipeline.terminal import say
from chainsweep.sweep.dask.heartbeat import if_compiling
from chainsweep.sweep.vetting import (
    first_run,
    problem_of,
    problems_to_check,
    setups_of,
    steps_of,
    targets_to_check,
)

SECONDS = 20.0  # for each check, and only if the code is slow

Check = tuple[str, Callable[[], Finding]]
Costs = dict[str, dict[int, float]]


def check_experiment(experiment: Experiment, show: Callable[[str], None]) -> bool:
    """Check an experiment's gradient and samplers, time them, and return whether nothing failed.

    Parameters
    ----------
    experiment
        The loaded file.
    show
        Prints a line.
    """
    grid, failures = experiment.grid, 0
    costs: Costs = defaultdict(dict)
    show(f"{experiment.name}:")
    for subject, check in [*_target_checks(grid), *_sampler_checks(grid, costs)]:
        try:
            with if_compiling(say, f"  compiling, to check the {subject}"):
                finding = check()
        except ChainError as error:
            finding = Finding("FAILED", str(error))
        failures += finding.verdict == "FAILED"
        show(f"  {finding.verdict:<8}{subject}: {finding.text}")
    if failures:
        show(f"{failures} of these checks failed.")
        return False
    for notice in sorted({setup.notice or "" for setup in grid.setups} - {""}):
        show(f"  {'note':<8}{notice}")
    show(
        f"All passed; the chance of a false alarm is {FALSE_ALARMS} a sampler. The steps of all"
        f" {len(grid.cells) * len(grid.axes['seed']):,} runs will take about"
        f" {readable_time(sweep_seconds(grid, costs))} on one core."
    )
    return True


def _target_checks(grid: Grid) -> Iterator[Check]:
    for number in targets_to_check(grid):
        if (target := grid.setups[number].target).offers(Differentiable):
            subject = f"gradient of {target.title} at {problem_of(grid, number)}"
            yield subject, partial(examine_target, first_run(grid, number), SECONDS)


def _sampler_checks(grid: Grid, costs: Costs) -> Iterator[Check]:
    """Each sampler as a sweep checks it; its cost in the smallest dimension and in the largest."""
    for label in dict.fromkeys(place["sampler"] for place in grid.places):
        numbers = setups_of(grid, label)
        for number in problems_to_check(grid, numbers):
            check = partial(
                examine_sampler, first_run(grid, number), steps_of(grid, number), SECONDS
            )
            is_whole = isinstance(grid.setups[number].sampler, WholeSampler)
            kind = "seeding" if is_whole else "invariance"
            yield f"{kind} of {label} at {problem_of(grid, number)}", check
        ends = [end(numbers, key=lambda n: grid.places[n]["dimension"]) for end in (min, max)]
        for number in dict.fromkeys(ends):
            setup, steps = grid.setups[number], steps_of(grid, number)
            run = Run(setup, steps[len(steps) // 2], grid.axes["seed"][0])
            subject = f"cost of {label} at dimension {setup.target.dimension}"
            yield subject, partial(_time, run, costs[label])


def _time(run: Run, costs: dict[int, float]) -> Finding:
    with naming_crashes(f"{run.setup.sampler.title} on {run.setup.target.title}"):
        compare_at_start(run)
        seconds = faithfully(run.setup, partial(seconds_per_step, run))
    costs[run.setup.target.dimension] = seconds
    how = "uncompiled" if run.setup.obstacle_to_compiling else "compiled"
    return Finding("ok", f"{readable_time(seconds)} a step, {how}")
