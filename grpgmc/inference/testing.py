"""A test of each group that allows for its having been selected."""

import numpy as np
import pandas as pd
from scipy import stats

from grpgmc.arrays import labelled
from grpgmc.design import Design
from grpgmc.inference.annotated import Annotated
from grpgmc.inference.study import Study
from grpgmc.inference.unpenalised import Method, NoAnswer, Outcome
from grpgmc.parallel import one_blas_thread
from grpgmc.record import Record


def test(record: Record, design: Design) -> pd.DataFrame:
    """Return ``selected``, ``df``, ``statistic``, ``p`` and ``q`` for each group."""
    grouping = record.grouping
    labels = grouping.labels

    def ask(method: Method, group: int) -> Outcome:
        directions = method.submodel.tested(study.tested(group))
        if not len(directions):
            raise NoAnswer("it is constant, or a combination of its controls")
        return method.test(directions)

    with one_blas_thread():
        study = Study(record, design, "test")
        tested = ~grouping.excluded if study.has_room else study.reported
        plans = {j: study.controls.for_test(j) for j in tested.nonzero()[0].tolist()}
        answers = study.answers(plans, ask)
    results = np.full((len(labels), 3), np.nan)
    reasons = {labels[j]: "excluded by its weight" for j in grouping.excluded.nonzero()[0]}
    for j, answer in sorted(answers.items()):
        if isinstance(answer, str):
            reasons[labels[j]] = answer
        else:
            results[j] = answer
    df, statistic, p = results.T
    q = p.copy()  # An unpenalised group was chosen in advance, and so is a family of its own.
    q[study.penalised] = stats.false_discovery_control(np.nan_to_num(p[study.penalised], nan=1.0))
    q[tested & np.isnan(p)] = np.nan
    table = Annotated(
        {"selected": study.selected, "df": df, "statistic": statistic, "p": p, "q": q},
        labelled(labels, "group"),
    )
    method = study.description(of_tests=True)
    table.attrs.update(method=method, reasons=reasons, controls=study.controls.used)
    return table
