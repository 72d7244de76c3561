# The talk's two chains on the Cauchy law. Single runs differ widely, hence the many seeds.
name: papers/ei_mala/cauchy
target: cauchy
dimension: 1
samplers:
  - {name: imh, proposal: normal, scale: 1, draws: 5000}
  - {name: rwm, h: 1, draws: 10000}
seeds: 50
start: 0
burn_in: 0
