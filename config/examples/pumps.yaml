# A Stan program, with its data in a table. It needs the extra `stan`.
target: {name: pumps.stan, data: pumps.csv}
samplers: nuts
