"""Models whose observations, weights or covariates differ from element to element."""
