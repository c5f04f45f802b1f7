"""What all samplers share: chains, threads, progress, checkpoints."""
