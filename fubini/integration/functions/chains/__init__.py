"""Curves with floats for breakpoints, and compiled loops that take them along long chains."""
