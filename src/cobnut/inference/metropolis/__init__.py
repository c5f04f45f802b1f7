"""Component-wise Metropolis-Hastings."""
