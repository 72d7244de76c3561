"""What a sampler tunes during burn-in (warm-up), and then holds fixed. Start at `base.py`.

Any sampler can tune `step_size` and `metric`, which draws on `scales`, `directions`, `payoff` and
`probing`. NUTS, MALT and MCLMC add `path_length`, ULA and MCLMC `energy_error`, elliptical slice
sampling `slice_gaussian`, and parallel tempering `tempering`.
"""
