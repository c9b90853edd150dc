"""How often tests and intervals err after selection, for each family, beside the naive refit."""

from itertools import count, product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import options, save
from inference_study import FDR, MISSES, OUTCOMES, SCENARIOS, SHAPES, Scenario, measure
from studies import show

import grpgmc

args = options(__doc__)
repetitions, hard_repetitions = (1, 1) if args.quick else (12, 40)
scenarios = ["Strong"] if args.quick else list(SCENARIOS)
seeds = count()  # Every data set has its own, so that pooled standard errors are right.
MEASURES = ["FDR", "Naive FDR", "Misses", "Naive misses", "Power", "Refused"]


def summary(scores: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Return percentages, with their simulation errors in brackets."""

    def cell(values: pd.Series) -> str:
        return f"{100 * values.mean():.1f} ({100 * values.sem():.1f})" if values.count() else "–"

    return scores[MEASURES].astype(float).groupby(by, sort=False).agg(cell)


# 1. Every family, on narrow and wide data, in five scenarios.
cells = product(SHAPES, OUTCOMES, scenarios, range(repetitions))
scores = pd.DataFrame(
    {
        (shape, name, scenario, i): measure(name, SHAPES[shape], SCENARIOS[scenario], next(seeds))
        for shape, name, scenario, i in cells
    }
).T.rename_axis(["Data", "Response", "Scenario", "Repetition"])
show("By response, over all scenarios", summary(scores, ["Data", "Response"]))
show("By scenario, over all responses", summary(scores, ["Data", "Scenario"]))

figure, axes = plt.subplots(2, 2, figsize=(10, 7), sharex=True, sharey=True, layout="constrained")
titles = {"FDR": "false discoveries at q ≤ 0.1", "Misses": "95% intervals that miss"}
for row, shape in zip(axes, SHAPES, strict=True):
    means = scores.loc[shape].astype(float).groupby(["Response", "Scenario"], sort=False).mean()
    places = pd.Index(OUTCOMES).get_indexer(means.index.get_level_values("Response"))
    places = places + np.tile(np.linspace(-0.2, 0.2, len(scenarios)), len(OUTCOMES))
    panels = ("FDR", "Naive FDR", FDR), ("Misses", "Naive misses", MISSES)
    for ax, (ours, theirs, target) in zip(row, panels, strict=True):
        ax.axvline(100 * target, color="grey", linestyle=":", label="Promised")
        ax.plot(100 * means[theirs], places, "x", color="#d55e00", ms=4, label="Naive refit")
        ax.plot(100 * means[ours], places, "o", color="#0072b2", ms=4, label="test, conf_int")
        ax.set_title(f"{shape} data: {titles[ours]}")
        ax.spines[["top", "right"]].set_visible(False)
axes[0, 0].set_yticks(range(len(OUTCOMES)), OUTCOMES)
axes[0, 0].invert_yaxis()
axes[0, 1].legend(frameon=False, loc="center right")
figure.supxlabel(f"Per cent. Each point is one scenario, and the mean of {repetitions} data sets.")
save(figure, args.out, "inference_errors")

# 2. Harder cases, and cases that break an assumption.
HARD = {
    "The lasso, which selects more noise": ("Gaussian", 150, Scenario(1, model=grpgmc.GroupLasso)),
    "Binary, 100 rows": ("Binary", 150, Scenario(3, rows=100)),
    "20 row groups": ("Gaussian", 150, Scenario(2, clustered=True, rows=100)),
    "All columns correlated at 0.5 or more": ("Gaussian", 150, Scenario(2, common=0.5)),
    "50 true groups of 150": ("Gaussian", 150, Scenario(1, true_groups=50, common=0.5)),
    "Narrow, unequal variances": ("Gaussian", 10, Scenario(0, unequal_variance=True)),
    "Narrow, row groups not given": ("Gaussian", 10, Scenario(0, clustered=True, declared=False)),
}
hard = {
    (case, i): measure(*HARD[case], next(seeds))
    for case, i in product(HARD, range(hard_repetitions))
}
show("Harder cases", summary(pd.DataFrame(hard).T.rename_axis(["Case", "Repetition"]), ["Case"]))
