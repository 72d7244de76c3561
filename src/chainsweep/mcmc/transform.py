"""The map from the space that a chain works in to the user's coordinates.

    chain's space ──rotation──► target's space ──units or constraints──► user's coordinates

A target states its mode and exact draws in the middle one. Most targets make both maps trivial.
Constrained parameters may have more entries than the chain has coordinates. Each coordinate
is then reported as the entry that it corresponds to (see `models/parameters/declaration.py`).
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.rotation import Rotation, no_rotation, rotated
from chainsweep.compiler.simd.vectors import aligned, zeros
from chainsweep.errors import InputError
from chainsweep.models.parameters.constraints import by_name, rounded_to_an_edge, unconstrain
from chainsweep.models.parameters.declaration import Parameters
from chainsweep.settings import Floats


class Transform:
    """Points are vectors, or the rows of a matrix.

    `units` multiply each coordinate of the target's space to give the user's, and `names` name
    them. A target with named `parameters` has those instead, and `entries`, which is a fast
    function from one point to all their entries. `freeing` is as `unconstrain`, for parameters
    whose constraints are another language's.
    """

    def __init__(
        self,
        dimension: int,
        rotation: Rotation | None = None,
        units: Floats | float = 1.0,
        names: tuple[str, ...] | None = None,
        parameters: Parameters | None = None,
        entries: Callable[[Floats], Floats] = np.asarray,
        freeing: Callable[[Mapping[str, Any], Floats], Floats] | None = None,
    ) -> None:
        self.dimension, self._rotation, self.units, self.names = dimension, rotation, units, names
        self.parameters, self._entries, self._freeing = parameters, entries, freeing

    @property
    def rotation(self) -> Rotation:
        return self._rotation or no_rotation(self.dimension)

    @property
    def origin(self) -> int:
        """What printed indices count from."""
        return self.parameters.origin if self.parameters else 0

    def name(self, index: int) -> str:
        if self.parameters:
            return self.parameters.name(index)
        return self.names[index] if self.names else f"x[{index}]"

    def to_target(self, points: Floats) -> Floats:
        return rotated(self.rotation, points)

    def from_target(self, points: Floats) -> Floats:
        return rotated(self.rotation.inverse(), points)

    def to_user(self, points: Floats) -> Floats:
        """Each coordinate as the user has it, under its `name`."""
        points = self.to_target(points) * self.units
        if not self.parameters:
            return points
        return np.apply_along_axis(self._entries, -1, points)[..., self.parameters.partners]

    def from_user(self, points: Floats) -> Floats:
        """For a target without named parameters."""
        return self.from_target(points / self.units)

    def given_point(self, given: Floats | Mapping[str, Floats], rest: Floats) -> Floats:
        """The point that a user means by a number, a vector, or values by name.

        Parameters that get no value keep their coordinates in `rest`.
        """
        parameters = self.parameters
        if isinstance(given, Mapping):
            if not parameters:
                raise InputError("values by name need a target that declares its `parameters`")
            return (
                self._freeing(given, rest)
                if self._freeing
                else unconstrain(parameters, given, rest)
            )
        size = parameters.size if parameters else self.dimension
        if given.ndim and len(given) != size:
            wanted = f"the parameters have {size} entries" if parameters else f"dimension is {size}"
            raise InputError(f"has {len(given)} values, but {wanted}")
        point = np.broadcast_to(given, size)
        if parameters:
            return self.given_point(by_name(parameters, point), rest)
        return self.from_user(point)

    def as_given(self, point: Floats) -> Floats:
        """The inverse of `given_point`."""
        return self._entries(self.to_target(point)) if self.parameters else self.to_user(point)

    def rounded_entry(self, point: Floats) -> str:
        """Say which entry rounds to the edge of its range at a point, if one is known to."""
        if self._freeing or not self.parameters:
            return ""
        return rounded_to_an_edge(self.parameters, self.to_target(point))

    def selection(self, indices: NDArray[np.int64]) -> "ChosenCoordinates":
        left, right = self.rotation
        units = aligned(self.units, self.dimension)[indices]
        return ChosenCoordinates(
            indices.astype(np.uint64), units, Rotation(aligned(left[:, indices]), right)
        )


@kernel
class ChosenCoordinates(NamedTuple):
    """`Transform.to_user` for a few coordinates, inside the loop."""

    indices: NDArray[np.uint64]
    units: Floats
    rotation: Rotation  # its left factor has the chosen coordinates' columns alone

    def select(self, x: Floats, out: Floats) -> None:
        count = len(self.indices)
        for k in range(count):
            out[k] = x[self.indices[k]] * self.units[k]  # no target has both units and a rotation
        self.rotation.subtract(x, out[:count])


@kernel
class RotatedDensity(NamedTuple):
    """A density seen from another orthonormal basis, with whatever optional methods it has."""

    inner: Any
    to_inner: Rotation
    point: Floats  # these two are scratch
    inner_grad: Floats

    def log_density(self, x: Floats) -> float:
        self.to_inner.turn(x, self.point)
        return self.inner.log_density(self.point)

    def value_and_grad(self, x: Floats, out: Floats) -> float:
        self.to_inner.turn(x, self.point)
        value = self.inner.value_and_grad(self.point, self.inner_grad)
        self.to_inner.inverse().turn(self.inner_grad, out)
        return value

    def gradient(self, x: Floats, out: Floats) -> None:
        self.to_inner.turn(x, self.point)
        self.inner.gradient(self.point, self.inner_grad)
        self.to_inner.inverse().turn(self.inner_grad, out)

    def ray(self, x: Floats) -> Any:
        self.to_inner.turn(x, self.point)
        return self.inner.ray(self.point)

    def potential_on_ray(self, ray: Any, x: Floats, r: float) -> float:
        return self.inner.potential_on_ray(ray, self.point, r)

    def monitor(self, x: Floats, out: Floats) -> None:
        self.to_inner.turn(x, self.point)
        self.inner.monitor(self.point, out)

    def passes(self, x: Floats) -> bool:
        self.to_inner.turn(x, self.point)
        return self.inner.passes(self.point)


def rotated_density(inner: Any, to_inner: Rotation) -> RotatedDensity:
    dimension = to_inner.left.shape[1]
    return RotatedDensity(inner, to_inner, zeros(dimension), zeros(dimension))
