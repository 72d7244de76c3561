"""Record the middle turns of a long `for` loop as one `scan`.

The first turns run as written. They settle the shapes of the variables, and show what a turn costs
and what it changes. The last runs as written too, and so leaves each variable as Python would. A
loop that changes what a scan cannot carry is left to be unrolled.
"""

import functools
import gc
import itertools
import sys
from collections.abc import Iterable, Iterator, Sequence
from types import CellType, CodeType, FunctionType, GeneratorType
from typing import Any, cast

import numpy as np

from chainsweep.compiler.graph.nodes import CURRENT, Untraceable, refuse
from chainsweep.compiler.graph.tensors import ID_BITS
from chainsweep.compiler.record.arrays import (
    Number,
    Traced,
    as_python,
    is_native,
    is_traced,
)
from chainsweep.compiler.record.branches import MET
from chainsweep.compiler.record.exceptions import EarlyReturn
from chainsweep.compiler.record.loop_advice import Reasons
from chainsweep.compiler.record.loop_code import ROLL, rewritten
from chainsweep.compiler.record.paths import place_of
from chainsweep.compiler.record.scans import record_scan
from chainsweep.compiler.record.snapshots import Snapshot
from chainsweep.compiler.record.windows import Neighbourhood, SlidingWindow
from chainsweep.compiler.scanning import leaves, mapped, rows_of, shapes, stacked

FEWEST_TURNS = 16
LEAST_WORK = 3000  # operations, were it unrolled
NUMERIC = Traced | int | float | complex | np.number | np.bool_
NOT_PLAIN = "it changes more than numbers and separate arrays that were there before it"


class _RecordAgain(Exception):
    """A turn has shown that it needs wider windows, or appends more, than was known."""


class Roller:
    """Gives a sandbox the code of each function, and notes how its loops fared."""

    def __init__(self) -> None:
        self.files: dict[str, dict[CodeType, CodeType]] = {}
        self.has_tried = False
        self.reasons: Reasons = {}

    def __call__(self, code: CodeType, names: dict[str, Any]) -> CodeType:
        if code.co_filename not in self.files:
            self.files[code.co_filename] = rewritten(code.co_filename)
        names[ROLL] = self.roll
        return self.files[code.co_filename].get(code, code)

    def roll(self, iterable: Iterable[Any], step: FunctionType, *plan: Any) -> Iterator[Any]:
        """The rows that the loop must run itself."""
        graph, rows, met = CURRENT.get(), iter(iterable), MET.get()[-1]
        turns, work, branches = 0, 0, 0
        vars(step)["has_returned"] = False
        for turns, row in enumerate(rows, 1):
            work, branches = graph.work, len(met)
            yield row
            work, branches = graph.work - work, len(met) - branches
            if turns > 1 and work and not isinstance(iterable, GeneratorType):
                break
        is_sliced = isinstance(iterable, range | Traced)
        rest: Any = cast(Any, iterable)[turns:] if is_sliced else list(rows)
        if len(rest) >= FEWEST_TURNS and (branches or work * len(rest) >= LEAST_WORK):
            loop = _Loop(step, *plan)
            yield rest[0]
            self.has_tried |= (is_plain := loop.is_plain())
            try:
                reason = loop.scan(rest[1:-1]) if is_plain else NOT_PLAIN
            except EarlyReturn:
                vars(step)["has_returned"] = True
                return
            self.reasons[step.__code__.co_filename, step.__code__.co_firstlineno] = reason
            rest = rest[1:] if reason else rest[-1:]
        yield from rest


def _like(tree: Any, example: Any) -> Any:
    """A tree whose numbers are Python's own, or are integers, where the example's are."""
    found = leaves(tree)

    def like(path: str, leaf: Any) -> Any:
        value = found[path]
        is_whole = isinstance(value, float) and value.is_integer()
        if is_whole and isinstance(leaf, int | np.integer):
            return type(leaf)(value)
        return as_python(value, is_native(leaf))

    return mapped(like, example)


def _is_numeric(tree: Any) -> bool:
    return all(isinstance(leaf, NUMERIC) for leaf in leaves(tree).values())


def _as_inputs(rows: Sequence[Any]) -> Any:
    if isinstance(rows, range):
        return np.arange(rows.start, rows.stop, rows.step)
    if isinstance(rows, Traced):
        return rows
    if (kinds := {*map(type, rows)}) == {tuple} and len({*map(len, rows)}) == 1:
        return tuple(map(_as_inputs, zip(*rows, strict=True)))
    if all(issubclass(kind, int | float | np.number) for kind in kinds):
        return np.array(rows)
    form = shapes(rows[0])
    if not all(_is_numeric(row) and shapes(row) == form for row in rows):
        raise TypeError("it does not run over numbers, or arrays of one shape")
    return stacked(list(rows))


def _reason(failure: BaseException) -> str:
    """To the user, a row or a counter does not depend on the parameters."""
    cause = str(failure).replace("depends on the parameters", "changes from turn to turn")
    place = (place_of(failure) or "").rpartition(", ")[2]
    return f"at {place} {cause}" if place else cause or type(failure).__name__


def _tensors(tree: Any) -> list[np.ndarray]:
    return [x.tensor for x in leaves(tree).values() if type(x) is Traced]


def _overlap(one: Any, other: Any) -> bool:
    pairs = itertools.product(_tensors(one), _tensors(other))
    return any(itertools.starmap(np.may_share_memory, pairs))


def _share_memory(copied: list[Any], others: list[Traced]) -> bool:
    pairs = itertools.combinations(_tensors(copied), 2)
    return any(itertools.starmap(np.may_share_memory, pairs)) or _overlap(copied, others)


class _Loop:
    """A loop between two of its turns. Its variables are the cells of its step.

    Those that are `passing` are assigned before they are read. `lists` says how many items each
    list is read back. Its *state* is what it rebinds, replaces, changes in place or reads back.
    """

    def __init__(
        self,
        step: FunctionType,
        carried: list[str],
        passing: list[str],
        lists: dict[str, int],
        windows: dict[str, int],
    ) -> None:
        self.step, self.carried, self.passing = step, carried, passing
        self.lists, self.windows = lists, windows
        self.longest: dict[str, list[Any]] = {}  # the most that a turn adds to each list
        self.appends_carry = self.overwrites_carry = False  # on any path through a turn
        self.cells = dict(zip(step.__code__.co_freevars, step.__closure__ or (), strict=True))
        self.own = [*carried, *passing, *lists, *self.windows]
        self.now, self.effects, self.start = self._values(), CURRENT.get().effects, self._snapshot()

    def _values(self) -> dict[str, Any]:
        cells = {name: self.cells.get(name, CellType()) for name in self.own}
        return {name: cell.cell_contents for name, cell in cells.items() if gc.get_referents(cell)}

    def _bind(self, values: dict[str, Any]) -> None:
        """Give the loop's own variables these values, and leave the others without any."""
        for name in self.own:
            self.cells[name].cell_contents = values.get(name)
            if name not in values:
                del self.cells[name].cell_contents

    def _snapshot(self) -> Snapshot:
        return Snapshot([self.step], [self.cells.get(name) for name in self.own])

    def is_plain(self) -> bool:
        """Whether a scan can carry all that the last turn changed. This sorts out what that was."""
        before, now, items = self.now, self._values(), self.start.changed_items()
        if items is None or not {*self.own} <= {*now, *self.passing}:
            return False
        kinds = dict.fromkeys(self.lists, list) | dict.fromkeys(self.windows, Traced)
        if any(type(now[name]) is not kind for name, kind in kinds.items()):
            return False
        kept = [x for x in self.carried if type(now[x]) is Traced and now[x] is before.get(x)]
        self.now, self.items, self.rebound = now, items, [x for x in self.carried if x not in kept]
        self.in_place = [*self.start.changed_arrays(), *(now[name] for name in kept)]
        variables, replaced, _, ends = state = self._state(now)
        copied = [now[name] for name in self.windows]
        if CURRENT.get().effects > self.effects:  # a copy would not follow an array that it shares
            copied += [variables, replaced, ends]
        others = [*self.in_place, *(array for array, _ in self.start.arrays)]
        return _is_numeric(state) and not _share_memory(copied, others)

    def _state(self, values: dict[str, Any]) -> tuple[Any, ...]:
        return (
            {name: values[name] for name in self.rebound},
            [holder[key] for holder, key in self.items],
            [array.copy() for array in self.in_place],
            [values[name][-back:] if back else [] for name, back in self.lists.items()],
        )

    def _enter(self, state: tuple[Any, ...], others: dict[str, Any]) -> None:
        variables, replaced, contents, _ = state
        self._bind({x: self.now[x] for x in self.now if x not in self.passing} | variables | others)
        for (holder, key), item in zip(self.items, replaced, strict=True):
            holder[key] = item
        for array, content in zip(self.in_place, contents, strict=True):
            array[...] = content

    def scan(self, rows: Sequence[Any], near: Neighbourhood | None = None) -> str:
        """Do these turns, if the step can be recorded for all of them at once. Else say why not."""
        graph, first, snapshot = CURRENT.get(), self._state(self.now), self._snapshot()
        failure = None
        try:
            near = near or Neighbourhood(_as_inputs(rows))
            near.windows = dict(near.reaches)
            sliding = [
                SlidingWindow(self.now[name], axis, near.windows.get(name), near.counts)
                for name, axis in self.windows.items()
            ]
            turn = functools.partial(self._turn, first, rows[0], sliding, near)
            carry, entering = (first, [x.first for x in sliding]), [x.rows for x in sliding]
            last, outputs = record_scan(turn, carry, (near.inputs, entering), len(rows), False)
            added, counts, left = outputs
            if is_traced(counts):
                raise TypeError("whether it appends to a list depends on more than the data")
        except (Untraceable, Exception) as error:
            graph.failure, failure = None, error
        self._enter(first, self.now)
        if snapshot.changed_arrays() or snapshot.changed_items() != []:
            refuse("a loop changes an object at some turns only")
        if isinstance(failure, _RecordAgain):
            return self.scan(rows, near)
        if failure and failure is graph.failing:  # on this path the loop raises or returns
            self._forget(first)
            raise failure
        if failure:
            return _reason(failure)
        self._enter(_like(last[0], first), {})
        pointers = len(rows) * len(leaves(added))  # nodes that only stand for an entry of an output
        graph.budget.nodes = min(graph.budget.nodes + pointers, 2**ID_BITS)
        for name, items, count in zip(self.lists, added, counts, strict=True):
            turns = zip(rows_of(items, len(rows)), np.asarray(count, int).tolist(), strict=True)
            self.now[name] += [item for padded, n in turns for item in padded[:n]]
        for window, gone, behind in zip(sliding, left, last[1], strict=True):
            window.finish(gone, behind)
        return ""

    def _forget(self, state: tuple[Any, ...]) -> None:
        """How far the loop got is not known, so any use of what it changes must be refused."""
        unknown = Number(CURRENT.get().node("argument", (), 1, (sys.maxsize, 0)))
        self._enter(mapped(lambda _, x: x + unknown, state), {})
        for name in self.lists:
            self.now[name].append(unknown)
        for name in self.windows:
            self.now[name][...] = unknown

    def _turn(
        self,
        first: Any,
        example: Any,
        sliding: list[SlidingWindow],
        near: Neighbourhood,
        carry: Any,
        row: Any,
    ) -> tuple[Any, Any]:
        """The step of the scan."""
        state, arrays = (
            _like(carry[0], first),
            list(map(SlidingWindow.window, sliding, carry[1], row[1])),
        )
        lists = dict(zip(self.lists, map(list, state[-1]), strict=True))
        self._enter(state, lists | dict(zip(self.windows, arrays, strict=True)))
        before = [x.tobytes() for x in _tensors(state)]
        try:
            has_returned = self.step(_like(row[0], example), near)
        finally:
            if near.reaches != near.windows:
                raise _RecordAgain
        if has_returned:
            CURRENT.get().failing = leaving = EarlyReturn()
            raise leaving
        after = self._values()
        if any(after[x] is not self.now[x] for x in self.carried if x not in self.rebound):
            raise TypeError("an array is replaced at some turns, and changed in place at others")
        slid = list(map(SlidingWindow.rows_in, sliding, arrays))
        added = [lists[name][len(end) :] for name, end in zip(lists, state[-1], strict=True)]
        following = self._state(after)
        self.appends_carry |= _overlap(added, following)
        self.overwrites_carry |= before != [x.tobytes() for x in _tensors(state)]
        if _overlap(added, [self.in_place, arrays]) or self.appends_carry & self.overwrites_carry:
            raise TypeError("it appends an array that it goes on to change, and not a copy")
        outputs = [*map(self._padded, lists, added)], [*map(len, added)], [x[0] for x in slid]
        return (following, [x[1:] for x in slid]), outputs

    def _padded(self, name: str, added: list[Any]) -> list[Any]:
        """A turn that appends less than another makes up the difference with blanks."""
        if len(added) > len(self.longest.setdefault(name, added)):
            self.longest[name] = added
            raise _RecordAgain
        rest = self.longest[name][len(added) :]
        return added + mapped(lambda _, x: np.zeros(np.shape(x), bool), rest)
