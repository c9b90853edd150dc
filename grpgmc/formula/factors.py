from grpgmc.formula.coding.factors import Factor

__all__ = ["Factor"]
