# A sampler that sees only minibatches, against exact ones, for the same passes over the data.
target: ridge.py
samplers:
  - {name: sgld.py, h: [0.000003, 0.00001, 0.00003, 0.0001]}
  - {name: mala, h: auto, burn_in: 1000}
  - {name: nuts, burn_in: 1000}
burn_in: 20000
budget: {gradients: 10000}
seeds: 8
