"""Named arrays as one vector. It is apart from the tracer, which planning does not import."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np


@dataclass(frozen=True)
class Packing:
    """How named arrays lie end to end in a vector."""

    forms: dict[str, tuple[tuple[int, ...], str]]  # each one's shape, and NumPy's kind of number

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        arrays = {name: np.asarray(value) for name, value in values.items()}
        return cls({name: (array.shape, array.dtype.kind) for name, array in arrays.items()})

    @cached_property
    def places(self) -> dict[str, slice]:
        ends = np.cumsum([0, *(math.prod(shape) for shape, _ in self.forms.values())]).tolist()
        return dict(zip(self.forms, map(slice, ends, ends[1:]), strict=True))

    @property
    def size(self) -> int:
        return max((place.stop for place in self.places.values()), default=0)

    def packed(self, values: Mapping[str, Any]) -> np.ndarray:
        return np.concatenate([[], *(values[name] for name in self.forms)], axis=None)

    def unpacked(self, vector: Any) -> dict[str, Any]:
        """The vector may be the tracer's."""
        return {
            name: vector[place].reshape(shape) if shape else vector[place.start]
            for (name, place), (shape, _) in zip(
                self.places.items(), self.forms.values(), strict=True
            )
        }

    def examples(self) -> dict[str, np.ndarray]:
        kinds = {"b": bool, "f": float}
        return {name: np.zeros(at[0], kinds.get(at[1], int)) for name, at in self.forms.items()}
