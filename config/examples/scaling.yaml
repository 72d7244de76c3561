# The classical scaling laws on N(0, I), from scratch. As the dimension d grows, the best ESS per
# step falls as 1/d for the random walk and as d^(-1/3) for MALA, and the step sizes that jump
# furthest accept 0.234 and 0.574 of proposals. docs/examples.md has this file's figures.
target: gaussian
dimension: [16, 32, 64, 128, 256]
samplers:
  # Lengths grow as the autocorrelation time does, so that every dimension is measured as well.
  - name: rwm
    h: [3, 5, 5.7, 7, 10]
    h_power: -1
    draws: 3000
    length_power: 1
    record: {thin: 20}
  - name: mala
    h: [1.4, 2, 2.7, 3.5, 4.4]
    h_power: -1/3
    draws: 5000
    length_power: 1/3
seeds: 8
# The laws are about chains at stationarity, where all coordinates are alike.
start: stationary
burn_in: 0
criteria: []
record: {coordinates: 4}
