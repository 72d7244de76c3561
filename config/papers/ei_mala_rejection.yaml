# Accept-reject and the independence sampler on N(0, I), both proposing from N(0, 1.2² I).
name: papers/ei_mala/rejection
target: gaussian
dimension: [1, 2, 5, 10, 20, 30, 40]
samplers:
  - {name: rejection, proposal: normal, scale: 1.2}
  - {name: imh, proposal: normal, scale: 1.2}
seeds: 8
start: stationary
burn_in: 0
draws: 25000
record: {coordinates: 1}
criteria: []
