"""Running a plan: the superstep machine and the drivers that turn it."""
