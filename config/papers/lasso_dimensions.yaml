# The same comparison as p grows. It starts far out: a chain stuck at 0 would get the mean right.
name: papers/lasso/dimensions
target: {name: lasso, problem_seed: [0, 1, 2, 3]}
dimension: [7, 10, 14, 20, 28, 40, 70]
samplers:
  - imh
  - {name: rwm, h: 3.5, h_power: -1}   # 0.5 at p = 7
seeds: 3
burn_in: 20000
draws: 100000
record: {coordinates: 7, thin: 5}
