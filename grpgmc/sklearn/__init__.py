"""The models as scikit-learn estimators."""

try:
    import sklearn  # noqa: F401
except ImportError as error:
    raise ImportError("grpgmc.sklearn needs scikit-learn: pip install scikit-learn.") from error

from grpgmc.sklearn.estimators import GroupGMCClassifier, GroupGMCRegressor, LMEOSCARRegressor

__all__ = ["GroupGMCClassifier", "GroupGMCRegressor", "LMEOSCARRegressor"]
