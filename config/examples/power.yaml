# How many patients does a trial need? With no effect, the power is the rate of false alarms.
target: {name: trial.py, n: [25, 50, 100, 200]}
samplers: nuts
replicates: 200
true_values: {effect: [0, 0.5, 1], control: -0.5}
