"""What a sweep checks of users' code before it samples. Each verdict is found once and cached.

What is checked before and after each run is in `mcmc.checks.agreement`.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from chainsweep.errors import ChainError, InputError
from chainsweep.experiment.grid import Grid
from chainsweep.mcmc.chain.run import Run
from chainsweep.mcmc.chain.whole import WholeSampler
from chainsweep.mcmc.checks.agreement import compare_at_start, verify
from chainsweep.mcmc.checks.finding import CHECKS_VERSION, Finding
from chainsweep.mcmc.checks.suite import (
    examine_sampler,
    examine_target,
    spread_over,
)
from chainsweep.mcmc.protocols import KnownMode
from chainsweep.mcmc.samplers.base import StepSize
from chainsweep.mcmc.user_part import UserPart
from chainsweep.settings import digest
from chainsweep.store.cache import CacheKey, Kind, cached, read_cached
from chainsweep.store.results import Results
from chainsweep.sweep.dask.calls import AnyPool, ItemFailure
from chainsweep.sweep.dask.heartbeat import beat, if_compiling
from chainsweep.sweep.job import Work
from chainsweep.sweep.plan import CHECK_FACTS
from chainsweep.sweep.problems import problem_key, solve
from chainsweep.sweep.workers import Display
from chainsweep.usercode.calling.crashes import naming_crashes
from chainsweep.usercode.calling.progress import reporting_progress
from chainsweep.usercode.compiling.fallback import Fallback, FallbackError

MOST_PROBLEMS, MOST_PROBLEMS_A_SAMPLER, MOST_STARTS = 6, 3, 8
TARGET_SECONDS, INVARIANCE_SECONDS = 2.0, 4.0  # what a check's calls may be charged
SILENT_SECONDS = 120.0  # in one call of the user's code, which is then taken to have hung


class Check(NamedTuple):
    """One examination of a setup's target, or of its sampler."""

    kind: Literal["gradient", "compiled code", "invariance", "seeding"]
    setup: int
    key: CacheKey  # of its verdict
    subject: str


class Verdicts(NamedTuple):
    facts: list[dict[str, str]]  # for each setup, the text of each of `CHECK_FACTS`, or ""
    fallbacks: list[Fallback]  # if there are any, the code must be vetted again after them


def vet(
    grid: Grid, results: Results, display: Display, pool: AnyPool, timeout: float | None = None
) -> Verdicts:
    """Check users' code, and refuse a wrong gradient. The pool is used only for a new verdict."""
    facts, notify = [dict.fromkeys(CHECK_FACTS, "") for _ in grid.setups], display.notify
    with if_compiling(notify, "compiling the code that tries the target at its starts"):
        if fallbacks := list(_try_starts(grid, results)):
            return Verdicts(facts, fallbacks)
        targets = list(_target_checks(grid))
    samplers = [
        (numbers, {_sampler_check(grid, n): family for n, family in chosen.items()})
        for numbers in _setups_of_users_samplers(grid)
        if (chosen := _problems_to_vet(grid, numbers))
    ]
    checks = [*targets, *(check for _, families in samplers for check in families)]
    pool = pool.with_timeout(max(timeout or 0, SILENT_SECONDS))
    findings = _findings(checks, Work(grid, results), display, pool)
    if fallbacks := [findings[at] for at in checks if isinstance(findings[at], Fallback)]:
        return Verdicts(facts, fallbacks)

    for numbers, families in samplers:
        title = grid.setups[numbers[0]].sampler.title
        found = {check: _facts(check, findings[check], title) for check in families}
        for reason in filter(None, (each["failed_check"] for each in found.values())):
            notify(f"{reason}{'.' * reason[-1].isalnum()} Its runs are made, but none is trusted.")
        checked = {number: found[check] for check, family in families.items() for number in family}
        worst = max(found.values(), key=lambda each: (each["failed_check"], each["skipped_check"]))
        for number in numbers:  # a problem that is not checked takes the worst verdict, but no pass
            facts[number] |= checked.get(number, worst | {"passed_check": ""})
    for check in targets:
        if (finding := findings[check]).verdict == "FAILED":
            raise InputError(f"{check.subject} is wrong, so nothing was sampled: {finding.text}")
        skipped = _facts(check, finding, "")["skipped_check"]
        for own, setup in zip(facts, grid.setups, strict=True):
            if skipped and setup.target is grid.setups[check.setup].target:
                own["skipped_check"] = f"{skipped} {own['skipped_check']}".strip()
    return Verdicts(facts, [])


def _facts(check: Check, finding: Finding, title: str) -> dict[str, str]:
    subject, facts = f"T{check.subject[1:]}", dict.fromkeys(CHECK_FACTS, "")
    text = finding.text.rstrip(".")
    if finding.verdict == "FAILED":
        facts["failed_check"] = f"{title} fails its check: {text}"
    elif finding.verdict == "UNCLEAR":
        facts["failed_check"] = text
    elif finding.verdict == "skipped":
        facts["skipped_check"] = f"{subject} was not checked: {text}."
    elif finding.bound:
        facts["passed_check"] = f"{subject} passed its check. {finding.bound}."
    return facts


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
    """Those that the experiment gives it. A search's are only guesses, so a check finds its own."""
    return [cell.step for cell in grid.cells if cell.setup == setup and setup not in grid.searched]


def first_run(grid: Grid, setup: int) -> Run:
    step = next(cell.step for cell in grid.cells if cell.setup == setup)
    return Run(grid.setups[setup], step, grid.axes["seed"][0])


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
    target = grid.setups[setup].target
    source = [target.model.source_hash] if target.model else []  # which a check also calls
    name = digest([kind, problem_key(target), *source, *key])
    subject = f"the {kind} of {title} at {problem_of(grid, setup)}"
    return Check(kind, setup, CacheKey(Kind.CHECK, name, CHECKS_VERSION), subject)


def _try_starts(grid: Grid, results: Results) -> Iterator[Fallback]:
    """Make trial calls at the real starts in this process, so that a crash there is named."""
    for number in targets_to_check(grid):
        run, target = first_run(grid, number), grid.setups[number].target
        # The search for a mode might not end, so it is left to a worker.
        if target.model and not target.offers(KnownMode):
            with suppress(ChainError), naming_crashes(target.title):  # the runs will say why
                try:
                    solve(target, results)
                    for seed in grid.axes["seed"][:MOST_STARTS]:
                        compare_at_start(run._replace(seed=seed))
                except FallbackError as error:
                    yield error.fallback


def _target_checks(grid: Grid) -> Iterator[Check]:
    for number in targets_to_check(grid):
        setup = grid.setups[number]
        if not (model := setup.target.model) or model.discrete:
            continue
        if model.written_gradient or not model.obstacle_to_compiling():
            kind = "gradient" if model.written_gradient else "compiled code"
            yield _check(kind, grid, number, model.title, [setup.settings["start"]])


def _sampler_check(grid: Grid, number: int) -> Check:
    sampler, label = grid.setups[number].sampler, grid.places[number]["sampler"]
    kind = "seeding" if isinstance(sampler, WholeSampler) else "invariance"
    return _check(kind, grid, number, label, [sampler.settings, sampler.code])


def _findings(checks: list[Check], work: Work, display: Display, pool: AnyPool) -> dict[Check, Any]:
    """A Finding or a Fallback for each. Workers make new checks, since users' code may hang."""
    stored = {check: read_cached(work.results, check.key) for check in checks}
    findings: dict[Check, Any] = {check: _as_finding(at) for check, at in stored.items() if at}
    if new := [check for check in checks if check not in findings]:
        for check in new:
            display.notify(f"checking {check.subject}, once for this code")
        outcomes = pool.map(
            _examine,
            work,
            new,
            costs=[INVARIANCE_SECONDS] * len(new),
            describe=lambda check: f"The check of {check.subject}",
        )
        for index, found in display.track(outcomes, len(new), "checks"):
            if isinstance(found, ItemFailure):  # the runs that meet the same fault will fail
                found = Finding("skipped", found.cause)
            findings[new[index]] = found
            if isinstance(found, Finding):
                facts = _facts(new[index], found, "")
                if text := facts["skipped_check"] or facts["passed_check"]:
                    display.notify(text)
    return findings


def _as_finding(stored: Mapping[str, Any]) -> Finding:
    return Finding._make(str(stored[field]) for field in Finding._fields)


def _examine(work: Work, check: Check) -> Finding | Fallback:
    grid, results = work
    run = first_run(grid, check.setup)
    verify(run.setup)
    try:
        solve(run.setup.target, results)
        with reporting_progress(beat):
            if check.kind in ("invariance", "seeding"):
                finding = examine_sampler(run, steps_of(grid, check.setup), INVARIANCE_SECONDS)
            else:
                finding = examine_target(run, TARGET_SECONDS, check.kind == "gradient")
    except FallbackError as error:
        return error.fallback
    if finding.verdict == "skipped":  # which is no verdict, so the next sweep tries again
        return finding
    return _as_finding(cached(results, check.key, finding._asdict))
