"""Which inputs of a function scale the others, and its curvature in those others as the scales move."""
