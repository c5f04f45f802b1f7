"""A model as something to sample: its coordinates, its compiled densities and its starts."""
