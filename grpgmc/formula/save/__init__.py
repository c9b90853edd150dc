"""Step 4: an encoder as JSON, in the form that docs/formulas.md gives. Start at `encoders`."""
