"""The study that each family's vignette runs: group GMC against the group lasso."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from studies import cross_validated, look, show, study, summary

import grpgmc
from grpgmc.datasets import Simulation, correlated

MODELS = {"Lasso": grpgmc.GroupLasso, "GMC θ = 0.8": grpgmc.GroupGMC}
MEASURES = ["Squared error", "False groups", "Missed groups"]


def against_lasso(family: str, rows: int, repetitions: int, axes: Sequence[Axes]) -> None:
    """Print and draw the scores on data with 20 groups of three columns, three of them true."""

    def simulate(family: str, seed: int) -> Simulation:
        return correlated(rows, 60, 3, rho=0.5, n_active=3, family=family, seed=seed, n_classes=3)

    methods = {name: partial(cross_validated, m, family=family) for name, m in MODELS.items()}
    scores = study("Family", [family], simulate, methods, repetitions)[MEASURES]
    show(f"The {family} family", summary(scores))
    errors = scores["Squared error"].unstack("Method")
    print(f"\nGMC has the lower error on {(errors['GMC θ = 0.8'] < errors['Lasso']).mean():.0%}")

    # Each point is one data set: below the diagonal, GMC did better.
    axes[0].axline((0, 0), slope=1, color="grey", linestyle=":")
    axes[0].scatter(errors["Lasso"], errors["GMC θ = 0.8"], s=10, color="black", alpha=0.6)
    limits = (0, 1.05 * errors.max(axis=None))
    axes[0].set(xlabel="Lasso", ylabel="GMC θ = 0.8", xlim=limits, ylim=limits)
    for ax, measure in zip(axes[1:], MEASURES[1:], strict=True):
        counts = scores[measure].unstack("Method")[list(MODELS)]
        bins = np.arange(max(counts.max(axis=None), 3) + 2) - 0.5
        ax.hist(counts, bins, color=[look(name)["color"] for name in MODELS], label=list(MODELS))
        ax.locator_params(integer=True, min_n_ticks=1)
        ax.set(xlabel="Number of groups", ylabel="Data sets")
        ax.legend(frameon=False)
    for ax, measure in zip(axes, MEASURES, strict=True):
        ax.set_title(f"{family.capitalize()}: {measure.lower()}")
        ax.spines[["top", "right"]].set_visible(False)
