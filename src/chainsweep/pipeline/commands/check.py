"""`chainsweep check`: find faults in seconds, before a sweep spends hours. It writes nothing."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import cast

from chainsweep.errors import ChainError
from chainsweep.experiment.grid import Grid
from chainsweep.experiment.load import Experiment
from chainsweep.mcmc.chain.whole import WholeSampler
from chainsweep.mcmc.checks.agreement import compare_at_start, with_fallback
from chainsweep.mcmc.checks.finding import Finding
from chainsweep.mcmc.checks.invariance import at_a_workable_step
from chainsweep.mcmc.checks.ranks import FALSE_ALARMS
from chainsweep.mcmc.checks.suite import examine_sampler, examine_target
from chainsweep.mcmc.checks.timing import seconds_per_step
from chainsweep.mcmc.protocols import Differentiable
from chainsweep.mcmc.samplers.base import StepSize
from chainsweep.pipeline.commands.cost import readable_time, sweep_seconds
from chainsweep.pipeline.display.terminal import say
from chainsweep.sweep.dask.heartbeat import if_compiling
from chainsweep.sweep.vetting import (
    first_run,
    problem_of,
    problems_to_check,
    setups_by_sampler,
    steps_of,
    targets_to_check,
)
from chainsweep.usercode.calling.crashes import naming_crashes

SECONDS = 20.0  # the time that one check may spend on calls of the user's code

Check = tuple[str, Callable[[], Finding]]
Costs = dict[str, dict[int, float]]


def check_experiment(experiment: Experiment, show: Callable[[str], None]) -> bool:
    """Check and time an experiment's gradient and samplers. Return whether nothing failed."""
    grid, verdicts = experiment.grid, Counter[str]()
    costs: Costs = defaultdict(dict)
    show(f"{experiment.name}:")
    for subject, check in [*_target_checks(grid), *_sampler_checks(grid, costs)]:
        try:
            with if_compiling(say, f"  compiling, to check the {subject}"):
                finding = with_fallback(grid.setups, check)
        except ChainError as error:
            finding = Finding("FAILED", str(error))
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
    show(
        f"No check failed{skipped}. A pass rules out only faults as large as those stated above."
        f" The chance of a false alarm is {FALSE_ALARMS} a sampler. The steps of all"
        f" {len(grid.cells) * len(grid.axes['seed']):,} runs will take about"
        f" {readable_time(sweep_seconds(grid, costs))} on one core."
    )
    return True


def _target_checks(grid: Grid) -> Iterator[Check]:
    for number in targets_to_check(grid):
        if not (target := grid.setups[number].target).discrete and target.offers(Differentiable):
            subject = f"gradient of {target.title} at {problem_of(grid, number)}"
            yield subject, partial(_examine_target, grid, number)


def _sampler_checks(grid: Grid, costs: Costs) -> Iterator[Check]:
    """The checks that a sweep makes of each sampler, and a timing at its extreme dimensions."""
    for label, numbers in setups_by_sampler(grid).items():
        for number in problems_to_check(grid, numbers):
            check = partial(_examine_sampler, grid, number)
            is_whole = isinstance(grid.setups[number].sampler, WholeSampler)
            kind = "seeding" if is_whole else "invariance"
            yield f"{kind} of {label} at {problem_of(grid, number)}", check
        ends = [end(numbers, key=lambda n: grid.places[n]["dimension"]) for end in (min, max)]
        for number in dict.fromkeys(ends):
            run, steps = first_run(grid, number), steps_of(grid, number)
            subject = f"cost of {label} at dimension {run.setup.target.dimension}"
            time_at = partial(_time, grid, number, costs[label])
            if steps:
                yield subject, partial(time_at, steps[len(steps) // 2])
            else:
                yield subject, partial(at_a_workable_step, time_at, cast(float, run.step))


def _examine_target(grid: Grid, number: int) -> Finding:
    return examine_target(first_run(grid, number), SECONDS)


def _examine_sampler(grid: Grid, number: int) -> Finding:
    return examine_sampler(first_run(grid, number), steps_of(grid, number), SECONDS)


def _time(grid: Grid, number: int, costs: dict[int, float], step: StepSize) -> Finding:
    run = first_run(grid, number)._replace(step=step)
    with naming_crashes(f"{run.setup.sampler.title} on {run.setup.target.title}"):
        compare_at_start(run)
        seconds = seconds_per_step(run)
    costs[run.setup.target.dimension] = seconds
    how = "uncompiled" if run.setup.obstacle_to_compiling else "compiled"
    return Finding("ok", f"{readable_time(seconds)} a step, {how}")
