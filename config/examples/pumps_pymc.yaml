# A PyMC model, with its data in a table.
target: {name: pumps_pymc.py, data: pumps.csv}
samplers: nuts
