"""The grid of λ, and following a penalty along it."""
