"""Take a `for` loop in the first way that suits it: all at once, as a scan, or turn by turn."""

from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

import numpy as np

from chainsweep.models.stan.translation.recursions import Deferral, ranks_within
from chainsweep.models.stan.translation.target import LogDensity
from chainsweep.models.stan.translation.turns import MOST_ENTRIES, Draft, StanVariable, Turns
from chainsweep.models.stan.translation.values import (
    DEFER,
    Ragged,
    Untranslatable,
    is_known,
    spread,
    taken,
)

FEW_STEPS = 12  # a recursion no longer than this is unrolled
MOST_SPLITS = 6  # times that the turns are parted into groups of equal sizes


class StanLoop:
    """`run` takes the body for some turns, given their indices.

    `written` has the outer variables that the body assigns to, and whether it only adds to each.
    """

    def __init__(
        self,
        outer: Turns,
        density: LogDensity,
        written: dict[StanVariable, bool],
        run: Callable[[Turns, Any], None],
        first: Any,
        last: Any,
    ) -> None:
        self.outer, self.density, self.written, self.run = outer, density, written, run
        self.first, self.counts = first, np.maximum(last - first + 1, 0)
        self.earlier = len(density.summands)

    def take(self) -> None:
        counts: Any = spread(self.counts, self.outer.count)
        if counts.max() > 1 and counts.sum() <= MOST_ENTRIES:
            # A failure may come of entries that were read too soon. If not, it comes again below.
            with suppress(Untranslatable):
                if self._side_by_side(np.repeat(np.arange(len(counts)), counts)):
                    return
            del self.density.summands[self.earlier :]
        for step in range(counts.max()):
            turns = self.outer.where(self.counts > step)
            assert turns is not None
            self.run(turns, taken(self.first, turns.rows_in(self.outer)) + step)

    def _side_by_side(self, rows: Any) -> bool:
        """Whether it could be done. If not, no variable has changed."""
        steps = ranks_within(rows)
        drafts, _ = self._attempt(rows, steps, ())
        found = {x: draft.sources() for x, draft in drafts.items()}
        if carried := {x: right[late] for x, (_, right, late) in found.items() if late.any()}:
            is_data = [is_known(entries) for entries in carried.values()]
            has_counter = any(x.held.kind == "int" and is_known(carried[x]) for x in carried)
            if steps.max() < FEW_STEPS or DEFER.get() or all(is_data) or has_counter:
                return False
            drafts, deferral = self._attempt(rows, steps, carried)
            found = {x: draft.sources() for x, draft in drafts.items()}
            if any(late.any() for x, (_, _, late) in found.items() if x not in carried):
                return False
            deferral.settle(*(np.concatenate([found[x][k] for x in carried]) for k in (0, 1)))
            self.density.rewrite(self.earlier, deferral.kept)
            for draft in drafts.values():
                draft.entries = deferral.kept(draft.entries)
        for draft in drafts.values():
            draft.write_out()
        return True

    def _attempt(
        self, rows: Any, steps: Any, carried: Collection[StanVariable]
    ) -> tuple[dict[StanVariable, Draft], Deferral]:
        """Run the body once for each group of turns whose sizes agree."""
        indices, groups = taken(self.first, rows) + steps, np.zeros(len(rows), int)
        for _ in range(MOST_SPLITS):
            del self.density.summands[self.earlier :]
            loop, deferral = Turns(self.outer, rows), Deferral(rows, steps)
            for x, holds_sums in self.written.items():
                loop.drafts[x] = Draft(
                    loop, x, holds_sums, deferral.promise if x in carried else None
                )
            token = DEFER.set(deferral.defer if carried else DEFER.get())
            try:
                for group in range(groups.max() + 1):
                    turns = loop.where(groups == group)
                    assert turns is not None
                    self.run(turns, indices[groups == group])
                return loop.drafts, deferral
            except Ragged as error:
                if not error.turns.is_within(loop):
                    raise
                sizes, among = np.full(len(rows), -1), error.turns.rows_in(loop)
                sizes[slice(None) if among is None else among] = error.groups
                groups = np.unique(groups * (sizes.max() + 2) + sizes, return_inverse=True)[1]
            finally:
                DEFER.reset(token)
        raise Untranslatable("the sizes in a loop differ too much")
