"""The algorithms of linear algebra that branch and iterate, as bodies of routines.

Each is a Numba function of addresses and sizes (see `emit/native.py`), whose first address holds
its result and then its scratch space. Their records and derivatives are in `operations/`.
"""
