"""What a user should be told about the data, once it is standardised."""

import numpy as np

from grpgmc.errors import listed, warn
from grpgmc.grouping import Grouping
from grpgmc.problem.setup import Setup


def check_setup(setup: Setup, grouping: Grouping) -> None:
    """Refuse a model with no finite fit, and warn where there is nothing to select."""
    problem = setup.problem
    response = setup.layout.response
    if not problem.null_is_finite:
        free = [grouping.labels[j] for j in grouping.unpenalized.nonzero()[0]]
        raise ValueError(
            f"The unpenalised terms ({listed(free, 8, str)}) separate {response!r}, or have a "
            "level with only zero counts or no events, so their coefficients are infinite. "
            "Penalise them, or merge levels."
        )
    if problem.norm.weights.any() and not problem.null_gradient.any():
        warn(
            f"{response!r} is constant, or has no part that the penalised terms could explain, "
            "so none is selected at any λ."
        )


def notes_on(setup: Setup, grouping: Grouping) -> tuple[str, ...]:
    """Return the summary's remarks on columns that carry no information of their own."""
    layout = setup.layout
    ranks = setup.problem.whitening.ranks
    blocks = setup.blocks
    if ranks.sum() == blocks.size:
        return layout.notes
    notes = list(layout.notes)
    if len(constant := (grouping.covered(~grouping.excluded) & (setup.spread == 0)).nonzero()[0]):
        names = [layout.columns[i] for i in constant]
        notes.append(f"Constant, so with coefficient 0: {listed(names, 8, str)}.")
    spread = setup.spread.copy()
    indicators = list(layout.indicators)
    # An interaction's indicator often repeats a parent's, which is nothing to tell of.
    spread[indicators] = setup.problem.whitening.spread[indicators]
    varying = [np.count_nonzero(spread[batch.columns], axis=1) for batch in blocks.batches]
    short = np.sort(blocks.groups[ranks < np.concatenate(varying)])
    labels = grouping.labels if blocks.shrinkage.grouping is grouping else layout.columns
    if names := [labels[j] for j in short[short >= 0]] + ["the unpenalised terms"] * bool(
        any(short < 0)
    ):
        notes.append(f"Collinear columns share their effect in: {listed(names, 8, str)}.")
    return tuple(notes)
