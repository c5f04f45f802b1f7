"""Markov chain samplers, and the runner that they share."""
