"""A loss on the working coordinates of one sample: what a path is solved on."""
