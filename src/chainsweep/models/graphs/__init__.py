"""Models that PyMC, NumPyro and JAX hold as graphs of operations.

| Part                            | Its job                                                      |
|---------------------------------|--------------------------------------------------------------|
| `loading`                       | tells which kind of model a user's code is, and builds it    |
| `pymc`, `numpyro`               | read a model's variables and graphs, as a `ModelGraph`       |
| `model`, `variables`            | the `Model` of such a graph, and the names in its trace      |
| `jax_numpy`                     | a Python model whose functions are written in `jax.numpy`    |
| `pytensor_rules`, `jaxpr_rules` | evaluate a graph on the tracer, with a row for an operation  |

The modules that are named after a library import it, and are imported only when it is used.
"""
