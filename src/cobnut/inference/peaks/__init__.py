"""Looking for the other peaks of a density, for samplers and optimisers."""
