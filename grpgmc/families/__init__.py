"""The distributions of the response, one to a file.

Pass a family's name as ``family``, or an object where it has options: ``Tweedie(1.5)``,
``NegativeBinomial(shape=2)``, ``Cox(ties="breslow")``, ``Huber(k=2)``, ``Quantile(0.9)``.
"""

from grpgmc import checks
from grpgmc.families.base import Family
from grpgmc.families.binomial import Binomial
from grpgmc.families.competing_risks import CompetingRisks
from grpgmc.families.cox import Cox
from grpgmc.families.gamma import Gamma
from grpgmc.families.gaussian import Gaussian
from grpgmc.families.huber import Huber
from grpgmc.families.multinomial import Multinomial
from grpgmc.families.negative_binomial import NegativeBinomial
from grpgmc.families.ordinal import Ordinal
from grpgmc.families.poisson import Poisson
from grpgmc.families.quantile import Quantile
from grpgmc.families.tweedie import Tweedie

__all__ = [
    "FAMILIES",
    "Binomial",
    "CompetingRisks",
    "Cox",
    "Family",
    "Gamma",
    "Gaussian",
    "Huber",
    "Multinomial",
    "NegativeBinomial",
    "Ordinal",
    "Poisson",
    "Quantile",
    "Tweedie",
    "named",
]

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        Gaussian(),
        Binomial(),
        Poisson(),
        Multinomial(),
        Cox(),
        Gamma(),
        Tweedie(),
        NegativeBinomial(),
        Ordinal(),
        Huber(),
        Quantile(),
        CompetingRisks(),
    )
}


def named(family: str | Family) -> Family:
    """Return the family that the ``family`` option stands for."""
    if isinstance(family, Family):
        return family
    if isinstance(family, type) and issubclass(family, Family):
        raise TypeError(f"family is the class {family.__name__}. Call it: {family.__name__}().")
    return FAMILIES[checks.choice("family", family, FAMILIES)]
