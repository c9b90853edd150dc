"""How θ and B change prediction and selection, across correlation, noise and sample size."""

from functools import partial
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import options, save
from studies import RIVALS, cross_validated, draw, gmc, look, show, study, wide

import grpgmc
from grpgmc.datasets import Simulation, correlated

args = options(__doc__)
repetitions = 1 if args.quick else 50

# 40 equally correlated columns in ten groups, of which three matter.
# Each study moves one of ρ = 0.5, SNR 2 and n/p = 2.5, and holds the other two.
P = 40
design = partial(correlated, n=100, p=P, group_size=4, rho=0.5, structure="equal", n_active=3)
settings = {
    "ρ": ([0, 0.5, 0.9], lambda rho, seed: design(rho=rho, seed=seed)),
    "SNR": ([0.5, 1, 2, 4], lambda snr, seed: design(snr=snr, seed=seed)),
    "n/p": ([0.75, 1.5, 2.5, 10], lambda ratio, seed: design(n=int(ratio * P), seed=seed)),
}
if args.quick:
    settings = {name: (values[:2], simulate) for name, (values, simulate) in settings.items()}


def capped(data: Simulation) -> grpgmc.Results:
    """Fit with an own B: the centred X, with its singular values capped at their median.

    It lies between "gram", which keeps them all, and "diagonal", which caps them at the least.
    Only the shape of B matters: the package scales it to the share θ of what convexity allows.
    """
    _, values, directions = np.linalg.svd(data.X - data.X.mean(axis=0), full_matrices=False)
    B = np.minimum(values, np.median(values))[:, None] * directions
    return cross_validated(grpgmc.GroupGMC, data, B=B)


# A sequence of θ is tuned together with λ.
tuned = partial(cross_validated, grpgmc.GroupGMC, theta=[0, 0.4, 0.8, 1])
thetas = {"Lasso": RIVALS["Lasso"], **gmc(0.4, 0.8, 1), "θ by CV": tuned}
shapes = {"Diagonal B": partial(cross_validated, grpgmc.GroupGMC, B="diagonal"), "Own B": capped}

scores = {}
for name, (values, simulate) in settings.items():
    # These two shapes need more rows than columns, in each training fold as well.
    tall = [value for value in values if 0.8 * len(simulate(value, 0).y) > P]
    both = pd.concat(
        [
            study(name, values, simulate, thetas, repetitions),
            study(name, tall, simulate, shapes, repetitions),
        ]
    )
    # Errors differ widely between settings, so give each mean over the lasso's mean. Taking the
    # lasso's error off first makes the standard error that of the paired difference.
    error = both["Prediction error"]
    lasso = error.xs("Lasso", level="Method")
    ratio = 1 + (error - lasso).div(lasso.groupby(name).mean(), level=name)
    scores[name] = both.assign(
        **{"Prediction error / lasso's": ratio.reorder_levels(error.index.names)}
    )

measures = ["Prediction error / lasso's", "False groups", "Missed groups"]


def style(method: str) -> dict[str, Any]:
    """Return a method's line, with colours for the two other shapes of B."""
    own = {"Diagonal B": ("#cc79a7", "v"), "Own B": ("#009e73", "^")}
    if method in own:
        return dict(zip(("color", "marker"), own[method], strict=True))
    return look(method)


for file, title, methods in [
    ("theta", 'Choosing θ, with B = "gram"', list(thetas)),
    ("b", 'Choosing B at θ = 0.8 (blue is the default, "gram")', ["Lasso", "GMC θ = 0.8", *shapes]),
]:
    figure, axes = plt.subplots(3, 3, figsize=(10.5, 8.5), sharey="row", layout="constrained")
    for column, table in zip(axes.T, scores.values(), strict=True):
        for ax, measure in zip(column, measures, strict=True):
            draw(ax, table.loc[table.index.isin(methods, "Method"), measure], style)
            ax.label_outer()
    key = axes[0, 0].get_legend_handles_labels()
    figure.legend(*key, loc="outside lower center", ncols=len(methods), frameon=False)
    figure.suptitle(f"{title}\nMean ± standard error of {repetitions} data sets; lower is better")
    save(figure, args.out, f"choosing_theta_and_b_{file}")

for measure in measures:
    table = pd.concat([wide(each[measure]) for each in scores.values()], axis=1)
    show(measure, table.T.rename_axis("Setting"))

# What a full run supports: keep θ = 0.8 and B = "gram" to select groups, and lower θ to 0.4 where
# prediction counts too. With a weak signal the lasso predicts better. With many rows per column,
# "diagonal" predicts best, but keeps more false groups.
