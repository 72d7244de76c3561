"""What runs' names call a user's code together with its data, however those data were read.

A name is a hash of the code, and of the values that it holds and gives. Their last bits differ
from one machine to another, so `problems/` keeps each name's fingerprint, and code that reproduces
one takes its name. The first runs under a name leave *witnesses* there: further fingerprints, at
states that they visited, which show a change that matters only away from the trial points.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from chainsweep.errors import DamagedRunError, NewerFormatError
from chainsweep.experiment.grid import Grid
from chainsweep.mcmc.user_part import UserPart
from chainsweep.settings import Floats, digest
from chainsweep.store.problems import is_remembered, recalled, remembered
from chainsweep.store.results import Results
from chainsweep.store.runs import StoredRun
from chainsweep.sweep.migration import gives_stored_lp
from chainsweep.usercode.loading.fingerprint import Fingerprint

MOST_WITNESSES = 8  # runs, for each name


def identify(grid: Grid, results: Results) -> None:
    """Settle what the runs' names call each user's target and sampler. Nothing is written.

    Parameters
    ----------
    grid
        Its setups are replaced by ones with the right names.
    results
        Where the names in use are kept.
    """
    if not (parts := parts_of(grid)):
        return
    cells = defaultdict(list)
    for number, cell in enumerate(grid.cells):
        cells[cell.setup].append(number)
    for part, numbers in parts:
        _identify(part, results, grid, [cell for setup in numbers for cell in cells[setup]])
    grid.setups[:] = map(replace, grid.setups)  # each has cached its name


def parts_of(grid: Grid) -> list[tuple[UserPart, list[int]]]:
    """Each user's target and then each user's sampler, with the numbers of its setups."""
    found: dict[int, tuple[UserPart, list[int]]] = {}
    for role in "target", "sampler":
        for number, setup in enumerate(grid.setups):
            if isinstance(part := getattr(setup, role), UserPart):
                found.setdefault(id(part), (part, []))[1].append(number)
    return list(found.values())


def _identify(part: UserPart, results: Results, grid: Grid, cells: list[int]) -> None:
    user, setup = part.user, grid.setups[grid.cells[cells[0]].setup]
    user.expected = part.fingerprint(part.trial_points())
    name, known = digest([user.digest, user.expected[1:4]]), dict(_known(part, results))
    evidence = {at: [first, *_witnesses(part, results, at)] for at, first in known.items()}
    # Format 1 named a target by its files' bytes. Once kept, that name outlasts a new comment.
    verbatim = user.verbatim_digest if user.path and part is setup.target else None
    if verbatim and verbatim not in known and _has_runs(part, verbatim, results, grid, cells):
        evidence[verbatim] = []
    for candidate in sorted(evidence, key=lambda other: (other != verbatim, other != name)):
        if all(map(part.reproduces, evidence[candidate])):
            name = candidate
            break
    else:
        while name in known:  # the same at the trial points, but not at the witnesses
            name = digest([name, [part.fingerprint(at.points).answers for at in evidence[name]]])
    user.stored_name = name
    further = []
    if part is setup.target and not isinstance(setup.start, str):
        further = [
            setup.target.transform().given_point(setup.start, np.zeros(setup.target.dimension))
        ]
    further += [at.points[0] for at in evidence.get(name, [])[1:2]]
    if further:  # a worker is held to these too, since the trial points may miss the support
        user.expected = part.fingerprint(np.vstack([user.expected.points, *further]))


def _family(part: UserPart) -> str:
    """Stands for all but the data."""
    return digest([part.settings, part.source_code])


def _name_keys(part: UserPart) -> Iterator[str]:
    return map(f"{_family(part)}-data-{{}}".format, itertools.count())


def _witness_keys(part: UserPart, name: str) -> list[str]:
    return [f"{digest([_family(part), name])}-witness-{n}" for n in range(MOST_WITNESSES)]


def _known(part: UserPart, results: Results) -> Iterator[tuple[str, Fingerprint]]:
    for key in itertools.takewhile(partial(is_remembered, results), _name_keys(part)):
        if stored := recalled(results, key):
            yield str(stored.pop("name")), Fingerprint(**stored)


def _witnesses(part: UserPart, results: Results, name: str) -> list[Fingerprint]:
    stored = (recalled(results, key) for key in _witness_keys(part, name))
    return [Fingerprint(**arrays) for arrays in stored if arrays]


def register(part: UserPart, results: Results) -> None:
    """Keep the fingerprint of the name that `identify` gave, unless it is kept already."""
    if (expected := part.user.expected) is not None:
        entry = {"name": part.user.stored_name, **expected._asdict()}
        for key in _name_keys(part):
            if str(remembered(results, key, lambda: entry)["name"]) == entry["name"]:
                return


def carry_name(part: UserPart, results: Results, copy: UserPart, elsewhere: Results) -> None:
    """Let a copy of some code take its name in another results folder, if it reproduces it."""
    name = copy.user.stored_name = part.user.stored_name
    copy.user.expected = part.user.expected
    register(copy, elsewhere)
    witnesses = _witnesses(part, results, name)
    for key, witness in zip(_witness_keys(copy, name), witnesses, strict=False):
        remembered(elsewhere, key, witness._asdict)


def leave_witness(part: UserPart, results: Results, states: Floats) -> None:
    """Keep what the code gives at some states of a run, unless enough runs have done so."""
    for key in _witness_keys(part, part.user.stored_name):
        if not is_remembered(results, key):
            remembered(results, key, lambda: part.fingerprint(states)._asdict())
            return


def _has_runs(target: Any, name: str, results: Results, grid: Grid, cells: list[int]) -> bool:
    """Whether runs are stored under a name that omits the data, and the code gives their `lp`."""
    if not results.runs.is_dir():
        return False
    target.user.stored_name = name
    setups = {
        number: replace(grid.setups[number]) for number in {grid.cells[n].setup for n in cells}
    }
    for cell, seed in itertools.product(cells, grid.axes["seed"]):
        run = grid.run(cell, seed)._replace(setup=setups[grid.cells[cell].setup])
        if results.stamp(run.run_id):
            with (
                suppress(DamagedRunError, NewerFormatError, FileNotFoundError),
                StoredRun(results.run_path(run.run_id)) as stored,
            ):
                return gives_stored_lp(run.setup, stored)
    return False
