"""Walls: the conditions under which a log density is minus infinity."""
