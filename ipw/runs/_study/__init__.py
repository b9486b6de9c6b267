"""A study: a grid of runs, done here or on a Ray cluster, and compared."""
