"""Record the middle turns of a long `for` loop as one `scan`.

The first turns run as written. They settle the shapes of the variables, and show what a turn costs
and what it changes. The last runs as written too, and so leaves each variable as Python would. A
loop that changes anything but its variables, its arrays and the lists that it appends to is left
to be unrolled.
"""

import functools
import gc
import itertools
from collections.abc import Iterable, Iterator, Sequence
from types import CellType, CodeType, FunctionType, GeneratorType
from typing import Any

import numpy as np

from chainsweep.compiler.graph.nodes import CURRENT, Untraceable, refuse
from chainsweep.compiler.record.arrays import Traced, as_python, entries_of, is_native, traced
from chainsweep.compiler.record.loop_code import ROLL, rewritten
from chainsweep.compiler.record.scans import record_scan
from chainsweep.compiler.record.snapshots import Snapshot
from chainsweep.compiler.scanning import leaves, mapped, rows_of, shapes, stacked

FEWEST_TURNS = 16
LEAST_WORK = 3000  # operations, were it unrolled
NUMERIC = Traced | int | float | complex | np.number | np.bool_

Window = tuple[str, int, list[int]]  # as in `loop_syntax.py`


class Roller:
    """Gives a sandbox the code of each function, and notes whether it tried to roll a loop."""

    def __init__(self) -> None:
        self.files: dict[str, dict[CodeType, CodeType]] = {}
        self.has_tried = False

    def __call__(self, code: CodeType, names: dict[str, Any]) -> CodeType:
        if code.co_filename not in self.files:
            self.files[code.co_filename] = rewritten(code.co_filename)
        names[ROLL] = self.roll
        return self.files[code.co_filename].get(code, code)

    def roll(self, iterable: Iterable[Any], step: FunctionType, *plan: Any) -> Iterator[Any]:
        """The rows that the loop must run itself."""
        graph, rows = CURRENT.get(), iter(iterable)
        yield from itertools.islice(rows, 1)
        before = graph.work
        yield from itertools.islice(rows, 1)
        if not (work := graph.work - before) or isinstance(iterable, GeneratorType):
            yield from rows
            return
        rest = iterable[2:] if type(iterable) in (range, Traced) else list(rows)  # type: ignore[index]
        if len(rest) >= FEWEST_TURNS and work * len(rest) >= LEAST_WORK:
            loop = _Loop(step, *plan)
            yield rest[0]
            self.has_tried |= (is_plain := loop.is_plain())
            rest = rest[-1:] if is_plain and loop.scan(rest[1:-1]) else rest[1:]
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


def _is_bound(cell: CellType) -> bool:
    return bool(gc.get_referents(cell))


def _is_numeric(tree: Any) -> bool:
    return all(isinstance(leaf, NUMERIC) for leaf in leaves(tree).values())


def _as_inputs(rows: Sequence[Any]) -> Any:
    if isinstance(rows, range):
        return np.arange(rows.start, rows.stop, rows.step)
    if isinstance(rows, Traced):
        return rows
    form = shapes(rows[0])
    if not all(_is_numeric(row) and shapes(row) == form for row in rows):
        raise TypeError("the rows are not numbers or arrays of one shape")
    return stacked(list(rows))


class _Loop:
    """A loop between two of its turns. Its variables are the cells of its step."""

    def __init__(
        self,
        step: FunctionType,
        carried: list[str],
        passing: list[str],
        lists: list[str],
        windows: list[Window],
    ) -> None:
        self.step, self.carried, self.passing = step, carried, passing
        self.lists, self.windows = lists, windows
        self.cells = dict(zip(step.__code__.co_freevars, step.__closure__ or (), strict=True))
        self.own = [*carried, *passing, *lists, *(name for name, *_ in windows)]
        self.before, self.effects = self.values(), CURRENT.get().effects
        self.start = self.snapshot()

    def values(self) -> dict[str, Any]:
        cells = {name: self.cells.get(name, CellType()) for name in self.own}
        return {name: cell.cell_contents for name, cell in cells.items() if _is_bound(cell)}

    def set(self, values: dict[str, Any]) -> None:
        """Give the loop's own variables these values, and leave the others without any."""
        for name in self.own:
            self.cells[name].cell_contents = values.get(name)
            if name not in values:
                del self.cells[name].cell_contents

    def snapshot(self) -> Snapshot:
        return Snapshot([self.step], [self.cells.get(name) for name in self.own])

    def is_plain(self) -> bool:
        """Whether a scan can carry all that the last turn changed. This sorts out what that was."""
        now = self.values()
        if self.start.is_otherwise_changed() or not {*self.own} <= {*now, *self.passing}:
            return False
        kept = [x for x in self.carried if type(now[x]) is Traced and now[x] is self.before.get(x)]
        self.rebound = [name for name in self.carried if name not in kept]
        self.in_place = [*self.start.changed_arrays(), *(now[name] for name in kept)]
        arrays = [now[name] for name, *_ in self.windows]
        if any(type(x) is not Traced for x in arrays) or not _is_numeric(
            [now[x] for x in self.carried]
        ):
            return False
        if CURRENT.get().effects > self.effects:  # a copy would not follow an array that it shares
            arrays += [x for name in self.rebound for x in leaves(now[name]).values()]
        arrays = [x.tensor for x in arrays if type(x) is Traced]
        others = [x.tensor for x in (*self.in_place, *(x for x, _ in self.start.arrays))]
        pairs = itertools.chain(
            itertools.combinations(arrays, 2), itertools.product(arrays, others)
        )
        is_shared = any(np.may_share_memory(*pair) for pair in pairs)
        return not is_shared and all(type(now[name]) is list for name in self.lists)

    def scan(self, rows: Sequence[Any]) -> bool:
        """Do these turns, if the step can be recorded for all of them at once."""
        graph, now, contents = CURRENT.get(), self.values(), [x.copy() for x in self.in_place]
        snapshot, results, failure = self.snapshot(), None, None
        try:
            inputs = _as_inputs(rows)
            sliding = [_Sliding(now[name], axis, ks, inputs) for name, axis, ks in self.windows]
            carry = {name: now[name] for name in self.rebound}, contents, [x.first for x in sliding]
            turn = functools.partial(self._turn, now, rows[0], sliding)
            results = record_scan(
                turn, carry, (inputs, [x.rows for x in sliding]), len(rows), False
            )
        except (Untraceable, Exception) as error:
            graph.failure, failure = None, error
        self.set(now)
        self._fill(contents)
        if snapshot.changed_arrays() or snapshot.is_otherwise_changed():
            refuse("a loop changes an object at some turns only")
        if failure is not None and failure is graph.failing:  # for an `except` around the loop
            if self.lists or self.windows or self.in_place:
                refuse("an `except` may see what a long loop has only partly filled")
            self.set({})
            raise failure
        if results:
            (variables, contents, lasts), (items, filled) = results
            kept = {name: now[name] for name in now if name not in self.passing}
            self.set(kept | {name: _like(x, now[name]) for name, x in variables.items()})
            self._fill(contents)
            for name, added in zip(self.lists, items, strict=True):
                now[name] += itertools.chain.from_iterable(rows_of(added, len(rows)))
            for window, *parts in zip(sliding, filled, lasts, strict=True):
                window.finish(*parts)
        return results is not None

    def _fill(self, contents: list[Traced]) -> None:
        for array, content in zip(self.in_place, contents, strict=True):
            array[...] = content

    def _turn(
        self, now: dict[str, Any], example: Any, sliding: list["_Sliding"], carry: Any, row: Any
    ) -> tuple[Any, Any]:
        """The step of the scan."""
        (variables, contents, behind), (own, entering) = carry, row
        arrays = list(map(_Sliding.window, sliding, behind, entering))
        values = {name: _like(variables.get(name), now[name]) for name in self.rebound}
        values |= {name: now[name] for name in self.carried if name not in values}
        values |= {name: [] for name in self.lists}
        self.set(values | {name: x for (name, *_), x in zip(self.windows, arrays, strict=True)})
        self._fill(contents)
        self.step(_like(own, example))
        after = self.values()
        if any(after[x] is not now[x] for x in self.carried if x not in self.rebound):
            raise TypeError("an array is replaced at some turns, and changed in place at others")
        slid = list(map(_Sliding.rows_in, sliding, arrays))
        carry = {name: after[name] for name in self.rebound}, self.in_place, [x[1:] for x in slid]
        return carry, ([after[name] for name in self.lists], [x[0] for x in slid])


class _Sliding:
    """An array that a loop meets only near its counter. The rows just behind are carried."""

    def __init__(self, array: Traced, axis: int, offsets: list[int], inputs: Any) -> None:
        counts = np.asarray(inputs[0] if isinstance(inputs, tuple) else inputs)
        self.axis, self.way = axis, int(counts[1] - counts[0])
        self.entries = np.moveaxis(array.tensor, axis, 0)
        self.places = np.add.outer(counts, offsets[:: self.way])  # a row for each turn
        is_inside = 0 <= self.places.min() <= self.places.max() < len(self.entries)
        if abs(self.way) != 1 or (np.diff(counts) != self.way).any() or not is_inside:
            raise IndexError("the loop does not go through the array row by row")
        if array.dtype not in (float, complex):
            raise TypeError("the array would round what is stored in it")
        self.first = [traced(x.copy()) for x in self.entries[self.places[0, :-1]]]
        self.rows = traced(self.entries[self.places[:, -1]])

    def window(self, behind: list[Any], entering: Any) -> Traced:
        return Traced(np.stack([*map(entries_of, [*behind, entering])][:: self.way], self.axis))

    def rows_in(self, window: Traced) -> list[Any]:
        return list(map(traced, np.moveaxis(window.tensor, self.axis, 0)[:: self.way]))

    def finish(self, left: Traced, last: list[Any]) -> None:
        self.entries[self.places[:, 0]] = entries_of(left)
        for place, row in zip(self.places[-1, 1:], last, strict=True):
            self.entries[place] = entries_of(row)
