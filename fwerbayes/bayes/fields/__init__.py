"""Gaussian fields on a mask or mesh, for the spatial priors."""
