"""What every method works on: a log density, the layout of its parameters and their constraints."""
