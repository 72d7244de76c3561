"""A compiler for users' densities: from plain NumPy to machine code, with the gradient.

    recording = record(lambda x: -0.5 * np.sum((y - x[0]) ** 2), 1, is_library)
    recording.hash                                      # of the program and its constants
    compile_density(recording).value_and_grad(x, out)   # from Python, or from a compiled sampler

The function runs once for each path through its branches, on stand-ins for its arrays. Whatever
involves only data is computed then, by NumPy itself. The rest is recorded, differentiated in
reverse, and fused into SIMD loops that allocate nothing. A recording gives the same bits on every
CPU, but what NumPy works out from the data while recording may differ in its last bit.

| Part                    | Its job                                                           |
|-------------------------|-------------------------------------------------------------------|
| `recording`, `program`  | the two steps: function to `Recording`, and that to machine code  |
| `record/`               | runs the function; `library/` has all that docs/traced.md lists   |
| `operations/`           | one record for each operation: its shape, its VJP and its code    |
| `derive/`, `emit/`      | read those records, to add the gradient and to write LLVM's text  |
| `graph/`                | nodes, arrays of them, and their frozen form                      |
| `function`, `callbacks` | one C pointer, for machine code and for Python alike              |
| `simd/`, `jit`, `cache` | the SIMD library and Numba's cache, which samplers use too        |

A call that raises at some points only (`math.log`, a factorisation) is a branch, so an `except` for
it runs. Where the function itself raises, a density is NaN, and any other function hands over to
Python. The side of a branch that is not taken is computed too, but never reaches a result.

A `scan` is recorded once, as a subprogram, and stays a loop. Python's loops are unrolled, unless
that takes over 8,000 operations or 16 paths. Then the function is recorded again, and each long
`for` that allows it is rolled into a scan (`record/rolling.py`).

What is not covered raises a `TraceError` that names the line. So does passing a limit:

- 256 paths. An early return adds one, but an `if` in an unrolled loop doubles them at each turn,
  unless it is in a helper function that changes nothing outside itself.
- 150,000 operations, or 537 million entries in over 200 of them. One on a whole array counts once,
  and one in an unrolled loop at each turn. A loop whose turns all differ is refused sooner, at five
  seconds of compiling. These refusals name the loop, and sketch its scan.
- 67 million entries in an array.
"""
