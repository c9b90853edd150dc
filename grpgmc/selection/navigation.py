"""Move a fit to another λ, rule or tuning, solving only what its record lacks."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from grpgmc import checks
from grpgmc.catalog import PENALTIES
from grpgmc.record import Record
from grpgmc.selection.estimates import with_scale
from grpgmc.selection.rules import CV_RULES, choose, rules_of
from grpgmc.selection.search import Search, at_row, row_of


def move(search: Search, to: Any, tuning: Mapping[str, Any]) -> Search:
    """Return the search at a λ or a rule's choice, with some tuned options held fixed."""
    record = search.record
    to = _checked(record, to, tuning)
    current = {k: v for k, v in record.path.tuning.items() if k not in search.derived}
    wanted = search.penalty(**(current | dict(tuning))).tuning
    if not (among := _paths_with(record, tuning if isinstance(to, str) else wanted)):
        search = search.begun([wanted])
        among = [len(record.paths)]
    if not isinstance(to, str):
        return search.at_lambda(among[0], to)
    return (search if to in CV_RULES else with_scale(search)).chosen_by(to, among)


def move_saved(record: Record, to: Any, tuning: Mapping[str, Any]) -> Record:
    """Do the same for a record without its rows, as far as it can be done."""
    to = _checked(record, to, tuning)
    if not (among := _paths_with(record, tuning)):
        raise _needs_rows(f"A path for {dict(tuning)}")
    if isinstance(to, str):
        if to in CV_RULES and any(record.paths[k].cv is None for k in among):
            raise _needs_rows("Cross-validation")
        return at_row(record, *choose(record, to, among), to)
    current = record.path.tuning.items()
    k = max(among, key=lambda k: len(current & record.paths[k].tuning.items()))
    if (row := row_of(path := record.paths[k], to)) is not None:
        return at_row(record, k, row)
    if record.point is not None and (record.point.lambdas[0], record.current) == (to, k):
        return replace(record, rule=None)
    nearest = float(path.lambdas[np.abs(path.lambdas - to).argmin()])
    raise _needs_rows(f"λ = {to:g} is off the grid (the nearest is {nearest!r}), so it")


def _checked(record: Record, to: Any, tuning: Mapping[str, Any]) -> str | float:
    for name, value in tuning.items():
        if name not in record.path.tuning:
            own = ", ".join(record.path.tuning)
            raise TypeError(f"{name} does not apply to penalty={record.penalty!r}; at takes {own}.")
        checks.number(name, value, 0)
    if to is None:
        to = record.rule or float(record.chosen().lambdas[0])
    if isinstance(to, str):
        return checks.choice("The rule", to, rules_of(PENALTIES[record.penalty].finds_clusters))
    return checks.number("lam", to, 0)


def _paths_with(record: Record, tuning: Mapping[str, Any]) -> list[int]:
    return [k for k, path in enumerate(record.paths) if tuning.items() <= path.tuning.items()]


def _needs_rows(what: str) -> ValueError:
    return ValueError(
        f"{what} needs the training rows, which a fit loaded from a file does not hold. "
        "Fit the data again."
    )
