"""The compiled moves of a Markov chain."""
