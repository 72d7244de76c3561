"""`Model`: all that the rest of the program knows of a user's target."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self, TypedDict

from numpy.typing import NDArray

from chainsweep.compiler.errors import TraceError
from chainsweep.compiler.function import CompiledFunction
from chainsweep.models.density import UserDensity
from chainsweep.models.parameters.declaration import Parameters
from chainsweep.models.simulator import Simulator, Values
from chainsweep.models.support import Draws
from chainsweep.settings import Floats
from chainsweep.usercode.compiling.fallback import Fallback
from chainsweep.usercode.loading.code import CodeOnDisk, UserCode

if TYPE_CHECKING:
    from chainsweep.compiler.packing import Packing
    from chainsweep.compiler.recording import Recording


class Compiled(NamedTuple):
    """How a model runs. Planning reads this, so whatever can wait is compiled only by `density`."""

    density: Callable[[], UserDensity]  # makes a kernel, as by `user_density(dimension, pointer)`
    route: str  # the summary's `compiled_by`
    notice: str | None = None  # for its user, such as why no faster route is used
    obstacle: str | None = None  # why some of it runs as plain Python, if some does


class Extras(TypedDict, total=False):
    """What a model may state beyond its density. It leaves out those that it lacks."""

    parameters: tuple[Parameters, Callable[[Floats], Floats]]  # with a map from x to their entries
    # The shapes of what its kernel's `monitor` gives after those. Otherwise `expand` is recorded.
    monitor: dict[str, tuple[int, ...]]
    # In place of its kernel's `monitor`, where each result is recorded only if it is wanted. Given
    # the wanted positions, it gives a function, where that writes them, and if it takes a seed.
    recorder: Callable[[NDArray[Any]], tuple[CompiledFunction, NDArray[Any], bool]]
    unconstrain: Callable[[Mapping[str, Any], Floats], Floats]  # if its constraints are not ours
    explain_nan: Callable[[Floats], str]  # says why there is no density at a point
    start: Draws
    draw: Draws  # exact ones
    precision: Callable[[], tuple[Floats, Floats]]  # gives its Gaussian part's precision and mean
    dense_precision: bool  # whether that is a matrix, and not just the diagonal
    criterion: bool  # whether its kernel has one
    log_concave: bool
    discrete: bool
    has_solver: bool  # such as of an ODE, which often leaves local modes
    written_gradient: str  # the name of the user's function, which is then checked
    no_gradient: Callable[[], str]  # says why
    work: Callable[[], float]  # counts the operations of one evaluation
    simulator: Simulator  # what it can do without the user's help
    not_estimands: Collection[str]  # monitored values that a simulation study leaves out unasked


class OnAnyData(NamedTuple):
    """A model, recorded with stand-ins for some of its data."""

    density: "Recording"
    values: "Recording | None"  # its parameters' entries, then the monitored values asked for
    restated: Callable[[Values], Extras] = lambda data: {}  # those that depend on the data
    in_python: Callable[[Values, Floats], float] | None = None  # its log density, if that is quick


class Diagnosis(Protocol):
    """Finds faults in a user's Python, and their lines. `python/trials.py` explains the methods."""

    user: UserCode
    source_hash: str  # of its source, traced or not, which a fallback leaves as it is

    def automatic_gradient(self, x: Floats) -> Floats | None: ...
    def check_integers(self, points: Floats) -> None: ...
    def explain_nan(self, x: Floats) -> str: ...
    def explain_penalties(self, states: Floats, lp: Floats) -> list[str]: ...
    def explain_wall(self, inside: Floats, outside: Floats, has_stairs: Any) -> str: ...


class Model(ABC):
    """A density on `dimension` free coordinates, which does not change once it is built.

    An implementation gives the next three attributes, `function` and `expand`. The rest have
    defaults. Models are pickled for workers, so compiled code must stay out of their pickles.
    """

    title: str  # what messages call it
    dimension: int
    identity: str  # a hash of what decides its draws, the same in any folder

    keys: Mapping[str, Any] = MappingProxyType({})  # with its data; they seed its runs
    extras: Extras = Extras()
    python: Diagnosis | None = None
    on_disk: CodeOnDisk | None = None  # the Python that made it, if `python` does not have that

    @abstractmethod
    def function(self) -> Compiled:
        """Its density and gradient, the route that makes them, and why no faster one is used."""

    @abstractmethod
    def expand(self, x: Floats) -> dict[str, Any]:
        """Named arrays in the user's units."""

    def compare(self, points: Iterable[Floats], states: Floats | None = None) -> Fallback | None:
        """Return the first mismatch between its compiled code and its source, if there is one.

        Far out, a mismatch may matter only if it recurs among the `states` of a finished chain.
        """
        return None

    def after(self, fallback: Fallback) -> Self:
        """A new model, with a new identity, on the next route. Needed only if `compare` is."""
        raise NotImplementedError

    # A simulation study needs the rest.

    @property
    def data_names(self) -> Collection[str]:
        """What `with_data` can replace."""
        return ()

    def with_data(self, data: Values) -> "Model":
        """A new model, built and checked afresh, with these in place of some of its data."""
        raise NotImplementedError

    def on_any_data(self, data: "Packing", monitored: Sequence[str]) -> OnAnyData:
        """Raises a `TraceError` unless one recording can serve all data of these shapes."""
        raise TraceError("it is not traced", None)
