"""The birth-weight data, and seeded generators of simulated data."""

from grpgmc.datasets.birth_weight import birthwt
from grpgmc.datasets.designs import additive, anova, correlated, feature_groups
from grpgmc.datasets.simulation import Simulation

__all__ = ["Simulation", "additive", "anova", "birthwt", "correlated", "feature_groups"]
