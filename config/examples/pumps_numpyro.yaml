# A NumPyro model, with its data in a table.
target: {name: pumps_numpyro.py, data: pumps.csv}
samplers: nuts
