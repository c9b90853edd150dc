"""The models as scikit-learn estimators."""

try:
    from sklearn.utils.validation import validate_data  # noqa: F401  (New in 1.6.)
except ImportError as error:
    raise ImportError(
        'grpgmc.sklearn needs scikit-learn 1.6 or later: pip install "grpgmc[sklearn]".'
    ) from error

from grpgmc.sklearn.estimators import GroupGMCClassifier, GroupGMCRegressor, LMEOSCARRegressor

__all__ = ["GroupGMCClassifier", "GroupGMCRegressor", "LMEOSCARRegressor"]
