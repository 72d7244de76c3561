# A sampler of your own against nuts, on each posterior of posteriordb that has reference draws.
# It needs the extra `stan`, and `git clone https://github.com/stan-dev/posteriordb` in this folder.
target: {name: posteriordb, folder: posteriordb}
samplers:
  - {name: tamed_mala.py, h: auto, preconditioned: auto}
  - nuts
burn_in: 2000
budget: {gradients: 50000}
