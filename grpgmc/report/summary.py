"""What the summary of a fit says."""

import numpy as np

from grpgmc.errors import listed
from grpgmc.path.grouped import DF_LIMIT
from grpgmc.record import Path, Record
from grpgmc.report import tables
from grpgmc.report.choices import RULE_NAMES, cv_choices, sizes
from grpgmc.report.coefficients import coefficient_table
from grpgmc.report.document import Summary, Table
from grpgmc.report.wording import counted, metric_name, numbers, settings, shortened
from grpgmc.selection.criteria import criteria

__all__ = ["Summary", "summarise"]

_MODELS = {
    "gmc": "Group GMC",
    "lasso": "Group lasso",
    "mcp": "Group MCP",
    "scad": "Group SCAD",
    "oscar": "OSCAR",
    "lme_oscar": "LME-OSCAR",
}
_FAMILIES = {"gaussian": "linear", "binomial": "logistic", "poisson": "Poisson"}
_MOST_NAMED = 12
_USUAL_OPTIONS = {"B": "gram", "standardize": True, "interactions": "orthogonal"}


def summarise(record: Record) -> Summary:
    """Return the summary of the chosen fit, whose df is known."""
    coefficients, keys = coefficient_table(record)
    remarks = [
        *keys,
        *_left_out(record),
        *_on_clusters(record),
        _size(record),
        _convergence(record),
        *_early_stop(record.path),
        *record.notes,
    ]
    shown = (_choices(record), coefficients) if coefficients.rows else (_choices(record),)
    return Summary(_title(record), (_model(record), _rows(record)), shown, tuple(remarks))


def _title(record: Record) -> str:
    options = [settings(record.path.tuning)] if record.path.tuning else []
    for name, usual in _USUAL_OPTIONS.items():
        if record.options.get(name, usual) != usual and (
            record.layout.formula or name != "interactions"
        ):
            options.append(f"{name} = {record.options[name]}")
    title = f"{_MODELS[record.penalty]} {_FAMILIES[record.family.name]} regression"
    return f"{title} ({', '.join(options)})" if options else title


def _model(record: Record) -> str:
    layout = record.layout
    if layout.formula:
        return shortened(layout.formula, 300)
    text = f"{shortened(layout.response)} on {counted(len(layout.columns), 'column')}"
    if len(record.grouping.labels) < len(layout.columns):
        text += f" in {counted(len(record.grouping.labels), 'group')}"
    return text if layout.intercept else f"{text}, without an intercept"


def _rows(record: Record) -> str:
    layout = record.layout
    dropped = f"{layout.n_dropped:,} dropped for missing values"
    text = f"{counted(record.nobs, 'row')} used, {dropped if layout.n_dropped else 'none dropped'}."
    if record.family.name == "binomial":
        zero, one = (shortened(level) for level in layout.classes or (0, 1))
        text += f" The odds are of {shortened(layout.response)} = {one}, against {zero}."
    return text


def _choices(record: Record) -> Table:
    """Return a row for each cross-validation rule, and one for a fit chosen otherwise."""
    fits, errors, marked = dict[str, Path](), [], None
    point, folds = record.chosen(), ""
    for rule, (k, i) in cv_choices(record).items():
        path, curve = record.paths[k], record.paths[k].cv
        assert curve is not None
        if (rule, k, path.lambdas[i]) == (record.rule, record.current, point.lambdas[0]):
            marked = len(fits)
        fits[RULE_NAMES[rule]], folds = path.point(i), f"{curve.n_folds:,}-fold CV"
        errors.append((curve.error[i], curve.se[i]))
    if marked is None:
        name = RULE_NAMES[record.rule] if record.rule else "Given lambda"
        marked, fits[f"{name}, options held" if name in fits else name] = len(fits), point
        errors.append(tables.cv_at_point(record))
    columns = {folds: [name + " (chosen)" * (i == marked) for i, name in enumerate(fits)]}
    columns["lambda"] = [f"{fit.lambdas[0]:.4g}" for fit in fits.values()]
    for name in tables.tuned(record):
        columns[name] = [f"{fit.tuning[name]:.4g}" for fit in fits.values()]
    unit = "groups" if point.working is None else "clusters"
    columns[unit] = [f"{sizes(record, fit)[0]:,}" for fit in fits.values()]
    if folds:
        columns[metric_name(record)], columns["s.e."] = map(numbers, zip(*errors, strict=True))
    return Table(tuple(columns), tuple(zip(*columns.values(), strict=True)), 1, marked)


def _left_out(record: Record) -> list[str]:
    grouping, point = record.grouping, record.chosen()
    names, present, excluded = grouping.labels, record.in_model(), grouping.excluded
    if point.working is not None:  # These penalties see columns.
        names, excluded = record.layout.columns, excluded[grouping.codes]
        present = grouping.unpenalized[grouping.codes]
        present[point.columns[point.coef[0] != 0]] = True
    remarks = []
    if not np.any(record.selected() & ~grouping.unpenalized):
        remarks.append("No penalised term is selected at this lambda.")
    out = [names[j] for j in np.flatnonzero(~present & ~excluded)]
    remarks.append(f"Left out: {listed(out, _MOST_NAMED, shortened) or 'none'}.")
    if excluded.any():
        barred = [names[j] for j in np.flatnonzero(excluded)]
        remarks.append(f"Excluded by an infinite weight: {listed(barred, _MOST_NAMED, shortened)}.")
    return remarks


def _on_clusters(record: Record) -> list[str]:
    point, grouping = record.chosen(), record.grouping
    if point.working is None:
        return []
    lam, rho, tie = point.lambdas[0], point.tuning["rho"], point.tuning["tie"]
    p = record.rank  # The number of sorted weights: a constant column has none.
    if grouping.unpenalized.any():
        p = int(np.count_nonzero(record.spread[~grouping.unpenalized[grouping.codes]]))
    first, second = (lam * (1 - rho), lam * rho / (p - 1)) if p > 1 else (lam, 0.0)
    scale = "standardised " * record.options["standardize"]
    remarks = [
        f"A cluster's members share the magnitude of their {scale}coefficients.",
        f"{settings({'lambda': lam, 'rho': rho})}; that is, "
        f"{settings({'lambda1': first, 'lambda2': second})}.",
        "tie = 1: no columns are tied in advance."
        if tie == 1
        else f"tie = {tie:.4g}: columns with mean |correlation| this high are tied in advance.",
    ]
    if references := [f"{name} = {level}" for name, level in record.layout.references.items()]:
        levels = listed(references, _MOST_NAMED, shortened)
        remarks.append(f"Reference levels, which matter for a penalised factor: {levels}.")
    return remarks


def _size(record: Record) -> str:
    table = criteria(record, record.chosen())
    if np.isnan(table["df"][0]):
        return f"df and BIC are not worked out beyond {DF_LIMIT:,} non-zero coefficients."
    return f"df = {round(table['df'][0], 2):g}, BIC = {table['bic'][0]:.2f}."


def _convergence(record: Record) -> str:
    """Say whether every fit that took part in the choice converged, and to what."""
    goal = "the optimum"
    if record.penalty == "lme_oscar":
        goal = "a fixed point"
    elif record.penalty in ("mcp", "scad"):
        goal = "a stationary point"
    elif (
        record.penalty == "gmc" and record.family.name != "gaussian" and record.path.tuning["theta"]
    ):
        goal = "a stationary pair"
    own = np.concatenate([path.converged for path in record.paths])
    folds = np.concatenate([own[:0], *(path.cv.converged for path in record.paths if path.cv)])
    chosen = record.chosen().converged[0]
    if chosen and own.all() and folds.all():
        where = " at every lambda" * (len(own) > 1) + ", and in every fold" * bool(len(folds))
        return f"Converged to {goal}{where}."
    places = [
        f"{np.sum(~flags):,} of {counted(len(flags), 'lambda')} {place}"
        for flags, place in ((own, "on all rows"), (folds, "in the folds"))
        if not flags.all()
    ]
    where = " at " + " and ".join(places) if places else ""
    return (
        f"NOT CONVERGED to {goal}{where}. The chosen fit {'did' if chosen else 'did not'} "
        "converge. See fit.diagnostics, and raise max_iter."
    )


def _early_stop(path: Path) -> list[str]:
    if not path.saturated:
        return []
    last = f"{path.lambdas[-1]:.4g}"
    return [f"The grid stops early, at lambda = {last}: 99% of the null deviance is explained."]
