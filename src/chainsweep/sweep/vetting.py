"""What a sweep verifies of users' code before it samples. Each verdict is found once and kept."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from chainsweep.errors import ChainError, InputError
from chainsweep.experiment.grid import Grid
from chainsweep.mcmc.chain.run import Run
from chainsweep.mcmc.chain.whole import WholeSampler
from chainsweep.mcmc.checks.agreement import compare_at_start, users_parts
from chainsweep.mcmc.checks.finding import Finding
from chainsweep.mcmc.checks.suite import (
    CHECKS_VERSION,
    examine_sampler,
    examine_target,
    spread_over,
)
from chainsweep.mcmc.protocols import KnownMode
from chainsweep.mcmc.samplers.base import StepSize
from chainsweep.mcmc.user.crashes import naming_crashes
from chainsweep.mcmc.user.part import UserPart
from chainsweep.settings import digest
from chainsweep.store.problems import recalled, remembered
from chainsweep.store.results import Results
from chainsweep.sweep.confirming import prepare, share_unfit_functions
from chainsweep.sweep.dask.calls import AnyPool
from chainsweep.sweep.dask.heartbeat import beat, if_compiling
from chainsweep.sweep.dask.tasks import Failure
from chainsweep.sweep.data_names import parts_of, register
from chainsweep.sweep.job import Work
from chainsweep.sweep.problems import problem_key, solve
from chainsweep.sweep.workers import Display

MOST_PROBLEMS, MOST_PROBLEMS_A_SAMPLER, MOST_STARTS = 6, 3, 8
TARGET_SECONDS, INVARIANCE_SECONDS = 2.0, 4.0  # for each check, and only if the code is slow
SILENT_SECONDS = 60.0  # after which a check is given up, so that it holds up no run


class Check(NamedTuple):
    """One examination of a setup's target, or of its sampler."""

    kind: Literal["gradient", "compiled code", "invariance", "seeding"]
    setup: int
    key: str  # under which its verdict is kept
    subject: str


def vet(grid: Grid, results: Results, display: Display, pool: AnyPool) -> list[str]:
    """Check users' code before sampling, and refuse a wrong gradient.

    Parameters
    ----------
    grid
        One that `identify` has named.
    results
        Where verdicts are kept.
    display
        Is told what is being checked, and what is found.
    pool
        Is used only if some verdict is not yet known.

    Returns
    -------
    list of str
        For each setup, why it cannot be trusted, or "".
    """
    reasons, parts, notify = [""] * len(grid.setups), parts_of(grid), display.notify
    said = {part.notice() for part, _ in parts}
    for part, _ in parts:
        register(part, results)
        share_unfit_functions(part, results)
    with if_compiling(notify, "compiling the code that tries the target at its starts"):
        targets = list(_target_checks(grid, results))
    samplers = [
        (numbers, {_sampler_check(grid, n): family for n, family in chosen.items()})
        for numbers in _setups_of_users_samplers(grid)
        if (chosen := _problems_to_vet(grid, numbers))
    ]
    checks = [*targets, *(check for _, families in samplers for check in families)]
    failures = _failures(checks, Work(grid, results), display, pool)

    for check in filter(failures.__contains__, targets):
        raise InputError(f"{check.subject} is wrong, so nothing was sampled: {failures[check]}")
    for numbers, families in samplers:
        title = grid.setups[numbers[0]].sampler.title
        found = {
            check: f"{title} fails its check: {failures[check]}" if check in failures else ""
            for check in families
        }
        for reason in filter(None, found.values()):
            notify(f"{reason} Its runs are made, but none is trusted.")
        checked = {number: found[check] for check, family in families.items() for number in family}
        for number in numbers:  # a problem that is not checked takes the verdict of any that failed
            reasons[number] = checked.get(number, max(found.values()))
    for part, _ in parts:
        share_unfit_functions(part, results)
    for notice in sorted(filter(None, {part.notice() for part, _ in parts} - said)):
        notify(notice)
    return reasons


def has_unchecked_search(grid: Grid, results: Results) -> bool:
    """Whether a sampler with `h: search` has no verdict, as when it raised at the first guess."""
    return any(
        not recalled(results, _sampler_check(grid, number).key)
        for numbers in _setups_of_users_samplers(grid)
        for number in grid.searched.intersection(_problems_to_vet(grid, numbers))
    )


def _setups_of_users_samplers(grid: Grid) -> list[list[int]]:
    by_label: dict[str, list[int]] = {}
    for number, (setup, place) in enumerate(zip(grid.setups, grid.places, strict=True)):
        if isinstance(setup.sampler, UserPart):
            by_label.setdefault(place["sampler"], []).append(number)
    return list(by_label.values())


def _problems_to_vet(grid: Grid, numbers: list[int]) -> dict[int, list[int]]:
    """One problem shows whether an outside sampler is seeded."""
    if isinstance(sampler := grid.setups[numbers[0]].sampler, WholeSampler):
        return {numbers[0]: numbers}
    return {} if sampler.biased else problems_to_check(grid, numbers)


def setups_of(grid: Grid, label: str) -> list[int]:
    return [number for number, place in enumerate(grid.places) if place["sampler"] == label]


def steps_of(grid: Grid, setup: int) -> list[StepSize]:
    """Those to check it with. Of a search's only the least, since the others may overshoot."""
    steps = [cell.step for cell in grid.cells if cell.setup == setup]
    return steps[:1] if setup in grid.searched else steps


def first_run(grid: Grid, setup: int) -> Run:
    return Run(grid.setups[setup], steps_of(grid, setup)[0], grid.axes["seed"][0])


def problem_of(grid: Grid, setup: int) -> str:
    """Such as "dimension 3, sigma 2"."""
    place = grid.places[setup]
    return ", ".join(f"{key} {value}" for key, value in place.items() if key != "sampler")


def targets_to_check(grid: Grid) -> list[int]:
    """For each target of the experiment, a setup of each of a few problems, spread over them."""
    problems: dict[str | None, dict[int, int]] = {}
    for number, (setup, place) in enumerate(zip(grid.setups, grid.places, strict=True)):
        problems.setdefault(place.get("target"), {}).setdefault(id(setup.target), number)
    return [n for own in problems.values() for n in spread_over([*own.values()], MOST_PROBLEMS)]


def problems_to_check(grid: Grid, numbers: list[int]) -> dict[int, list[int]]:
    """Choose a few of one sampler's setups. Each has those that differ from it only in dimension.

    The smallest dimension is cheapest, but many faults need two coordinates to show.
    """
    families: dict[str, list[int]] = {}
    for number in numbers:
        families.setdefault(str(grid.places[number] | {"dimension": 0}), []).append(number)

    def dimension(number: int) -> tuple[bool, int]:
        return (d := grid.places[number]["dimension"]) < 2, d

    chosen = spread_over(list(families.values()), MOST_PROBLEMS_A_SAMPLER)
    return {min(family, key=dimension): family for family in chosen}


def _check(kind: Any, grid: Grid, setup: int, title: str, key: list[Any]) -> Check:
    name = digest([kind, problem_key(grid.setups[setup].target), *key])
    subject = f"the {kind} of {title} at {problem_of(grid, setup)}"
    return Check(kind, setup, f"{name}-check-{CHECKS_VERSION}", subject)


def _target_checks(grid: Grid, results: Results) -> Iterator[Check]:
    """Also make trial calls at the real starts, so that a crash there is named."""
    for number in targets_to_check(grid):
        run, target = first_run(grid, number), grid.setups[number].target
        if not isinstance(target, UserPart):
            continue
        if not target.offers(KnownMode):  # whose search might not end, so it is left to a worker
            with suppress(ChainError), naming_crashes(target.title):  # the runs will say why
                solve(target, results)
                for seed in grid.axes["seed"][:MOST_STARTS]:
                    compare_at_start(run._replace(seed=seed))
        has_gradient = "grad_log_density" in target.user.functions()
        if has_gradient or not target.obstacle_to_compiling():
            kind = "gradient" if has_gradient else "compiled code"
            yield _check(kind, grid, number, target.title, [run.setup.settings["start"]])


def _sampler_check(grid: Grid, number: int) -> Check:
    sampler, label = grid.setups[number].sampler, grid.places[number]["sampler"]
    kind = "seeding" if isinstance(sampler, WholeSampler) else "invariance"
    return _check(kind, grid, number, label, [sampler.settings, sampler.code])


def _failures(checks: list[Check], work: Work, display: Display, pool: AnyPool) -> dict[Check, str]:
    """What each failed check found. Workers make the new ones, since users' code may hang."""
    findings = {check: recalled(work.results, check.key) for check in checks}
    if new := [check for check, finding in findings.items() if not finding]:
        for check in new:
            display.notify(f"checking {check.subject}, once for this code")
        outcomes = pool.with_timeout(SILENT_SECONDS).map(
            _examine,
            work,
            new,
            costs=[INVARIANCE_SECONDS] * len(new),
            describe=lambda check: f"The check of {check.subject}",
        )
        for index, found in display.track(outcomes, len(new), "checks"):
            if isinstance(found, Failure):  # the runs that meet the same fault will fail
                found = Finding("skipped", found.cause)._asdict()
            if found["verdict"] == "skipped":
                display.notify(f"{new[index].subject} was not checked: {found['text']}")
            findings[new[index]] = found
    return {
        check: str(found["text"])
        for check, found in findings.items()
        if found and found["verdict"] == "FAILED"
    }


def _examine(work: Work, check: Check) -> dict[str, str]:
    grid, results = work
    run = first_run(grid, check.setup)

    def compute() -> dict[str, str]:
        if check.kind in ("invariance", "seeding"):
            return examine_sampler(run, steps_of(grid, check.setup), INVARIANCE_SECONDS)._asdict()
        return examine_target(run, TARGET_SECONDS, check.kind == "gradient")._asdict()

    prepare(run, results)
    try:
        solve(run.setup.target, results)
        beat()
        return {key: str(value) for key, value in remembered(results, check.key, compute).items()}
    finally:
        for part in users_parts(run.setup):
            share_unfit_functions(part, results)
