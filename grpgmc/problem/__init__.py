"""From a design's columns to the working problem, and back."""
