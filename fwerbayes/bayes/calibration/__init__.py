"""What the shuffles add to a posterior: tests and bounds that hold whatever the prior."""
