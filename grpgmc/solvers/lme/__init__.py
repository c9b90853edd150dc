"""The iteration that defines LME-OSCAR."""

from grpgmc.solvers.lme.iteration import TOLERANCE, lme_lambda_max, lme_path, lme_step

__all__ = ["TOLERANCE", "lme_lambda_max", "lme_path", "lme_step"]
