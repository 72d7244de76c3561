"""What chains must reach to be trusted, be they a cell's or one replicate's."""

RHAT_LIMIT, RHAT_ALL_LIMIT, LEAST_ESS = 1.05, 1.1, 400
DIVERGENT_SHARE = 0.01  # of the steps after burn-in
LEAST_BFMI = 0.5  # below it no step may diverge; a normal has 1
LOST_MOVES = 0.01  # the moves that NaN densities may cost, for each effective draw
