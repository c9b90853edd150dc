from grpgmc.inputs.state import require

__all__ = ["require"]
