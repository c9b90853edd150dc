"""Move a record to another λ, rule or tuning, as far as that can be done without its rows."""

from collections.abc import Mapping

import numpy as np

from grpgmc import checks
from grpgmc.catalog import PENALTIES
from grpgmc.options import (
    Rule,
)
from grpgmc.record import Record
from grpgmc.selection.rules import CV_RULES, choose, rules_of


def moved(record: Record, to: float | Rule | None, tuning: Mapping[str, float]) -> Record:
    """Return the record at a λ or a rule's choice, with some tuned options held fixed."""
    to = target(record, to, tuning)
    if not (among := paths_with(record, tuning)):
        raise _needs_rows(f"A path for {dict(tuning)}")
    if isinstance(to, str):
        if to in CV_RULES and any(record.paths[k].cv is None for k in among):
            raise _needs_rows("Cross-validation")
        k, row = choose(record, to, among)
        return record.at_point(k, record.paths[k].point(row), to)
    current = record.path.tuning.items()
    k = max(among, key=lambda k: len(current & record.paths[k].tuning.items()))
    path = record.paths[k]
    if (place := path.row_of(to)) is not None:
        return record.at_point(k, path.point(place), None)
    if record.point is not None and (record.point.lambdas[0], record.current) == (to, k):
        return record.at_point(k, record.point, None)
    nearest = float(path.lambdas[np.abs(path.lambdas - to).argmin()])
    raise _needs_rows(f"λ = {to:g} is off the grid (the nearest is {nearest!r}), so it")


def target(record: Record, to: float | Rule | None, tuning: Mapping[str, float]) -> Rule | float:
    """Check the arguments of `Results.at`, and return the rule or λ to move to."""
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


def paths_with(record: Record, tuning: Mapping[str, float]) -> list[int]:
    """Return the paths that have these values of the tuned options."""
    return [k for k, path in enumerate(record.paths) if tuning.items() <= path.tuning.items()]


def _needs_rows(what: str) -> ValueError:
    return ValueError(
        f"{what} needs the training rows, which a fit loaded from a file does not hold. "
        "Fit the data again."
    )
