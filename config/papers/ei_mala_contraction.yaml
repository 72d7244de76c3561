# How fast two EI-MALA chains with the same noise draw together, where the talk bounds the rate.
name: papers/ei_mala/contraction
target: {name: perturbed_gaussian, omega: 1}
dimension: [10, 100, 1000, 10000, 50000]
samplers: {name: ei_mala, h: 0.1}
coupling: {kind: synchronous, max_steps: 200}
seeds: 32
burn_in: 0
draws: 20   # only the coupled pairs matter here
record: {coordinates: 1}
criteria: []
