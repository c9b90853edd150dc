"""A test of each group that allows for its having been selected."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

from grpgmc.arrays import Indices, labelled
from grpgmc.design import Design
from grpgmc.inference.annotated import annotated
from grpgmc.inference.sandwich import Jackknife, Sandwich
from grpgmc.inference.study import Study
from grpgmc.inference.unpenalised import NoAnswer, Unpenalised
from grpgmc.parallel import one_blas_thread
from grpgmc.record import Record


def test(record: Record, design: Design) -> pd.DataFrame:
    """Return ``selected``, ``df``, ``statistic``, ``p`` and ``q`` for each group."""
    grouping = record.grouping
    labels = record.grouping.labels
    results = np.full((len(labels), 3), np.nan)
    reasons = {labels[j]: "excluded by its weight" for j in grouping.excluded.nonzero()[0]}
    with one_blas_thread():
        study = Study(record, design, "test")
        tested = ~grouping.excluded if study.has_room else study.selected
        for j, answer in study.answers(tested.nonzero()[0], partial(_test, study.robust)):
            if isinstance(answer, str):
                reasons[labels[j]] = answer
            else:
                results[j] = answer
    df, statistic, p = results.T
    q = p.copy()  # An unpenalised group was chosen in advance, and so is a family of its own.
    q[study.penalised] = stats.false_discovery_control(np.nan_to_num(p[study.penalised], nan=1.0))
    q[tested & np.isnan(p)] = np.nan
    table = pd.DataFrame(
        {"selected": study.selected, "df": df, "statistic": statistic, "p": p, "q": q},
        labelled(labels, "group"),
    )
    return annotated(table, study.method(_name(study)), reasons, controls=study.controls.used)


def _test(
    robust: bool, fit: Unpenalised, sandwich: Sandwich, columns: Indices
) -> tuple[int, float, float]:
    directions = fit.basis.directions(columns)
    if not len(directions):
        raise NoAnswer("it is constant, or a combination of its controls")
    df = len(directions) * fit.loss.width
    if isinstance(sandwich, Jackknife):
        return df, *sandwich.test(directions)
    (statistic, p), reduced = fit.test(directions)
    return df, statistic, max(p, sandwich.score_test(directions, reduced)) if robust else p


def _name(study: Study) -> str:
    if study.row_groups is not None:
        return f"Wald F tests, leaving out each of {study.units:,} row groups (CR3)"
    if study.record.family.is_quadratic:
        name = "F tests" + " (Wilks's lambda)" * (study.loss.width > 1)
    else:
        name = "Quasi-likelihood F tests" if study.has_dispersion else "Likelihood-ratio tests"
    return name + ", or a sandwich score test where its p is larger" * study.robust
