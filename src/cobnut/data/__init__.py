"""The user's tables and files."""
