"""From a formula and a frame to a design, in four steps. Each imports only those before it.

1. `parse` turns the text into a `Formula`: a response, and terms that are products of
   expressions. Each name becomes a column, a built-in function, or something of the caller's.
2. `evaluate` runs each expression on the rows, and finds the rows in which it has no value.
3. `coding` learns levels, contrasts and means, and codes the terms into columns. What it has
   learnt is a `FormulaEncoder`, which does the same for new rows.
4. `save` writes an encoder as JSON, and reads it back without running any of it.

`build` leads a frame in memory through the first three, and `partitions` a Dask DataFrame.

`builtin` is the vocabulary that all four share. A new function such as ``poly`` is a file there,
which learns its constants and computes its columns, and a line in `TRANSFORMS`. Curves and surfaces
are terms of their own kind, `coding.bases.SmoothTerm`, whose columns need not be formed.
Only this package imports patsy.
"""

from grpgmc.formula.build import formula_design, used_variables
from grpgmc.formula.coding.encoder import FormulaEncoder
from grpgmc.formula.coding.factors import Factor
from grpgmc.formula.coding.surfaces import describe_surfaces
from grpgmc.formula.parse.expressions import Env
from grpgmc.formula.save.encoders import encoder_from_dict, encoder_to_dict

__all__ = [
    "Env",
    "Factor",
    "FormulaEncoder",
    "describe_surfaces",
    "encoder_from_dict",
    "encoder_to_dict",
    "formula_design",
    "used_variables",
]
