"""Norms and their proximal maps."""
