"""Uncertainty after selection: refits, tests, intervals and stability."""
