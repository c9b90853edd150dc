"""Reading a fit effect by effect.

An effect is a variable's line and curve together, a factor, any other term, or a surface. Without
a formula it is a group. `parts` says which columns each has, `tabulating` turns them into tables
on the training rows, `bands` adds the curves' standard errors, and `frames` is what users get.
"""
