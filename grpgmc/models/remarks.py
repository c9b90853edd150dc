"""What a user should be told about the data, once it is standardised."""

import numpy as np

from grpgmc.errors import listed, warn
from grpgmc.grouping import Grouping
from grpgmc.problem.likelihood import Likelihood
from grpgmc.problem.setup import Setup


def check_setup(setup: Setup, grouping: Grouping) -> None:
    """Refuse a model with no finite fit, and warn where there is nothing to select."""
    problem, response = setup.problem, setup.layout.response
    if isinstance(problem, Likelihood) and not problem.null_is_finite:
        free = [grouping.labels[j] for j in grouping.unpenalized.nonzero()[0]]
        raise ValueError(
            f"The unpenalised terms ({listed(free, 8, str)}) separate {response!r}, or have a "
            "level with only zero counts, so their coefficients are infinite. Penalise them, or "
            "merge levels."
        )
    if len(problem.whitening.norm.weights) and not problem.null_gradient.any():
        warn(
            f"{response!r} is constant, or has no part that the penalised terms could explain, "
            "so none is selected at any λ."
        )


def notes_on(setup: Setup, grouping: Grouping, by_column: bool) -> tuple[str, ...]:
    """Return the summary's remarks on columns that carry no information of their own."""
    layout, whitening, blocks = setup.layout, setup.problem.whitening, setup.blocks
    if whitening.ranks.sum() == len(layout.columns):
        return layout.notes
    notes, used = list(layout.notes), ~grouping.excluded[grouping.codes]
    constant = used & (setup.spread == 0)
    if constant.any():
        names = [layout.columns[i] for i in constant.nonzero()[0]]
        notes.append(f"Constant, so with coefficient 0: {listed(names, 8, str)}.")
    codes = np.arange(len(used)) if by_column else grouping.codes
    varying = np.bincount(codes[used & ~constant], minlength=codes.max() + 1)
    penalised = blocks.groups >= 0
    short = blocks.groups[penalised & (whitening.ranks < varying[blocks.groups])]
    names = [(layout.columns if by_column else grouping.labels)[j] for j in short]
    if not penalised.all() and whitening.ranks[0] < np.sum(
        grouping.unpenalized[grouping.codes] & ~constant
    ):
        names.append("the unpenalised terms")
    if names:
        notes.append(f"Collinear columns share their effect in: {listed(names, 8, str)}.")
    return tuple(notes)
