"""Grambsch and Therneau's score test of proportional hazards."""

import numpy as np
import pandas as pd
from scipy import linalg, stats

from grpgmc.arrays import labelled
from grpgmc.design import Design
from grpgmc.inference.annotated import Annotated
from grpgmc.inference.refit import selected_submodel
from grpgmc.inference.smoothest import Smoothest
from grpgmc.inference.study import has_relative_weights
from grpgmc.inference.unpenalised import LikelihoodFit
from grpgmc.parallel import one_blas_thread
from grpgmc.record import Record

_ALL = "GLOBAL"  # The last row's label, as in R.
# Of the events' share of the rows, which is the scale of the information. A change over time with
# less cannot be seen: its coefficient is infinite, or its events all fall at one time.
_UNSEEN = 1e-8


def test_hazards(record: Record, design: Design) -> pd.DataFrame:
    """Return ``statistic``, ``df`` and ``p`` for each term in the model, and for all of them."""
    if not record.family.has_hazards:
        raise ValueError(
            "test_hazards needs a Cox model, as in Surv(time, event) ~ x; this fit is "
            f"{record.family.name}."
        )
    with one_blas_thread():
        smoothest = Smoothest(design)
        submodel = selected_submodel(record, smoothest, "test_hazards")
        fit = LikelihoodFit(submodel)
        loss = fit.loss
        drift = loss.drift(fit.eta, submodel.values)
    information = drift.own - fit.solve(drift.between) @ drift.between
    terms = record.effects()
    tested = submodel.columns[smoothest.tested[submodel.columns]]
    rows = []
    for columns in [*terms.values(), submodel.columns]:
        span = submodel.spanned_by(np.intersect1d(columns, tested))
        span = np.asarray(np.kron(span, np.eye(loss.width)))
        values, vectors = linalg.eigh(span.T @ information @ span)
        seen = values > _UNSEEN * loss.events / len(loss.shares)
        chi2 = loss.total * np.sum((drift.score @ span @ vectors[:, seen]) ** 2 / values[seen])
        df = int(seen.sum())
        rows.append((chi2, df, stats.chi2.sf(chi2, df)) if df else (np.nan, 0, np.nan))
    table = Annotated(rows, labelled([*terms, _ALL], "term"), ["statistic", "df", "p"])
    method = (
        "Score tests for effects that change over time, on the Kaplan–Meier scale, in the "
        "unpenalised fit on the selected terms. A small p speaks against proportional hazards."
    )
    if design.row_groups is not None or has_relative_weights(design):
        method += " As in R's cox.zph, the variance is the model's own, and no sandwich."
    why = "no change over time can be seen, as for a stratum's own term or an infinite coefficient"
    table.attrs.update(method=method, reasons=dict.fromkeys(table.index[table["df"] == 0], why))
    return table
