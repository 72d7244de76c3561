"""Make a scan of a loop whose turns depend on each other.

Its body is run once, with all turns side by side, as for any loop. An entry that an earlier turn
may have written is read as a *promise*, and a formula that needs one is put off and gives promises
in its turn. All else, such as each observation's likelihood, is thus done at once and outside the
scan. Afterwards each promise is traced to its source, and those that pass from one step to a later
one make up the carry.

A *track* is one run of the loop. There are several within a loop whose turns are independent.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from chainsweep.compiler.graph import tensors as t
from chainsweep.compiler.graph.nodes import CURRENT
from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.record.arrays import as_tensor, traced
from chainsweep.compiler.record.scans import record_scan
from chainsweep.models.stan.translation.values import (
    AWAITED,
    Formula,
    Untranslatable,
    awaited,
    computed,
    spread,
    taken,
)

FIRST = AWAITED << 48
MOST_CHOICES = 16  # places that one operand's entry may come from, over all the steps
MOST_IDLE = 8  # times as much work as the turns need, since each step does all that any does
MOST_CARRIED = 2**23  # entries of the carry, over all the steps
GIVEN, UNUSED = -1, -2  # in place of a position in a step's pool


class _Postponed(NamedTuple):
    formula: Formula
    operands: list[Tensor]
    turns: Any  # that of each row
    results: Any  # the numbers of its promises


def _numbers(promises: Tensor) -> Any:
    return promises.view(np.int64) - FIRST


def ranks_within(groups: Any) -> Any:
    """How many earlier entries are in the same group."""
    order, ranks = np.argsort(groups, kind="stable"), np.empty(len(groups), int)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks


def _slots(tracks: Any, ranks: Any) -> tuple[Any, int]:
    """A place within a step for each pair, and how many there are."""
    distinct, slots = np.unique(ranks * (tracks.max(initial=0) + 1) + tracks, return_inverse=True)
    return slots, len(distinct)


def _picker(positions: Any, given: Tensor, rows: list[Tensor]) -> Callable[..., Tensor]:
    """How a step gets a vector, from its pool of entries and from the `rows`, which this adds to.

    Each row of `positions` says where a step finds the entries, or that they are `given`.
    """

    def row(matrix: Tensor) -> Callable[[Any], Tensor]:
        words = matrix.view(np.int64)
        changes, at = (words != words[0]).any(0), len(rows)
        rows.append(matrix[:, changes])

        def of_step(current: Any) -> Tensor:
            entries = matrix[0].copy()
            entries[changes] = current[at]
            return entries

        return of_step

    outside, is_set = row(given), (positions == GIVEN).any(0)
    choices: list[tuple[Any, ...]] = []
    left = positions.copy()
    while len(columns := np.flatnonzero(left.max(0) >= 0)):
        if len(choices) == MOST_CHOICES:
            raise Untranslatable("the turns of a loop differ too much")
        source = left.max(0)[columns]
        holds, competes = left[:, columns] == source, is_set[columns]
        choices.append((columns, source, competes, row(holds[:, competes].astype(float))))
        left[:, columns] = np.where(holds, UNUSED, left[:, columns])
        is_set[columns] = True

    def pick(pool: Tensor, current: Any) -> Tensor:
        entries = outside(current)
        for columns, source, competes, holds in choices:
            found = pool[source]
            if competes.any():
                others = entries[columns[competes]]
                found[competes] = computed(np.where, holds(current), found[competes], others)
            entries[columns] = found
        return entries

    return pick


class Deferral:
    """What one loop has put off. `tracks` and `steps` are those of each of its turns."""

    def __init__(self, tracks: Any, steps: Any) -> None:
        self.tracks, self.steps, self.length = tracks, steps, int(steps.max()) + 1
        self.turns = np.empty(0, int)  # that of each promise
        self.postponed: list[_Postponed] = []

    def promise(self, turns: Any) -> Tensor:
        first, self.turns = len(self.turns), np.append(self.turns, turns)
        return (FIRST + np.arange(first, len(self.turns))).view(np.float64).reshape(turns.shape)

    def defer(self, formula: Formula, operands: Sequence[Tensor]) -> Tensor:
        count = max(map(len, operands))
        turns = np.full(count, -1)
        for x in operands:
            each = np.append(self.turns, -1)[np.where(awaited(x), _numbers(x), -1)]
            turns = np.maximum(turns, each.reshape(len(x), -1).max(1, initial=-1))
        waits, unknown = turns >= 0, t.tensor_of(CURRENT.get().input)[0]
        examples = [np.where(awaited(x[:1]), unknown, x[:1]) for x in operands]
        shape = computed(formula, *examples).shape[1:]
        results = np.empty((count, *shape))
        if not waits.all():
            others = [taken(x, ~waits) for x in operands]
            results[~waits] = computed(formula, *others)
        turns = turns[waits]
        promises = self.promise(np.repeat(turns, math.prod(shape)).reshape(len(turns), *shape))
        waiting = [
            spread(x, count)[waits] if len(x) > 1 or awaited(x).any() else x for x in operands
        ]
        self.postponed.append(_Postponed(formula, waiting, turns, _numbers(promises)))
        results[waits] = promises
        return results

    def settle(self, promises: Tensor, sources: Tensor) -> None:
        """Work out all that was put off, given the source of each promise that a read gave."""
        self.meanings = (FIRST + np.arange(len(self.turns))).view(np.float64)
        self.meanings[_numbers(promises)] = sources
        while (further := self.kept(self.meanings)).tobytes() != self.meanings.tobytes():
            self.meanings = further
        jobs = [x._replace(operands=list(map(self.kept, x.operands))) for x in self.postponed]
        self.makers = np.full(len(self.turns), -1)
        for at, job in enumerate(jobs):
            self.makers[job.results] = at
        inside = self._recurring(jobs)
        if inside:
            self._scan([jobs[at] for at in sorted(inside)])
        for at, job in enumerate(jobs):
            if at not in inside:
                self.meanings[job.results] = computed(job.formula, *map(self.kept, job.operands))
        self.meanings = self.kept(self.meanings)

    def kept(self, tensor: Tensor) -> Tensor:
        """With each promise replaced by what it is known to mean."""
        if not (waits := awaited(tensor)).any():
            return tensor
        tensor = np.array(tensor)
        tensor[waits] = self.meanings[_numbers(tensor[waits])]
        return tensor

    def _recurring(self, jobs: list[_Postponed]) -> set[int]:
        """The jobs that one before them needs, and all that those need."""
        needs = [
            {int(k) for x in job.operands for k in np.unique(self.makers[_numbers(x[awaited(x)])])}
            for job in jobs
        ]
        inside, waiting = set(), [k for at, each in enumerate(needs) for k in each if k >= at]
        while waiting:
            if (at := waiting.pop()) not in inside:
                inside.add(at)
                waiting += needs[at]
        return inside

    def _carried(self, jobs: list[_Postponed]) -> tuple[Any, Any, Any, int]:
        """Each promise with a step that receives it in the carry, its place there, and the size."""
        born = self.steps[self.turns]
        last = born.copy()
        for job in jobs:
            for x in job.operands:
                waits = awaited(x)
                np.maximum.at(last, _numbers(x[waits]), self.steps[job.turns][np.nonzero(waits)[0]])
        if (lives := last - born).sum() > MOST_CARRIED:
            raise Untranslatable("the turns of a loop look too far back")
        numbers = np.repeat(np.arange(len(born)), lives)
        ages = ranks_within(numbers) + 1
        # The youngest come first, so that in a regular loop each place has always the same source.
        order = np.lexsort([numbers, ages])
        numbers, steps = numbers[order], (born[numbers] + ages)[order]
        tracks = self.tracks[self.turns[numbers]]
        return numbers, steps, *_slots(tracks, ranks_within(tracks * self.length + steps))

    def _scan(self, jobs: list[_Postponed]) -> None:
        """A step's *pool* is its carry, and then the results of its jobs."""
        length, born = self.length, self.steps[self.turns]
        numbers, steps, places, width = self._carried(jobs)
        order = np.argsort(keys := numbers * length + steps)
        keys, held = keys[order], np.append(places[order], 0)
        positions, size, layouts = np.zeros(len(born), int), width, []
        for job in jobs:
            slots, count = _slots(self.tracks[job.turns], ranks_within(job.turns))
            each = job.results[0].size
            positions[job.results.reshape(len(slots), -1)] = (
                size + slots[:, None] * each + np.arange(each)
            )
            layouts.append((slots, count))
            size += count * each
        if (size - width) * length > MOST_IDLE * sum(job.results.size for job in jobs):
            raise Untranslatable("the turns of a loop differ too much")

        def position(numbers: Any, steps: Any) -> Any:
            in_carry = held[np.searchsorted(keys, numbers * length + steps)]
            return np.where(born[numbers] == steps, positions[numbers], in_carry)

        first, is_free = np.ones(width), np.ones(width, bool)
        rows: list[Tensor] = []

        def picker(x: Tensor, at: Any, slots: Any, count: int) -> Callable[..., Tensor]:
            if len(x) < len(at) or (not awaited(x).any() and len(x) == 1):
                return lambda *_: x
            # An idle slot gets constants, so that nothing from it reaches the gradient.
            given = np.ones((length, count, *x.shape[1:]))
            found, waits = np.full(given.shape, GIVEN), awaited(x)
            sources = np.full(x.shape, GIVEN)
            sources[waits] = position(_numbers(x[waits]), at[np.nonzero(waits)[0]])
            found[at, slots], given[at, slots] = sources, np.where(waits, 1.0, x)
            found, flat = found.reshape(length, -1), given.reshape(length, -1)
            # What the first step is given in place of a carry becomes the first carry.
            for column in np.flatnonzero(
                (found[0] == GIVEN) & (found[1] >= 0) & (found[1] < width)
            ):
                place, entry = found[1, column], flat[0, column : column + 1]
                if is_free[place] or first[place : place + 1].tobytes() == entry.tobytes():
                    first[place : place + 1], is_free[place] = entry, False
                    found[0, column], flat[0, column] = place, 1.0
            pick = _picker(found, flat, rows)
            return lambda *state: pick(*state).reshape(given.shape[1:])

        pickers = [
            [picker(x, self.steps[job.turns], *layout) for x in job.operands]
            for job, layout in zip(jobs, layouts, strict=True)
        ]
        handed = np.full((length, width), UNUSED)
        handed[steps - 1, places] = position(numbers, steps - 1)
        following = _picker(handed, np.ones(handed.shape), rows)

        def step(carry: Any, current: Any) -> tuple[Any, Any]:
            CURRENT.get().in_handler = True
            pool, current, results = as_tensor(carry), list(map(as_tensor, current)), []
            for job, picks, (_, count) in zip(jobs, pickers, layouts, strict=True):
                result = computed(job.formula, *(pick(pool, current) for pick in picks))
                results.append(spread(result, count).ravel())
                pool = np.append(pool, results[-1])
            return traced(following(pool, current)), tuple(map(traced, results))

        _, outputs = record_scan(step, traced(first), tuple(map(traced, rows)), length, False)
        made = np.concatenate(list(map(as_tensor, outputs)), axis=1)
        for job in jobs:
            self.meanings[job.results] = made[born[job.results], positions[job.results] - width]
