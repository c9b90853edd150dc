"""Step 3: from values to the columns of a design. Start at `blueprint.draw_up`."""
