"""The boundary at which users' columns and weights become clean numbers."""
