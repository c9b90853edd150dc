"""Learning the means that stand in for an unseen level or a gap, or that centre a slope."""

import operator
from collections.abc import Mapping, Set
from dataclasses import replace
from functools import partial

import numpy as np

from grpgmc.arrays import Vector
from grpgmc.formula.builtin.summaries import Learner, Query
from grpgmc.formula.coding.assembly import observed_sums
from grpgmc.formula.coding.factors import Learnt
from grpgmc.formula.coding.terms import Term
from grpgmc.formula.evaluate.chunks import Chunk
from grpgmc.formula.evaluate.evaluator import Evaluator
from grpgmc.inputs.filling import ROWS_FOR_AN_INDICATOR


def learn_centres(term: Term, absorbed: Set[int], evaluator: Evaluator) -> Learner[Term]:
    """Centre x in its product with factors that are constant within strata.

    Those factors have no coefficient to take up x's origin, which would then decide the product's
    penalty. Centring adds a constant to each stratum, so it changes no coefficient's meaning.
    """
    varying = [factor for factor in term.factors if id(factor) not in absorbed]
    if len(term.factors) == 1 or len(varying) != 1 or varying[0].levels:
        return term
    sums = yield Query(partial(_factor_sums, term, evaluator), _add_each)
    pairs = zip(term.factors, map(_means, sums), strict=True)
    centres = (own if factor is varying[0] else (0.0,) * len(own) for factor, own in pairs)
    return replace(term, centres=tuple(centres))


def learn_means(
    term: Term, learnt: Mapping[int, Learnt], evaluator: Evaluator, fills: bool
) -> Learner[Term]:
    """Return a term with its means, and with an indicator if it has enough gaps."""
    first = term.factors[0]
    coding = term.blocks[0][0][1]
    if not fills and not any(factor.levels for factor in term.factors):
        return term
    if len(term.factors) == 1 and first.levels and not first.contrasts:  # This saves a pass.
        mass = np.array([learnt[id(first)].mass.get(level, 0) for level in first.levels])
        columns = first.indicator_columns(coding)
        means = np.zeros(term.width)
        means[columns[columns >= 0]] = mass[columns >= 0] / (mass.sum() or 1)
        return replace(term, means=tuple(means.tolist()))
    if fills and len(term.factors) > 1 and not all(factor.levels for factor in term.factors):
        # With the product's own mean in a gap, the other variables' slopes there would be those
        # at the missing one's zero, and so depend on its origin.
        stand_ins = yield Query(partial(_factor_sums, term, evaluator), _add_each)
        term = replace(term, stand_ins=tuple(_means(sums) for sums in stand_ins))
    sums = yield Query(partial(observed_sums, term, evaluator), operator.add)
    return replace(term, means=_means(sums), indicator=bool(sums[1] >= ROWS_FOR_AN_INDICATOR))


def _factor_sums(term: Term, evaluator: Evaluator, chunk: Chunk) -> list[Vector]:
    """Return the `observed_sums` of each numeric factor alone."""
    return [
        np.zeros(2)
        if factor.levels
        else observed_sums(Term(term.label, (factor,), (((0, "numeric"),),)), evaluator, chunk)
        for factor in term.factors
    ]


def _add_each(first: list[Vector], second: list[Vector]) -> list[Vector]:
    return list(map(operator.add, first, second, strict=False))


def _means(sums: Vector) -> tuple[float, ...]:
    return tuple((sums[2:] / (sums[0] or 1)).tolist())
