"""Studies with a known truth, for the demo, the examples and validation."""

from fwerbayes.simulation.studies import Study, simulate_study

__all__ = ["Study", "simulate_study"]
