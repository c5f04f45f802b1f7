"""The hierarchy map: coordinates in which effects are standard normal, whatever their hyperparameters."""
