from .analysis import posterior as posterior
