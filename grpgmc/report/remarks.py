"""The sentences of a summary: what is in the model, and how far the fit can be trusted."""

from collections.abc import Iterable, Iterator

import numpy as np

from grpgmc.catalog import PENALTIES
from grpgmc.effects.parts import Parts
from grpgmc.errors import listed
from grpgmc.record import Path, Record
from grpgmc.report.choices import finds_clusters
from grpgmc.report.wording import counted, settings, shortened
from grpgmc.selection.criteria import CRITERIA, criteria

_CAPPED = "The choice differs because a fold far worse than its null fit was capped."
_MOST_NAMED = 12


def on_fit(record: Record) -> Iterator[str]:
    """Give the remarks that stand under the tables."""
    yield from _left_out(record)
    yield from _on_clusters(record)
    yield from _on_constraints(record)
    yield _size(record)
    curve = record.path.cv
    if record.rule == "cv_robust" and curve is not None and curve.is_capped:
        advice = curve.worst_row and f" Look at row {curve.worst_row}, which it predicts worst."
        yield _CAPPED + (advice or "")
    yield _convergence(record)
    yield from _early_stop(record)
    is_old_form = record.version == 1 and not record.family.is_quadratic
    if is_old_form and record.path.tuning.get("theta"):
        yield (
            "Made with version 0.1's form of binary and count GMC, which had a linearised gradient "
            "and no ridge. Fitting the same data again gives somewhat different coefficients."
        )
    yield from record.notes


def _named(names: Iterable[object], most: int = _MOST_NAMED) -> str:
    return listed(names, most, shortened) or "none"


def _left_out(record: Record) -> Iterator[str]:
    grouping = record.grouping
    layout = record.layout
    names = grouping.labels
    present = record.in_model()
    excluded = grouping.excluded
    if finds_clusters(record):  # These penalties see columns.
        names = record.layout.columns
        excluded = excluded[grouping.codes]
        present = grouping.unpenalized[grouping.codes] | record.nonzero()
    if not np.any(record.selected() & ~grouping.unpenalized):
        yield "No penalised term is selected at this lambda."
    out = [names[j] for j in np.flatnonzero(~present & ~excluded)]
    if layout.curves or layout.surfaces:  # A variable is out only with its curve and all its pairs.
        parts = Parts(record)
        shown = set(parts.present)
        effects = dict.fromkeys(
            parts.effect_of(name) for name in out if name not in layout.surfaces
        )
        out = [name for name in effects if name not in shown]
        if layout.surfaces:
            yield f"Surfaces in the model: {len(parts.surfaces):,} of {len(layout.surfaces):,}."
    yield f"{'Variables left' if layout.surfaces else 'Left'} out: {_named(out)}."
    if excluded.any():
        yield f"Excluded by an infinite weight: {_named(names[j] for j in excluded.nonzero()[0])}."


def _on_clusters(record: Record) -> Iterator[str]:
    if not finds_clusters(record):
        return
    point = record.chosen()
    grouping = record.grouping
    columns = record.layout.columns
    lam = point.lambdas[0]
    rho = point.tuning["rho"]
    tie = point.tuning["tie"]
    p = record.rank  # The number of sorted weights: a constant column has none.
    if grouping.unpenalized.any():
        p = int(np.count_nonzero(record.spread[~grouping.unpenalized[grouping.codes]]))
    first, second = (lam * (1 - rho), lam * rho / (p - 1)) if p > 1 else (lam, 0.0)
    scale = "standardised " * record.options.standardize
    yield f"A cluster's members share the magnitude of their {scale}coefficients."
    yield (
        f"{settings({'lambda': lam, 'rho': rho})}; that is, "
        f"{settings({'lambda1': first, 'lambda2': second})}."
    )
    if record.path.tied:
        sets = (f"({_named((columns[i] for i in tied), 6)})" for tied in record.path.tied)
        yield f"tie = {tie:.4g}: tied in advance for their correlation are {listed(sets, 6, str)}."
    elif tie < 1 and record.version == 1:  # Such a file does not say which.
        yield f"tie = {tie:.4g}: columns with mean |correlation| this high are tied in advance."
    else:
        yield f"tie = {tie:.4g}: no columns are tied in advance."
    if record.layout.references:
        yield f"Reference levels, which matter for a penalised factor: {_references(record)}."


def _on_constraints(record: Record) -> Iterator[str]:
    if record.options.within and record.layout.references:
        yield (
            "With within > 0, a factor's fit depends on its reference level: "
            f"{_references(record)}."
        )
    layout = record.layout
    monotone = {part for term, c in layout.curves.items() if c.sign for part in (term, c.line)}
    for sign, word in (1, "least"), (-1, "most"):
        signed = (i for i, s in record.options.signs if s == sign)
        held = [layout.columns[i] for i in signed if layout.terms[i] not in monotone]
        if lines := [curve.line for curve in layout.curves.values() if curve.sign == sign]:
            yield f"Constrained never to {'fall' if sign > 0 else 'rise'}: {_named(lines)}."
        if held:
            yield f"Constrained to be at {word} 0: {_named(held)}."


def _references(record: Record) -> str:
    return _named(f"{name} = {level}" for name, level in record.layout.references.items())


def _size(record: Record) -> str:
    table = criteria(record, record.chosen())
    text = ""
    if record.dispersion is not None:
        use = ", which BIC allows for" * (record.working_dispersion != 1)
        kind = (
            "Dispersion" if record.family.trusted(False) == "sandwich" else "Pearson's dispersion"
        )
        text = f" {kind} = {record.dispersion:.3g}{use}."
    if np.isnan(table["df"][0]):  # Only in a file of version 1.
        return f"There are too many non-zero coefficients to work out df and BIC.{text}"
    return f"df = {round(table['df'][0], 2):g}, BIC = {table['bic'][0]:.2f}.{text}"


def _deciding(record: Record, path: Path) -> slice:
    """Return the rows of a path that decide the choice: with a CV curve, those to its minimum."""
    if path.cv is None or record.rule in CRITERIA:
        return slice(len(path.lambdas))
    return slice(max(int(path.cv.certified.argmin()), path.cv.robust or 0) + 1)


def _convergence(record: Record) -> str:
    """Say whether every fit that decided the choice converged, and to what."""
    goal = PENALTIES[record.penalty].goal(record.family, record.path.tuning)
    parts = [(path, _deciding(record, path)) for path in record.paths]
    own = np.concatenate([path.converged[rows] for path, rows in parts])
    folds = np.concatenate([own[:0], *(p.cv.converged[rows] for p, rows in parts if p.cv)])
    reach = " down to the CV minimum" * bool(len(folds) and record.rule not in CRITERIA)
    chosen = record.chosen().converged[0]
    if chosen and own.all() and folds.all():
        everywhere = [" in every fold"] * bool(len(folds))
        everywhere += [f" at every lambda{reach}"] * (len(own) > 1)
        return f"Converged to {goal}{','.join(everywhere)}."
    places = [
        f"{np.sum(~flags):,} of {counted(len(flags), 'lambda')} {place}"
        for flags, place in ((own, "on all rows"), (folds, "in the folds"))
        if not flags.all()
    ]
    where = f" at {' and '.join(places)}{',' * bool(reach)}{reach}" if places else ""
    return (
        f"NOT CONVERGED to {goal}{where}. The chosen fit {'did' if chosen else 'did not'} "
        "converge. See fit.diagnostics, and raise max_iter."
    )


def _early_stop(record: Record) -> Iterator[str]:
    """Say why the grid ends, where its end took part in the choice."""
    path = record.path
    if path.ending == "stall":
        yield f"The path ends at lambda = {path.lambdas[-1]:.4g}, where the solver made no headway."
    elif path.cv is not None and path.has_stalled:
        last = path.lambdas[~np.isnan(path.cv.error)][-1]
        yield f"Cross-validation ends at lambda = {last:.4g}, where the solver made no headway."
    if path.ending != "separation" or _deciding(record, path).stop < len(path.lambdas):
        return
    reason = "beyond it the predictors separate the response, and the fit runs to infinity"
    if record.version == 1:
        reason = "99% of the null deviance is explained"
    yield f"The grid stops early, at lambda = {path.lambdas[-1]:.4g}: {reason}."
