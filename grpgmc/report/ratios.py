"""The columns whose coefficient has a meaning as an odds, rate or hazard ratio."""

from collections import Counter

import numpy as np

from grpgmc.arrays import Mask
from grpgmc.effects.parts import Parts
from grpgmc.formula import Factor, FormulaEncoder
from grpgmc.record import Record


def ratio_name(record: Record) -> str | None:
    """Return what exp(coefficient) is called, in a table with one column of coefficients."""
    return None if record.layout.outputs else record.family.ratio


def has_ratio(record: Record) -> Mask:
    """Return whether each column can rise by one while the rest of its variable's stay fixed.

    That rules out splines and polynomials, whether one term or, as in x + I(x^2), several, and
    a surface with its parents.
    """
    layout = record.layout
    encoder = record.layout.encoder
    if not isinstance(encoder, FormulaEncoder):
        return np.ones(len(layout.columns), dtype=bool)
    used = {layout.terms[i] for i in record.nonzero().nonzero()[0]}
    quantities = [term for term in encoder.terms if not any(f.levels for f in term.factors)]
    uses = Counter(term.variables for term in quantities if term.label in used)
    bases = {term.label for term in quantities if uses[term.variables] > (term.label in used)}
    bases |= {term.label for term in encoder.terms if any(map(_is_basis, term.factors))}
    parts = Parts(record)
    bases |= {*layout.surfaces, *map(str, parts.margins)}
    plain = np.array([term not in bases and term not in layout.curves for term in layout.terms])
    plain[list(layout.indicators)] = True
    return plain


def _is_basis(factor: Factor) -> bool:
    is_polynomial = any(".Linear" in contrast.suffixes for contrast in factor.contrasts.values())
    return is_polynomial or (not factor.levels and factor.width > 1)
