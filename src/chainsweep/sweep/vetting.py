"""What a sweep checks of users' code before it samples. Each verdict is found once and cached.

What is checked before and after each run is in `mcmc.checks.agreement`.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from chainsweep.errors import InputError
from chainsweep.experiment.grid import Grid
from chainsweep.mcmc.chain.run import Run
from chainsweep.mcmc.chain.whole import WholeSampler
from chainsweep.mcmc.checks.agreement import compare_model, verify
from chainsweep.mcmc.checks.finding import CHECKS_VERSION, Finding
from chainsweep.mcmc.checks.suite import examine_sampler, examine_target
from chainsweep.mcmc.samplers.base import StepSize
from chainsweep.mcmc.user_part import UserPart
from chainsweep.models.support import spaced
from chainsweep.settings import digest
from chainsweep.store.cache import CacheKey, Kind, cached, read_cached
from chainsweep.store.results import Results
from chainsweep.sweep.dask.calls import AnyPool, ItemFailure
from chainsweep.sweep.dask.heartbeat import beat, if_compiling
from chainsweep.sweep.job import Work
from chainsweep.sweep.plan import CHECK_FACTS
from chainsweep.sweep.problems import problem_key, solve
from chainsweep.sweep.workers import Display
from chainsweep.usercode.calling.hangs import reporting_progress
from chainsweep.usercode.compiling.fallback import Fallback, FallbackError

MOST_PROBLEMS, MOST_PROBLEMS_A_SAMPLER = 6, 3
TARGET_SECONDS, INVARIANCE_SECONDS = 2.0, 4.0  # what a check's calls may be charged
SILENT_SECONDS = 120.0  # in one call of the user's code, which is then taken to have hung


class Check(NamedTuple):
    """One examination of a setup's target, or of its sampler."""

    kind: Literal["gradient", "invariance", "seeding"]
    setup: int
    key: CacheKey  # of its verdict
    subject: str  # such as "gradient of model.py at dimension 3, sigma 2"

    def make(self, grid: Grid, seconds: float) -> Finding:
        """`seconds` is the time that it may spend on calls of the user's code."""
        run = first_run(grid, self.setup)
        if self.kind == "gradient":
            return examine_target(run, seconds)
        return examine_sampler(run, steps_of(grid, self.setup), seconds)


def vet(
    grid: Grid, results: Results, display: Display, pool: AnyPool, timeout: float | None = None
) -> list[dict[str, str]]:
    """Check users' code. Return, for each setup, the text of each of `CHECK_FACTS`, or "".

    A wrong gradient is an InputError, and compiled code that differs from its source is a
    FallbackError. The pool is used only for a new verdict.
    """
    facts, notify = [dict.fromkeys(CHECK_FACTS, "") for _ in grid.setups], display.notify
    targets = []
    for number in targets_to_check(grid):
        setup = grid.setups[number]
        with if_compiling(notify, f"compiling {setup.target.title}"):
            compare_model(setup, [])
        if (target := setup.target).model and target.states_its_gradient and not target.discrete:
            targets.append(gradient_check(grid, number))
    samplers = [
        (numbers, {sampler_check(grid, n): family for n, family in chosen.items()})
        for numbers in setups_by_sampler(grid).values()
        if (chosen := _problems_to_vet(grid, numbers))
    ]
    checks = [*targets, *(check for _, families in samplers for check in families)]
    pool = pool.with_timeout(max(timeout or 0, SILENT_SECONDS))
    findings = _findings(checks, Work(grid, results), display, pool)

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
            raise InputError(
                f"the {check.subject} is wrong, so nothing was sampled: {finding.text}"
            )
        skipped = _facts(check, finding, "")["skipped_check"]
        for own, setup in zip(facts, grid.setups, strict=True):
            if skipped and setup.target is grid.setups[check.setup].target:
                own["skipped_check"] = f"{skipped} {own['skipped_check']}".strip()
    return facts


def _facts(check: Check, finding: Finding, title: str) -> dict[str, str]:
    subject, facts = f"The {check.subject}", dict.fromkeys(CHECK_FACTS, "")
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


def _problems_to_vet(grid: Grid, numbers: list[int]) -> dict[int, list[int]]:
    """Of one sampler's setups. One problem shows whether an outside sampler is seeded."""
    if (sampler := grid.setups[numbers[0]].sampler).is_built_in:
        return {}
    if isinstance(sampler, WholeSampler):
        return {numbers[0]: numbers}
    return {} if sampler.biased else problems_to_check(grid, numbers)


def setups_by_sampler(grid: Grid) -> dict[str, list[int]]:
    by_label = defaultdict(list)
    for number, place in enumerate(grid.places):
        by_label[place["sampler"]].append(number)
    return by_label


def steps_of(grid: Grid, setup: int) -> list[StepSize]:
    """Those that the experiment gives it. A search's are only guesses, so a check finds its own."""
    return [cell.step for cell in grid.cells if cell.setup == setup and setup not in grid.searched]


def first_run(grid: Grid, setup: int) -> Run:
    step = next(cell.step for cell in grid.cells if cell.setup == setup)
    return Run(grid.setups[setup], step, grid.axes["seed"][0])


def targets_to_check(grid: Grid) -> list[int]:
    """For each target of the experiment, a setup of each of a few problems, spread over them."""
    problems: dict[str | None, dict[int, int]] = {}
    for number, (setup, place) in enumerate(zip(grid.setups, grid.places, strict=True)):
        problems.setdefault(place.get("target"), {}).setdefault(id(setup.target), number)
    return [n for own in problems.values() for n in spaced([*own.values()], MOST_PROBLEMS)]


def problems_to_check(grid: Grid, numbers: list[int]) -> dict[int, list[int]]:
    """Choose a few of one sampler's setups. Each has those that differ from it only in dimension.

    The smallest dimension is cheapest, but many faults need two coordinates to show.
    """

    def dimension(number: int) -> tuple[bool, int]:
        return (d := grid.places[number]["dimension"]) < 2, d

    chosen = spaced(grid.families(numbers), MOST_PROBLEMS_A_SAMPLER)
    return {min(family, key=dimension): family for family in chosen}


def _check(kind: Any, grid: Grid, setup: int, title: str, key: list[Any]) -> Check:
    target, place = grid.setups[setup].target, grid.places[setup]
    source: list[str] = [target.source_hash] if isinstance(target, UserPart) else []
    name = digest([kind, problem_key(target), *source, *key])
    problem = ", ".join(f"{axis} {value}" for axis, value in place.items() if axis != "sampler")
    subject = f"{kind} of {title} at {problem}"
    return Check(kind, setup, CacheKey(Kind.CHECK, name, CHECKS_VERSION), subject)


def gradient_check(grid: Grid, number: int) -> Check:
    setup = grid.setups[number]
    return _check("gradient", grid, number, setup.target.title, [setup.settings["start"]])


def sampler_check(grid: Grid, number: int) -> Check:
    sampler, label = grid.setups[number].sampler, grid.places[number]["sampler"]
    kind = "seeding" if isinstance(sampler, WholeSampler) else "invariance"
    return _check(kind, grid, number, label, [sampler.settings, sampler.code])


def _findings(
    checks: list[Check], work: Work, display: Display, pool: AnyPool
) -> dict[Check, Finding]:
    """Workers make the checks that have no verdict yet, since users' code may hang."""
    stored = {check: read_cached(work.results, check.key) for check in checks}
    findings: dict[Check, Any] = {check: _as_finding(at) for check, at in stored.items() if at}
    if new := [check for check in checks if check not in findings]:
        for check in new:
            display.notify(f"checking the {check.subject}, once for this code")
        costs, name = [INVARIANCE_SECONDS] * len(new), "The check of the {0.subject}".format
        outcomes = pool.map(_examine, work, new, costs, describe=name)
        for index, found in display.track(outcomes, len(new), "checks"):
            if isinstance(found, ItemFailure):  # the runs that meet the same fault will fail
                found = Finding("skipped", found.cause)
            findings[new[index]] = found
            if isinstance(found, Finding):
                facts = _facts(new[index], found, "")
                if text := facts["skipped_check"] or facts["passed_check"]:
                    display.notify(text)
    if fallbacks := [findings[check] for check in new if isinstance(findings[check], Fallback)]:
        raise FallbackError(fallbacks[0])
    return findings


def _as_finding(stored: Mapping[str, Any]) -> Finding:
    return Finding._make(str(stored[field]) for field in Finding._fields)


def _examine(work: Work, check: Check) -> Finding | Fallback:
    grid, results = work
    verify(setup := grid.setups[check.setup])
    seconds = TARGET_SECONDS if check.kind == "gradient" else INVARIANCE_SECONDS
    try:
        solve(setup.target, results)
        with reporting_progress(beat):
            finding = check.make(grid, seconds)
    except FallbackError as error:
        return error.fallback
    if finding.verdict == "skipped":  # which is no verdict, so the next sweep tries again
        return finding
    return _as_finding(cached(results, check.key, finding._asdict))
