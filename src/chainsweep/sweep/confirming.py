"""What a worker verifies of users' code, before a run and before it is stored."""

from functools import partial

from chainsweep.mcmc.chain.moments import witnesses
from chainsweep.mcmc.chain.run import Run, Setup
from chainsweep.mcmc.chain.runner import Recording
from chainsweep.mcmc.checks.agreement import compare_at_states, users_parts
from chainsweep.mcmc.checks.effort import beating
from chainsweep.mcmc.checks.finding import CHECKS_VERSION
from chainsweep.mcmc.user_part import UserPart
from chainsweep.settings import digest
from chainsweep.store.problems import is_remembered, recalled, remembered
from chainsweep.store.results import Results
from chainsweep.sweep.dask.heartbeat import beat
from chainsweep.sweep.data_names import leave_witness


def _key(part: UserPart, name: str, kind: str) -> str:
    return f"{digest([part.settings, part.code, name])}-{kind}-{CHECKS_VERSION}"


def recall_unfit_functions(part: UserPart, results: Results) -> None:
    """Learn which functions other processes have seen to misbehave when compiled."""
    for name in {*part.user.functions(), "monitor"} - part.user.unfit.keys():
        if stored := recalled(results, _key(part, name, "uncompiled")):
            part.give_up(name, str(stored["reason"]))


def share_unfit_functions(part: UserPart, results: Results) -> None:
    """Exchange word of those with other processes, and of any doubt about the density."""
    for name, reason in part.user.unfit.items():
        remembered(results, _key(part, name, "uncompiled"), partial(dict, reason=reason))
    recall_unfit_functions(part, results)
    key = _key(part, "log_density", "doubted")
    if part.doubted:
        remembered(results, key, partial(dict, doubted=True))
    elif is_remembered(results, key):
        part.doubted.add("log_density")


def share_unfit(setup: Setup, results: Results) -> None:
    for part in users_parts(setup):
        share_unfit_functions(part, results)


def prepare(run: Run, results: Results) -> None:
    """Refuse a run if this process has other data than those that gave it its name."""
    for part in users_parts(run.setup):
        part.insist_on_same_values()
    share_unfit(run.setup, results)


def compare(chain: Recording) -> None:
    """Compare compiled with plain code at the states of a finished chain."""
    if users_parts(chain.setup):
        with beating(beat):
            compare_at_states(chain.setup, chain.states(), chain.step_size, float(chain.seconds))


def confirm(chain: Recording, results: Results) -> None:
    """Refuse a finished chain if its data changed meanwhile, and otherwise leave a witness."""
    share_unfit(chain.setup, results)
    for part in users_parts(chain.setup):
        part.insist_on_same_values()
        states = witnesses(chain.states())
        part.user.confirm_integers(partial(list, part.answers(x)) for x in states)
        if part is chain.setup.target:
            leave_witness(part, results, states)
