# The paper's two chains at p = 7: a million steps from 0, on random 4 x 7 matrices of signs.
name: papers/lasso/chains
target:
  name: lasso
  entry: [0.5, 1]   # both scalings of the signs, 1/sqrt(n) and 1
  problem_seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]
dimension: 7
samplers:
  - imh
  - {name: rwm, h: 0.5}
seeds: 2
start: 0
burn_in: 0
draws: 1000000
# The criteria see every step. Thinning so lightly adds at most about 4% to a mean's error.
record: {thin: 4}
criteria:
  - {name: radial, q: 2, label: q2}
  - {name: radial, q: 2.5, label: q2.5}
  - {name: radial, q: 3, label: q3}
  - {name: radial, q: 3.5, label: q3.5}
  - {name: radial, q: 4, label: q4}
  - {name: radial, q: 5, label: q5}
