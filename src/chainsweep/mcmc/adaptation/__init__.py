"""What a sampler tunes during burn-in (warm-up), and then holds fixed. Start at `base.py`.

| For          | Tunes                        | In                                               |
|--------------|------------------------------|--------------------------------------------------|
| any sampler  | the step size h              | `step_size`                                      |
| any sampler  | the metric                   | `metric`, from `scales`, `directions`, `probing` |
| NUTS, MALT   | the target acceptance rate   | `step_size`                                      |
| NUTS         | the depth of early trees     | `tree_depth`                                     |
| MALT         | a path's length and friction | `path_length`                                    |
| ULA, MCLMC   | h, with no Metropolis test   | `energy_error`                                   |
| MCLMC        | the decoherence length       | `path_length`                                    |
| slice        | the Gaussian to slice around | `slice_gaussian`                                 |
| tempering    | the ladder                   | `tempering`                                      |
"""
