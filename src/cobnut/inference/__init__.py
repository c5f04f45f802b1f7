"""The methods that fit a `Target`: samplers and optimisers."""
