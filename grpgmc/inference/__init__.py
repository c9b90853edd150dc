"""Uncertainty after selection: refits, tests and intervals."""
