"""Find the entry of the data that harms a model, by repairing it and calling the model again.

A blank or a word in a column is no fault in itself: the model may mask it, or take it for a
category. So each is only a `Doubt`, until a trial call shows that the model fails because of it.
"""

import bisect
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from chainsweep.errors import InputError
from chainsweep.settings import Floats

MOST_VALUES = 8  # that are tried in the place of a blank
# Names by which code shows that it expects blanks, in any column and in one of floats.
FOR_ANY_BLANK = re.compile(r"(is|not|fill|drop)(na|null)|isinstance|get")
FOR_NAN = re.compile(r"isnan|nan\w+|isfinite|masked_invalid|fmax|fmin")

# What the model gives with some keys replaced; None if it raises, or gives NaN.
Answer = Callable[[dict[str, Any]], Floats | None]


class Entries(NamedTuple):
    """Where an array of data came from."""

    fault: Callable[[int], str]  # names the row, column and content of the entry at a flat index
    numbers: Callable[[], Floats]  # those among its text, with NaN for the rest


@runtime_checkable
class Reader(Protocol):
    def entries_of(self, value: object) -> Entries | None: ...


class Doubt(NamedTuple):
    key: str
    kind: str  # one of those in `CAUSES`
    values: np.ndarray
    repaired: np.ndarray  # the values with blanks filled in, and as the numbers they seem to be
    entries: Sequence[int] = ()  # the flat indices of those in doubt
    fault: Callable[[int], str] = str  # as in `Entries`


HOLDS = {
    "whole": "holds floats such as 1.0, which .astype(int) turns into integers",
    "flag": "holds True and False, which .astype(int) turns into 1 and 0",
}
CAUSES = {
    "blank": "{fault}, and {model} fails on it. Fill it in, or leave it out in the model, as with"
    " ~pd.isna({key})",
    "word": "{fault}, so `{key}` is text, but {model} uses it as numbers or as booleans",
    "whole": "{model} needs integers, but `{key}` " + HOLDS["whole"],
    "flag": "{model} needs the numbers 0 and 1, but `{key}` " + HOLDS["flag"],
}


def doubts_about(keys: Mapping[str, Any], reader: Reader) -> list[Doubt]:
    found = ((key, values, reader.entries_of(values)) for key, values in keys.items())
    return [
        each for key, values, source in found if source for each in _doubts(key, values, source)
    ]


def _doubts(key: str, values: np.ndarray, source: Entries) -> Iterator[Doubt]:
    kind = values.dtype.kind
    if (is_blank := ~np.isfinite(values) if kind in "fc" else values != values).any():
        repaired = _filled(values, is_blank)
        yield Doubt(key, "blank", values, repaired, np.flatnonzero(is_blank).tolist(), source.fault)
    elif kind == "b" or (kind == "f" and _is_whole(values)):
        yield Doubt(key, "flag" if kind == "b" else "whole", values, values.astype(int))
    if kind in "OU":
        is_word = np.isnan(numbers := source.numbers()) & ~is_blank
        if np.isnan(numbers).all():  # such as `yes` and `no`, which are both true
            numbers = (values != values.flat[0]).astype(float)
        if is_word.any():
            repaired = _filled(numbers, np.isnan(numbers))
            yield Doubt(
                key, "word", values, repaired, np.flatnonzero(is_word).tolist(), source.fault
            )


def _is_whole(values: Floats) -> bool:
    return bool(((values == np.rint(values)) & (abs(values) <= 2**53)).all())


def _filled(values: np.ndarray, is_blank: np.ndarray) -> np.ndarray:
    """Fill the blanks with each column's first value, and give the type that it then has."""
    first = np.take_along_axis(values, is_blank.argmin(axis=0, keepdims=True), axis=0)
    filled = np.where(is_blank, first, values)
    filled = np.array(filled.tolist()) if filled.dtype.hasobject else filled
    if filled.dtype.kind not in "fc":
        return filled
    filled = np.nan_to_num(filled, nan=1.0, posinf=1.0, neginf=1.0)
    return filled.astype(int) if filled.dtype.kind == "f" and _is_whole(filled) else filled


def remarks(doubts: Sequence[Doubt]) -> str:
    """What to add to a fault that no trial could trace to the data."""
    notes = [
        doubt.fault(doubt.entries[0]) if doubt.entries else f"`{doubt.key}` {HOLDS[doubt.kind]}"
        for doubt in doubts
        if doubt.kind != "word" or 2 * len(doubt.entries) <= doubt.values.size
    ]
    return f"; of the data, note: {'; '.join(notes[:3])}" * bool(notes)


def harm(doubts: Sequence[Doubt], answer: Answer, model: str) -> str:
    """The model fails as it is. Name the doubt whose repair makes it work, if there is one."""
    for others in {}, {doubt.key: doubt.repaired for doubt in doubts}:
        for doubt in doubts:
            works = answer(others | {doubt.key: doubt.repaired}) is not None
            if works and answer(others | {doubt.key: doubt.values}) is None:
                return _cause(doubt, _first_harmful(doubt, others, answer), model)
    return ""


def expects_blanks(names: Collection[str]) -> bool:
    return any(FOR_ANY_BLANK.fullmatch(name) or FOR_NAN.fullmatch(name) for name in names)


def _first_harmful(doubt: Doubt, others: dict[str, Any], answer: Answer) -> int:
    """Bisect for the first of the doubt's entries that fails. The model may mask the others."""

    def fails(last: int) -> bool:
        values, later = doubt.values.copy(), doubt.entries[last + 1 :]
        values.flat[later] = doubt.repaired.flat[later]
        return answer(others | {doubt.key: values}) is None

    return bisect.bisect_left(range(len(doubt.entries) - 1), True, key=fails)


def _cause(doubt: Doubt, position: int, model: str) -> str:
    fault = doubt.fault(doubt.entries[position]) if doubt.entries else ""
    return CAUSES[doubt.kind].format(fault=fault, model=model, key=doubt.key)


def refuse_misread(doubt: Doubt, answer: Answer, model: str, names: Collection[str]) -> None:
    """Refuse data that a model misreads without failing. `names` are those in its code.

    `np.where(censored, a, b)` takes a blank for True, `age > 65` takes it for a low age, and
    `arm == 1` is False all through a column of text.
    """
    if not doubt.entries or (actual := answer({})) is None:
        return

    def changes(values: np.ndarray) -> bool | None:
        other = answer({doubt.key: values})
        return None if other is None else not np.allclose(other, actual, rtol=1e-13, atol=0)

    def ignores(blank: Any) -> bool:
        values = doubt.values.copy()
        values.flat[doubt.entries] = blank
        return changes(values) is False

    others = np.delete(doubt.values, doubt.entries)
    if doubt.kind == "word":
        constant = np.full_like(doubt.values, doubt.values.flat[doubt.entries[0]])  # all one word
        if changes(constant) is False and changes(doubt.repaired):
            raise InputError(_cause(doubt, 0, model))
    elif others.size and not any(map(FOR_ANY_BLANK.fullmatch, names)):
        if others.dtype.hasobject:  # code that looks for NaN would tell it from any other object
            tried = [*dict.fromkeys(others)][:MOST_VALUES] if ignores(object()) else []
        else:
            is_expected = expects_blanks(names) or np.isinf(doubt.values).any()
            tried = [] if is_expected else [others.min(), others.max()]
            if tried and _is_whole(others):  # np.unique would make a group of the blanks
                tried.append(others.max() + 1)
        if 0 < len(alike := list(filter(ignores, tried))) < len(tried):
            raise InputError(
                f"{doubt.fault(doubt.entries[0])}, and {model} treats it as it would {alike[0]}."
                f" Fill it in, or say in the model what a blank means, as with pd.isna({doubt.key})"
            )
