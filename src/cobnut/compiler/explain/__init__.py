"""Telling users about their function: what it costs, where it fails, why it does not compile."""
