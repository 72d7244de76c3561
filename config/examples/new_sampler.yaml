# A sampler of your own against MALA, each tuned during burn-in, as the dimension grows.
target: gaussian
dimension: [10, 40, 160]
samplers: [tamed_mala.py, mala]
h: auto
seeds: 4
burn_in: 4000
draws: 20000
