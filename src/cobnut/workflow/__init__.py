"""What comes after a fit: predictions, scores, comparisons and checks."""
