"""Stand-ins for `scipy.stats`, whose own methods cannot be traced.

Each is a formula in NumPy and `scipy.special` that never branches on a traced value. It has
SciPy's signature, and gives -inf outside the support and NaN for impossible parameters. Any
method without a formula is SciPy's own, which serves for data.
"""

from typing import Any

from scipy import stats

from chainsweep.compiler.record.library.distributions.discrete import DISCRETE
from chainsweep.compiler.record.library.distributions.family import Frozen
from chainsweep.compiler.record.library.distributions.multivariate import MULTIVARIATE
from chainsweep.compiler.record.library.distributions.univariate import CONTINUOUS


def _kind(distribution: Any) -> tuple[type, float]:
    """`vonmises` and `vonmises_line` share a class, but not a support."""
    return type(distribution), distribution.a


# From the id of SciPy's object to ours.
STAND_INS: dict[int, object] = {
    id(family.original): family for family in (*CONTINUOUS, *DISCRETE, *MULTIVARIATE)
}
_UNIVARIATE = {_kind(family.original): family for family in (*CONTINUOUS, *DISCRETE)}


def stand_in_for_frozen(frozen: Any) -> Any:
    """The stand-in for a frozen distribution, such as `stats.norm(0, 5)`, or else the object."""
    if isinstance(frozen, stats.distributions.rv_frozen):
        family = _UNIVARIATE.get(_kind(frozen.dist))
        return Frozen(family, frozen.args, frozen.kwds) if family else frozen
    for joint in MULTIVARIATE:
        if type(frozen).__name__ == f"{joint.name}_frozen":
            # In SciPy 1.15.0 a frozen multivariate_t lacks `allow_singular`.
            return Frozen(joint, tuple(getattr(frozen, name, False) for name in joint.shapes), {})
    return frozen
