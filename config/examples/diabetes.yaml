# The Bayesian Lasso on a table, over a sweep of penalties. First run write_data.py.
target:
  name: lasso
  data: data/diabetes.csv
  y: progression
  noise: 54
  penalty: [0.02, 0.1, 0.5]
samplers:
  - {name: gibbs, draws: 20000}
  - {name: proximal_mala, h: auto, draws: 200000, record: {thin: 10}}
seeds: 4
burn_in: 10000
