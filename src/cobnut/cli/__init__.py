"""The `cobnut` command."""
