"""From a formula and a frame to a design. Nothing outside this package imports patsy."""

from grpgmc.formula.build import formula_design, used_variables
from grpgmc.formula.encoder import FormulaEncoder
from grpgmc.formula.factors import Factor
from grpgmc.formula.saving import encoder_from_dict
from grpgmc.formula.scope import caller_variables

__all__ = [
    "Factor",
    "FormulaEncoder",
    "caller_variables",
    "encoder_from_dict",
    "formula_design",
    "used_variables",
]
