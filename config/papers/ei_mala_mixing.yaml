# Mixing times on the inverse problem, from coupled pairs that start far out.
name: papers/ei_mala/mixing
target: inverse_problem
dimension: [100, 500, 1000]
samplers:
  - {name: ei_mala, h: 0.5}
  - {name: mala, preconditioned: true, h: 1.8, h_power: -1/3}
  - {name: pcn, h: 2.4, h_power: -1/2}
  - {name: rwm, preconditioned: true, h: 4, h_power: -1}
coupling: {kind: auto, lag: auto, max_steps: 200000}
seeds: 100
burn_in: 0
draws: 20   # only the coupled pairs matter here
record: {coordinates: 1}
criteria: []
