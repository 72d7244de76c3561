"""The shape of a user's density around a cell's draws.

A *plateau* is a region where the code returns a large constant penalty, such as -1e10. A *wall* is
a sudden drop of the density, as where an overflow makes it -inf.

Chains mix well on a plateau and behind a wall, so only the density itself can show either. It is
examined near the few whole states that each run keeps, which costs the chains nothing.
"""

from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from chainsweep.diagnostics.moments import Moments
from chainsweep.errors import ChainError
from chainsweep.mcmc.chain.moments import WITNESSES
from chainsweep.mcmc.chain.nans import named_place
from chainsweep.mcmc.pointwise import log_densities
from chainsweep.mcmc.targets.user import UserTarget
from chainsweep.settings import Floats
from chainsweep.sweep.dask.heartbeat import beat

# These three are in units of log density.
CLIFF = 900.0  # the least drop that counts as a wall, or as a penalty
NEGLIGIBLE = 4.0  # a wall at which the density has fallen by more hides next to no mass
STAIR = 0.1  # the least step that shows a number running out of digits
FLAT = 0.02  # a plateau's slopes, as from a prior, beside its depth
NUDGES, GUESSES, MOVES, HALVINGS = 5, 300, 256, 30
MOST_WALLS, MOST_WATCHED = 128, 48  # that are bisected, and that are then run in Python
MOST_ENTRIES = 2**22  # in a batch of points
REACH = 4.0  # standard deviations along each axis


class Wall(NamedTuple):
    move: int  # which one met it
    edge: Floats  # the last point before it
    fall: float  # in log density, from the move's start to there
    beyond: float  # the log density past it


@np.errstate(all="ignore")
def survey(target: UserTarget, found: Moments, states: Floats) -> dict[str, Any]:
    """`states` are the few that each run keeps, one run after another."""
    rng, lp = np.random.default_rng(0), _values(target, states)
    seeds = _on_plateau(target, states, lp, rng).reshape(-1, WITNESSES).any(axis=1)
    lowest = lp.reshape(-1, WITNESSES).argmin(axis=1) + np.arange(0, len(lp), WITNESSES)
    python = target.model.python
    penalties = python.explain_penalties(states[lowest], lp[lowest]) if python else [""]
    if (seeds := seeds | np.array(penalties, bool)).any():
        return {
            "plateau_seeds": seeds.sum(),
            "plateau_lp": lp[lowest[seeds]].min(),
            "plateau_place": max(penalties),
        }
    count = int(np.clip(MOST_ENTRIES // target.dimension, 2, MOVES))
    origins, ends = _moves(found, states, count, rng)
    starts, levels = states[origins], lp[origins]
    falling = np.flatnonzero(~(_values(target, ends) > levels - CLIFF))
    followed = rng.permutation(falling)[:MOST_WALLS]
    walls = _walls(target, followed, starts, ends, levels)
    outside = sum(wall.move < count for wall in walls) * len(falling) / max(len(followed), 1)
    # A bare NaN is judged by the chains' own count of them.
    steep = (wall for wall in walls if wall.fall < NEGLIGIBLE and not np.isnan(wall.beyond))
    places = (
        _accident(target, wall.edge, starts[wall.move]) for wall in islice(steep, MOST_WATCHED)
    )
    return {"edge_share": outside / count, "wall_place": next(filter(None, places), "")}


def _values(target: UserTarget, points: Floats) -> Floats:
    """NaN where the user's code raises, as it may where no chain went."""
    beat()
    with suppress(ChainError):
        return log_densities(target, points)
    if len(points) == 1:
        return np.full(1, np.nan)
    return np.concatenate([_values(target, half) for half in np.array_split(points, 2)])


def _on_plateau(target: UserTarget, states: Floats, lp: Floats, rng: Any) -> np.ndarray:
    """Which states lie far below the density elsewhere, where long moves hardly change it."""
    if ((states == states.round()) & (abs(states) < 1e9)).all(axis=0).any():
        return np.zeros(len(lp), bool)  # they are discrete, so other points say nothing of them
    guesses = islice(target.guesses(), min(GUESSES, MOST_ENTRIES // target.dimension + 1))
    depths = np.nanmax([*lp, *_values(target, np.array(list(guesses)))]) - lp
    # Even a sound draw lies below the mode, by more in high dimension.
    is_stranded = depths > CLIFF / 2 + 10 * target.dimension
    for at in np.flatnonzero(is_stranded):
        lengths = np.maximum(abs(states[at]), 1) / 2
        nudged = states[at] + lengths * rng.standard_normal((NUDGES, target.dimension))
        changes = abs(_values(target, nudged) - lp[at])
        slope = np.median(changes[changes < np.inf]) if (changes < np.inf).any() else 0
        is_stranded[at] = slope < FLAT * depths[at]
    return is_stranded


def _moves(found: Moments, states: Floats, count: int, rng: Any) -> tuple[np.ndarray, Floats]:
    """The state that each starts from, and its end.

    The first `count` end at draws of a normal law like the chains'. The rest go along one axis,
    from the state that is furthest that way, and suit a target that is far from normal.
    """
    mean, sd = found.mean.value, np.sqrt(found.variance.value)
    spread = np.nan_to_num((states - mean) / np.linalg.norm(states - mean, axis=0))
    joint = mean + sd * (rng.standard_normal((count, len(states))) @ spread)
    axes = np.tile(rng.permutation(len(mean))[:count], 2)
    sides = np.repeat([-1, 1], len(axes) // 2)
    furthest = (sides * states[:, axes]).argmax(axis=0)
    along = states[furthest]
    along[np.arange(len(axes)), axes] = mean[axes] + REACH * sides * sd[axes]
    return np.append(np.arange(count) % len(states), furthest), np.vstack([joint, along])


def _walls(
    target: UserTarget, moves: np.ndarray, starts: Floats, ends: Floats, levels: Floats
) -> list[Wall]:
    """Bisect those moves, and drop each as soon as its fall proves to be gradual."""
    points = np.stack([starts[moves], ends[moves]])  # inside and outside
    lp = np.stack([levels[moves], _values(target, points[1])])
    for _ in range(HALVINGS):
        if not len(moves):
            break
        values = _values(target, middles := points.mean(axis=0))
        at = 1 - (values > levels[moves] - CLIFF), np.arange(len(moves))
        points[at], lp[at] = middles, values
        sheer = ~(lp[0] - lp[1] < CLIFF / 2)
        moves, points, lp = moves[sheer], points[:, sheer], lp[:, sheer]
    return list(map(Wall, moves, points[0], levels[moves] - lp[0], lp[1]))


def _accident(target: UserTarget, edge: Floats, start: Floats) -> str:
    """The fault of arithmetic that makes a wall, and where. Empty if the wall is meant."""
    step, has_stairs = 1e-4 * (edge - start), partial(_has_stairs, target, edge, start)
    python = target.model.python
    fault = python.explain_wall(edge - step, edge + step, has_stairs) if python else ""
    return fault and named_place(target.transform(), edge + step, fault)


def _has_stairs(target: UserTarget, edge: Floats, start: Floats) -> bool:
    """Whether the density goes in steps, as log(1 - p) does just before p rounds to 1."""
    lp = _values(target, edge + np.linspace(0, 2, MOVES)[1:, None] * (start - edge))
    return bool((abs(np.diff(lp[lp > lp[0] - CLIFF], 3)) > STAIR).any())
