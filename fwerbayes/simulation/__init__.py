"""Studies with a known truth, for the demo, the examples and validation."""

from fwerbayes.simulation.scores import Score
from fwerbayes.simulation.studies import Study, simulate_study

__all__ = ["Score", "Study", "simulate_study"]
