from grpgmc.formula.coding.encoder import FormulaEncoder

__all__ = ["FormulaEncoder"]
