"""Users' own samplers. `sampler.py` loads one.

A file with `propose` or `transition` gives one step, which runs in our loop (`steps`,
`trial`, `monitor`, `whitening`). A file with `sample` makes a whole run (`outside`, `calls`).
"""
