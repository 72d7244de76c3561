# A sampler that carries state. With no persistence it is MALA; with some it crosses the
# wide coordinates much sooner.
target: {name: gaussian, precision: [1, 0.25, 0.04, 0.01]}
samplers:
  - {name: persistent.py, persistence: [0.0, 0.9]}
  - mala
h: [0.25, 0.5]
seeds: 4
burn_in: 2000
draws: 50000
