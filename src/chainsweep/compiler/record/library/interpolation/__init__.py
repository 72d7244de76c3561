"""`np.interp` and `scipy.interpolate`, at traced points or with traced values.

Every curve becomes a piecewise polynomial, which is evaluated by a search and a few lookups.
`pieces` has that form and `grids` its like in several dimensions. `curves` makes the form from
what SciPy's constructors take, and `stand_ins` from the objects that they give.
"""
