# A posterior of your own: logistic regression. First run write_data.py, or name your own files.
target:
  name: logistic.py
  design: data/design.npy      # a row for each case, with a last column of ones
  outcomes: data/outcomes.npy  # 0 or 1
samplers: {name: hmc, steps: [4, 12]}
h: auto
seeds: 4
burn_in: 1000
draws: 2000
