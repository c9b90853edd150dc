"""Move a fit to another λ, rule or tuning, solving only what its record lacks."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from grpgmc import checks
from grpgmc.record import Record
from grpgmc.selection.rules import CV_RULES, rules_of
from grpgmc.selection.search import Search, chosen_by, warn_unconverged


def move(record: Record, search: Search | None, to: Any, tuning: Mapping[str, Any]) -> Record:
    """Return the record at a λ or a rule's choice, with some tuned options held fixed."""
    if to is None:
        to = record.rule or float(record.chosen().lambdas[0])
    for name, value in tuning.items():
        if name not in record.path.tuning:
            own = ", ".join(record.path.tuning) or "no option"
            raise TypeError(f"{name} does not apply to penalty={record.penalty!r}; at takes {own}.")
        checks.number(name, value, 0)
    if isinstance(to, str):
        checks.choice("The rule", to, rules_of(record.path.working is not None))
    else:
        to, tuning = checks.number("lam", to, 0), {**record.path.tuning, **tuning}
    known = {id(part) for path in record.paths for part in (path.lambdas, path.cv)}
    among = [k for k, path in enumerate(record.paths) if tuning.items() <= path.tuning.items()]
    if not among:
        search = _needed(search, f"A path for {dict(tuning)}")
        with search.running() as control:
            added = search.trace([{**record.path.tuning, **tuning}], control)
        record, among = replace(record, paths=record.paths + added), [len(record.paths)]
    if isinstance(to, str):
        record = _to_rule(record, search, to, among)
    else:
        record = _to_lambda(replace(record, current=among[0], rule=None), search, to)
    warn_unconverged([p for p in record.paths if not {id(p.lambdas), id(p.cv)} <= known])
    return record


def _to_rule(record: Record, search: Search | None, rule: str, among: list[int]) -> Record:
    lacks_cv = rule in CV_RULES and any(record.paths[k].cv is None for k in among)
    if lacks_cv or (rule not in CV_RULES and search is not None):
        search = _needed(search, "Cross-validation")
        with search.running() as control:
            record = search.scored(record, rule, among, control)
    return chosen_by(record, rule, among)


def _to_lambda(record: Record, search: Search | None, lam: float) -> Record:
    path = record.path
    if len(on_grid := np.isclose(path.lambdas, lam, rtol=1e-12, atol=0).nonzero()[0]):
        return replace(record, point=path.point(on_grid[0]))
    if record.point is not None and (record.point.lambdas[0], record.point.tuning) == (
        lam,
        path.tuning,
    ):
        return record
    nearest = float(path.lambdas[np.abs(path.lambdas - lam).argmin()])
    search = _needed(search, f"λ = {lam:g} is off the grid (the nearest is {nearest!r}), so it")
    with search.running() as control:
        point = search.tracer.point(search.penalty(**path.tuning), path, lam, control)
    warn_unconverged([point])
    return replace(record, point=point)


def _needed(search: Search | None, what: str) -> Search:
    if search is None:
        raise ValueError(
            f"{what} needs the training rows, which a fit loaded from a file does not hold. "
            "Fit the data again."
        )
    return search
