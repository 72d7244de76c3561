"""Does a sampler leave its target invariant?

Independent chains are moved in turn by the sampler and by a move that is known to be valid:
exact draws if the target has them, and otherwise a random walk. If the sampler is right too, any
function has the same mean in both kinds of turn, however slowly either mixes. A wrong sampler
pulls the chains away in each turn, and the valid move pulls them back. Chains that are still on
their way in, or that find a new mode, are not pulled back, and so raise no alarm.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from chainsweep.errors import ChainError
from chainsweep.mcmc.chain.chain import Chain
from chainsweep.mcmc.chain.observers import calls_made
from chainsweep.mcmc.chain.run import LONGEST_CHAIN, SHORTEST_TUNING, Run, Setup
from chainsweep.mcmc.chain.start import start_of
from chainsweep.mcmc.chain.trace import empty_trace
from chainsweep.mcmc.checks.agreement import users_parts
from chainsweep.mcmc.checks.effort import PYTHON_SECONDS, SLACK, call_seconds, seconds_each
from chainsweep.mcmc.checks.finding import Finding
from chainsweep.mcmc.checks.ranks import Bounds, RankTest
from chainsweep.mcmc.checks.valid_moves import (
    RandomWalk,
    Redrawing,
    ValidMove,
    is_looked_at,
    resampling,
    takes_separate_values,
)
from chainsweep.mcmc.checks.walk import Walk
from chainsweep.mcmc.samplers.base import StepSize
from chainsweep.mcmc.state import restart_from
from chainsweep.mcmc.user_part import UserPart
from chainsweep.settings import Floats
from chainsweep.usercode.calling.hangs import progress

CHAINS, FEW_CHAINS, ROUNDS, COORDINATES = 128, 32, 3, 12
SHORTEST_TURN, LONGEST_TURN, STRETCH = 8, 1024, 16
MOST_DIMENSIONS, MOST_DISCRETE_DIMENSIONS = 100_000, 2048
PILOT_CHAINS, MOST_RUNGS, MOST_GUESSES = 16, 40, 8
DEFINE_DRAW = "define draw(dimension, rng), or compare its means with known ones"

Result = TypeVar("Result")


class _Trial:
    """The sampler at one step size. It is the sweep's own kernel, so nothing more is compiled."""

    def __init__(self, setup: Setup, step: float | None) -> None:
        self.setup, self.step, self.begun = setup, step, 0
        self.chain = Chain(Run(setup, step, "check"), probed=False)
        self.density = setup.target.density(self.chain.eigenbasis)
        self.transform = setup.target.transform(self.chain.eigenbasis)

    @property
    def has_state(self) -> bool:
        sampler = self.setup.sampler
        return isinstance(sampler, UserPart) and "init" in sampler.user.members

    def _restart(self, x: Floats) -> None:
        self.begun += 1
        state, h, key = self.chain.state, self.step or math.nan, ["check", self.begun]
        fresh = self.setup.sampler.init(self.setup.target, self.density, x, h, key)
        restart_from(state, fresh)

    def turn(self, points: Floats, steps: int) -> tuple[Floats, Floats, float]:
        """As `ValidMove.turn`, with the acceptance rate."""
        trace, wanted = empty_trace(self.setup, steps), is_looked_at(steps)
        ends, looks, accepted = self.transform.from_target(points).copy(), [], 0.0
        for x in ends:
            self._restart(x)
            rows = 0
            while rows < steps:
                rows += self.chain.advance(trace.part(rows))
                progress()
            x[:] = self.chain.state.current.x
            values = trace.values[wanted][:, np.flatnonzero(self.setup.recorded.index >= 0)]
            looks.append(np.column_stack([values, trace.lp[wanted]]))
            accepted += trace.accepted.mean() / len(ends)
        return self.transform.to_target(ends), np.stack(looks, axis=1), accepted

    def seconds_per_step(self, x: Floats) -> float:
        """What a step is charged, by the calls that it makes."""
        trial = _Trial(self.setup, self.step)  # so that timing leaves the check's own draws alone
        trial.turn(x[None], SHORTEST_TURN)
        calls = max(1, calls_made(trial.chain.state.counts) / SHORTEST_TURN)
        in_python = PYTHON_SECONDS * bool(self.setup.sampler.obstacle_to_compiling())
        usual = calls * (call_seconds(self.setup.target) + in_python)
        return seconds_each(partial(trial.turn, x[None]), usual)


def at_a_workable_step(attempt: Callable[[float], Result], guess: float) -> Result:
    """A sampler need not work at a step size that was only guessed, so shorter ones are tried."""
    for _ in range(MOST_GUESSES):
        with suppress(ChainError):
            return attempt(guess)
        guess /= 16
    return attempt(guess)


def _first_trial(setup: Setup, written: list[float], x: Floats) -> _Trial:
    def tried(step: float) -> _Trial:
        (trial := _Trial(setup, step)).turn(x[None], SHORTEST_TURN)
        return trial

    if written or not setup.sampler.has_step:
        return _Trial(setup, max(written) if setup.sampler.has_step else None)
    return at_a_workable_step(tried, 1 / len(x))


@np.errstate(all="ignore")
def check_invariance(
    run: Run, steps: list[StepSize], walk: Callable[[], Walk], seconds: float
) -> Finding:
    """Test a sampler on its own target.

    `steps` are the experiment's step sizes. `walk` finds points of a continuous target, and is
    called only if that has no exact draws. Its steps may be charged so many `seconds`: slow code
    gets shorter turns, and so a blunter test.
    """
    setup, target = run.setup, run.setup.target
    if setup.sampler.biased:
        return Finding("biased", "by design it does not leave the target invariant")
    if target.dimension > MOST_DIMENSIONS:
        return Finding("skipped", f"it is limited to dimension {MOST_DIMENSIONS:,}")
    record = setup.record.model_copy(update={"coordinates": COORDINATES, "thin": 1})
    criteria = tuple(criterion for criterion in setup.criteria if criterion.name == "user")
    setup = replace(
        setup, burn_in=0, draws=LONGEST_CHAIN, budget=None, record=record, criteria=criteria
    )
    valid: ValidMove | None = None
    if not target.obstacle_to_drawing():
        valid = Redrawing(target, setup.indices)
        x = valid.begin(1, 1)[0]
    elif target.discrete:
        x = start_of(run)
    elif (found := walk()).points:
        valid, x = RandomWalk(target, setup.indices, found), found.points[-1]
    else:
        return Finding("skipped", "log_density is not finite at the start")
    setup = replace(setup, start=target.transform().as_given(x), tries=1)

    written = [step for step in steps if isinstance(step, float)]
    first = _first_trial(setup, written, x)
    cost = first.seconds_per_step(x)
    if seconds / (ROUNDS * cost) < FEW_CHAINS * SHORTEST_TURN:
        return Finding("skipped", f"a step takes {SLACK * cost:.2g} s, which is too slow")
    if not (valid := valid or _learnt_move(first, x, seconds / cost)):
        return Finding("skipped", f"no moves are known to suit its states; {DEFINE_DRAW}")
    costs = cost, valid.seconds_per_step()
    affordable = [seconds / (2 * ROUNDS * each) for each in costs]  # steps in a round
    if 2 * min(affordable) < FEW_CHAINS * SHORTEST_TURN:
        return Finding("skipped", f"{target.title} is too slow to give points to compare with")
    chains = int(np.clip(min(affordable) / (8 * SHORTEST_TURN), FEW_CHAINS, CHAINS))
    length, other = (_turn_length(count / chains) for count in affordable)
    may_be_discrete = len(users_parts(setup)) == 2 and not target.discrete
    if may_be_discrete and (finding := _undeclared_states(first, start_of(run), length)):
        return finding
    if "auto" in steps and not written:
        first = _tuned(first)
    points = valid.begin(chains, other)
    return _judged(first, bool(steps), valid, points, seconds / (2 * ROUNDS * chains))


def _turn_length(affordable: float) -> int:
    return int(np.clip(affordable, SHORTEST_TURN, LONGEST_TURN))


def _tuned(trial: _Trial) -> _Trial:
    """At about the step size that a run will settle on, since a bias may depend on that."""
    if trial.setup.sampler.learns_metric:  # which a trial does not, so that step would not suit it
        return trial
    with suppress(ChainError):
        chain = Chain(Run(replace(trial.setup, burn_in=SHORTEST_TUNING), "auto", "check"), False)
        while chain.time < SHORTEST_TUNING:
            chain.advance(empty_trace(trial.setup, SHORTEST_TUNING))
            progress()
        return _Trial(trial.setup, chain.step_size)
    return trial


def _learnt_move(trial: _Trial, x: Floats, steps: float) -> ValidMove | None:
    """From the states that the sampler visits in about a quarter of so many steps."""
    if len(x) > MOST_DISCRETE_DIMENSIONS:
        return None
    rounds, seen = 4 + 2 * len(x) // CHAINS, [np.tile(x, (CHAINS, 1))]
    length = int(np.clip(steps / (4 * rounds * CHAINS), 1, LONGEST_TURN))
    for _ in range(rounds):
        seen.append(trial.turn(seen[-1], length)[0])
    return resampling(trial.setup.target, trial.setup.indices, np.array(seen))


def _undeclared_states(trial: _Trial, start: Floats, length: int) -> Finding | None:
    """Checks that take discrete states for continuous would blame a right sampler."""
    target = trial.setup.target
    with suppress(ChainError):
        ends = trial.turn(np.tile(start, (FEW_CHAINS, 1)), length)[0]
        for k in np.flatnonzero(takes_separate_values(start, ends) & (ends != ends[0]).any()):
            text = (
                f"{target.transform().name(int(k))} takes only separate values, but {target.title}"
                " does not say `discrete = True`, so it is taken for a continuous density"
            )
            return Finding("UNCLEAR", text)
    return None


def _judged(
    first: _Trial, is_given: bool, valid: ValidMove, points: Floats, seconds: float
) -> Finding:
    """Test at the experiment's step size, if it has one, and at those where a fault shows best.

    `seconds` is what a turn of one chain may be charged.
    """

    def length_of(trial: _Trial) -> int:
        return _turn_length(seconds / trial.seconds_per_step(points[0]))

    target, is_users = first.setup.target, isinstance(first.setup.sampler, UserPart)
    place = f"{target.title} at dimension {target.dimension}"
    trials = [first]  # another step size might lead off a discrete target's states
    if not target.discrete:
        if not (best := _furthest_jumping(first, points[:PILOT_CHAINS])):
            return Finding("FAILED" if is_users else "skipped", f"it never moves on {place}")
        trials = [first, best] if is_given else [best]
        if best.step and length_of(best) > LONGEST_TURN // 4:  # an edge's fault fades as h grows
            trials.append(_Trial(first.setup, best.step / 16))
    bound = ""
    for trial in dict.fromkeys(trials):
        at_step = f" with h = {trial.step:.3g}" if trial.step else ""
        length = length_of(trial)
        fault = (test := _test(trial, valid, points, length)).fault()
        if fault and trial.has_state:  # which may only need longer to settle, or to adapt
            fault = _test(trial, valid, points[:FEW_CHAINS], STRETCH * length).fault()
        if fault:
            text = f"not invariant on {place}{at_step}: {_described(trial.setup, *fault)}."
            hints = ["Is the proposal ratio missing or wrong?"] * is_users
            if isinstance(target, UserPart) and isinstance(valid, Redrawing):
                hints.append("Does draw match log_density?")
            elif target.discrete:
                hints.append("See that log_density is -inf at each state that is not allowed.")
            return Finding("FAILED", " ".join([text, *hints]))
        bounds = test.bounds(FEW_CHAINS if trial.has_state else len(points))
        bound = bound or _in_words(bounds, trial.setup, at_step)
    bound = bound or "The chains mixed too slowly for it to rule out a bias of any given size"
    return Finding("ok", f"no bias shows in chains from {valid.source} {place}", bound)


def _described(setup: Setup, is_spread: int, column: int, errors: float) -> str:
    names = [*map(setup.target.transform().name, setup.indices), "the log density"]
    what = f"the {('centre', 'spread')[is_spread]} of {names[column]}"
    return f"{what} is off by {errors:.0f} standard errors"


def _in_words(bounds: Bounds, setup: Setup, at_step: str) -> str:
    if bounds.mean == math.inf:
        return ""
    text = f"a mean that is off by {_rounded_up(bounds.mean):g} sd"
    if bounds.variance < math.inf and not setup.target.discrete:
        text += f", or a variance by {_rounded_up(100 * bounds.variance):g}%,"
    watched = f"one of the {COORDINATES} coordinates that it watches"
    which = watched if setup.target.dimension > COORDINATES else "any one coordinate"
    return f"It would have seen {text} in {which}{at_step}, but a smaller bias may pass"


def _rounded_up(value: float) -> float:
    """To two digits."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return math.ceil(value / unit) * unit


def _furthest_jumping(trial: _Trial, points: Floats) -> _Trial | None:
    """Find a step size that moves far, where a fault shows soonest. None if nothing moves."""
    spread = points.std(axis=0) + 1e-300

    def pilot(candidate: _Trial) -> tuple[float, float]:
        ends, _, acceptance = candidate.turn(points, SHORTEST_TURN)
        return (((ends - points) / spread) ** 2).mean(), acceptance

    jump, acceptance = pilot(trial)
    is_too_long, best = acceptance < 0.15, trial if acceptance else None
    with suppress(ChainError):  # it need not work at a step size that it was not given
        for _ in range(MOST_RUNGS if trial.step else 0):
            assert trial.step
            step = trial.step / 4 if is_too_long else trial.step * 4
            if step > trial.setup.sampler.largest_step or (acceptance < 0.15) != is_too_long:
                break
            trial = _Trial(trial.setup, step)
            further, acceptance = pilot(trial)
            if further > (1 if is_too_long else 1.5) * jump:
                best, jump = trial, further
            elif not is_too_long:
                break
    return best


def _test(trial: _Trial, valid: ValidMove, points: Floats, length: int) -> RankTest:
    points, baseline = valid.turn(points)
    points, looks = valid.turn(points)
    turns = [looks]
    for _ in range(ROUNDS):
        points, tried, _ = trial.turn(points, length)
        points, right = valid.turn(points)
        turns += [tried, right]
    return RankTest(baseline, turns)
