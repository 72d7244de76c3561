"""A compiler for users' densities: from plain NumPy to machine code, with the gradient.

    program = trace(lambda x: -0.5 * np.sum((y - x[0]) ** 2), size=1)
    program.function.value_and_grad(x, out)         # from Python, or from a compiled sampler

The function runs once for each path through its branches, on stand-ins for its arrays. Whatever
involves only data is computed then, by NumPy itself. The rest is recorded, differentiated in
reverse, and fused into SIMD loops that allocate nothing. Given the same data, the machine code
gives the same bits on every CPU; but what NumPy works out from the data may differ in its last
bit.

docs/traced.md lists what is covered. It is generated from the tables named below.

A call that raises at some points only (`math.log`, a factorisation) is a branch, so an `except` for
it runs; see `failures`. At a `raise` behind an `if`, a density is NaN, and any other function hands
over to Python. The side of a branch or `where` that is not taken never reaches the value or the
gradient. Both sides are computed, though, so each costs its time.

Anything else raises a `TraceError` that names the line, and `callback` can run it in Python. The
same goes for a function past one of these limits:

- 256 paths through branches on the parameters. An early return adds one, but an `if` in a loop
  doubles them at each turn, unless it is in a helper function that changes nothing outside
  itself.
- 150,000 operations. One on a whole array counts once, and one in a Python loop once for each
  turn. A loop whose turns are all unlike is given up sooner, at five seconds' worth of code.
- 67 million entries in an array.

The parts
---------
- Recording: `paths`, `sandbox`, `stand_ins`, `tables`, `failures` and `arrays`.
- What is covered: `ufuncs`, `numpy_functions`, `reductions`, `linear_algebra`, `scipy_functions`
  and `distributions`. `signatures` reads a call's arguments for them.
- The record: `graph`, and on it `entries`, `sums` and `matrices`.
- Differentiation: `reverse`, with the table `derivatives`.
- Code: `schedule`, `layout`, `emit`, `loops`, `segments`, `instructions`, `routines`, `bounded`
  and `machine`.
- Calling it: `function` and `callbacks`.
"""
