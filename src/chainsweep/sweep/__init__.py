"""From a grid to stored runs: the plan, one cell's job, and the driver."""
