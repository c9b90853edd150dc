"""Models hold the data and the specification, and coordinate a fit."""
