"""The Gaussian part that a user's `precision` and `mean` state."""

import numpy as np

from chainsweep.compiler.simd.rotation import rotated, singular_basis
from chainsweep.compiler.simd.vectors import aligned, zeros
from chainsweep.errors import ChainError
from chainsweep.settings import Floats
from chainsweep.usercode.calling.faults import MisuseError
from chainsweep.usercode.loading.code import UserCode


def stated_gaussian(user: UserCode, d: int) -> tuple[Floats, Floats]:
    """Q, as a diagonal if it is one, and the mean, in dimension d."""
    function = user.function("precision", d)
    given = function(d)
    given = given.toarray() if hasattr(given, "toarray") else given
    precision = function.keep(np.empty((d,) * min(np.ndim(given), 2)), given)
    diagonal = aligned(precision.diagonal() if precision.ndim == 2 else precision, d)
    if not (np.isfinite(precision).all() and (diagonal > 0).all()):
        raise MisuseError(f"{function.title} must be finite, with a positive diagonal")
    if precision.ndim < 2 or np.count_nonzero(precision) == d:
        precision = diagonal
    elif np.abs(precision - precision.T).max() > 1e-6 * diagonal.max():
        raise MisuseError(f"{function.title} must be a symmetric matrix")
    if "mean" not in user.functions():
        return precision, zeros(d)
    mean = (function := user.function("mean", d))(d)
    return precision, aligned(function.keep(np.empty((d,) * min(np.ndim(mean), 1)), mean), d)


def diagonalised(user: UserCode, d: int) -> dict[str, Floats]:
    """The precision and mean in the eigenbasis of Q, with the rotation from it if Q is dense."""
    precision, mean = stated_gaussian(user, d)
    if precision.ndim == 1:
        return {"precision": precision, "mean": mean}
    try:
        roots, to_user = singular_basis(aligned(np.linalg.cholesky(precision).T))
    except np.linalg.LinAlgError:
        raise ChainError(f"precision of {user.title} is not positive definite") from None
    return {"precision": roots**2, "mean": rotated(to_user.inverse(), mean), **to_user._asdict()}
