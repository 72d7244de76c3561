"""Solvers that iterate on a subprogram, in Numba. Each is compiled once, for all models.

They work on bare addresses, which Numba compiles several times sooner than arrays. A subprogram is
the address of `f(arguments, results, memory)`.
"""

FOUND, BAD_BRACKET, NOT_CONVERGED = 0.0, 1.0, 2.0  # how a search for a root ended
EPSILON = 2.0**-52
