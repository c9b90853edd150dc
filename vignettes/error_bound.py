"""The rate in the error bound: with λ ∝ √(log J / n), the error falls as 1/√n."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import options, save
from studies import look, show

import grpgmc

args = options(__doc__)
repetitions = 3 if args.quick else 100
sizes = [100, 200, 400, 800, 1600, 3200, 6400]

# Only n changes: J = 25 groups of four columns, of which the first three matter, and σ = 1.
J = 25
groups = np.repeat(np.arange(J), 4)
active = groups < 3
coef = np.where(active, np.resize([1, -1, 0.5, -0.5], 4 * J), 0)


def estimation_errors(n: int, seed: int) -> dict[str, float]:
    """Return ‖β̂ − β‖ for each method on one data set."""
    X = grpgmc.datasets.correlated(n, 4 * J, rho=0.5, seed=seed).X
    y = X @ coef + np.random.default_rng([seed, n]).standard_normal(n)
    # The theorem sets λ, so a number is given and nothing is cross-validated.
    lam = np.sqrt(np.log(J) / n)
    fits = {
        "Lasso": grpgmc.GroupLasso(y, X, groups).fit(lam),
        "GMC θ = 0.8": grpgmc.GroupGMC(y, X, groups, theta=0.8).fit(lam),
        # An infinite weight excludes a group, and λ = 0 leaves the others unpenalised.
        "Least squares on the true groups": grpgmc.GroupLasso(
            y, X, groups, group_weights=dict.fromkeys(range(3, J), np.inf)
        ).fit(0),
    }
    return {name: np.linalg.norm(fit.params.drop("Intercept") - coef) for name, fit in fits.items()}


errors = pd.DataFrame(
    {(n, seed): estimation_errors(n, seed) for n in sizes for seed in range(repetitions)}
).T.rename_axis(["n", "seed"])
means, standard_errors = errors.groupby("n").mean(), errors.groupby("n").sem()
show("Mean estimation error", means.map("{:.3f}".format))

# A rate of 1/√n is a line of slope −½ on logarithmic axes.
slopes = {
    f"Slope from n = {start}": np.polyfit(
        np.log(means.loc[start:].index), np.log(means.loc[start:]), 1
    )[0]
    for start in (100, 400)
}
slopes = pd.DataFrame(slopes, pd.Index(means.columns, name="Method"))
show("Slopes", slopes.map("{:.3f}".format))

figure, ax = plt.subplots(figsize=(7, 4.6), layout="constrained")
for name, slope in slopes.iloc[:, 0].items():
    label = f"{name}: slope {slope:.2f}".replace("-", "−")
    ax.errorbar(sizes, means[name], standard_errors[name], label=label, ms=4, **look(name))
rate = np.sqrt(3 * np.log(J) / np.array(sizes))
ax.plot(sizes, rate, ":", color="grey", label="√(|S|·log J / n): slope −½")
ax.set(xscale="log", yscale="log", xlabel="Rows, n", ylabel="Mean of ‖β̂ − β‖")
ax.set_xticks(sizes, sizes)
ax.set_yticks([0.05, 0.1, 0.2, 0.5, 1], ["0.05", "0.1", "0.2", "0.5", "1"])
ax.minorticks_off()
ax.spines[["top", "right"]].set_visible(False)
ax.legend(frameon=False)
save(figure, args.out, "error_bound_rate")
