# A PDE that is solved by FFTs, on meshes from 8 x 8 to 128 x 128, with no gradient by hand.
# At a fixed h, pCN and EI-MALA keep their acceptance rates, while MALA loses its own.
target: {name: plume.py, noise: 0.8}
dimension: [64, 256, 1024, 4096, 16384]   # each side is a multiple of 4, as the stations need
samplers:
  - {name: pcn, h: 0.4}
  - {name: ei_mala, h: 0.4}
  - {name: mala, preconditioned: true, h: 0.4}
seeds: 4
burn_in: 500
draws: 8000
record: {coordinates: 2}
