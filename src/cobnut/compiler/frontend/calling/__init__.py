"""Calls: those that run now on data, and those that are traced or given derivative rules."""
