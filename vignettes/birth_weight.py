"""Risk factors for birth weight: a group GMC fit, and its three rivals beside it."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import options, save

import grpgmc

args = options(__doc__)
repetitions = 3 if args.quick else 200

# 1. One call fits the whole path, and chooses λ by ten-fold cross-validation.
# Each term is a group: its columns enter or leave the model together.
births = grpgmc.datasets.birthwt()
formula = "bwt ~ poly(age, 3) + poly(lwt, 3) + C(race) + smoke + C(ptl) + ht + ui + C(ftv)"
fit = grpgmc.fit(formula, data=births)
print(fit.summary())
print("\nPredicted weights in kg:", fit.predict(births.head()).round(2).tolist(), "\n")

save(fit.plot_path().figure, args.out, "birth_weight_path")
save(fit.plot_cv().figure, args.out, "birth_weight_cv")

# 2. The data: eight risk factors, coded as 16 columns.
meanings = {
    "poly(age, 3)": "mother's age in years, as a cubic",
    "poly(lwt, 3)": "mother's weight in pounds, as a cubic",
    "C(race)": "white, black or other",
    "smoke": "smoked while pregnant",
    "C(ptl)": "earlier premature labours: 0, 1 or 2+",
    "ht": "has had hypertension",
    "ui": "has uterine irritability",
    "C(ftv)": "first-trimester physician visits: 0, 1, 2 or 3+",
}
terms = pd.DataFrame({"meaning": meanings, "columns": fit.groups.value_counts()}, list(meanings))
print(f"\nThe groups\n{terms.to_string()}")

# 3. The rivals differ by one argument. They share folds, so their errors can be compared.
penalties = {"Group lasso": "lasso", "Group SCAD": "scad", "Group MCP": "mcp", "Group GMC": "gmc"}


def fit_all(data: pd.DataFrame, seed: int = 0) -> dict[str, grpgmc.Results]:
    """Fit each penalty, with the folds that the seed gives."""
    return {
        name: grpgmc.fit(formula, data, penalty=penalty, seed=seed, n_jobs=1)
        for name, penalty in penalties.items()
    }


fits = fit_all(births)
print(f"\nBy the default rule\n{grpgmc.compare(fits).round(3).to_string()}")
lowest = {name: each.at("cv") for name, each in fits.items()}
print(f"\nAt the CV minimum\n{grpgmc.compare(lowest).round(3).to_string()}")
sparser = {name: each.at("cv_1se") for name, each in fits.items()}
print(f"\nBy the one-standard-error rule\n{grpgmc.compare(sparser).round(3).to_string()}")

figure, axes = plt.subplots(2, 2, figsize=(11, 7.5), layout="constrained")
for ax, (name, each) in zip(axes.flat, fits.items(), strict=True):
    ax.set(title=name, ylim=(-0.01, 0.24))
    each.plot_path(log=False, ax=ax)
save(figure, args.out, "birth_weight_four_paths")

# The largest λ on the grid at which a group is non-zero says how long it resists the penalty.
entries = {
    name: each.path[each.groups.index].ne(0).T.groupby(each.groups).any().idxmax(axis=1)
    for name, each in fits.items()
}
entries = pd.DataFrame(entries).sort_values("Group GMC", ascending=False)
print(f"\nThe λ at which each group enters\n{entries.round(3).to_string()}")

# 4. The CV error flatters a fit, since λ was chosen on it. So hold a quarter of the rows out
# of everything, and repeat: with 189 rows, one split says little.
rng = np.random.default_rng(0)
records = []
for split in range(repetitions):
    train = births.sample(frac=0.75, random_state=rng)
    test = births.drop(train.index)
    for name, each in fit_all(train, seed=split).items():
        error = np.mean((test["bwt"] - each.predict(test)) ** 2)
        records.append((split, name, error, len(each.selected), "C(ftv)" not in each.selected))
splits = pd.DataFrame(records, columns=["split", "penalty", "error", "groups", "no_visits"])
held_out = splits.groupby("penalty", sort=False).agg(
    mean_error=("error", "mean"),
    sd=("error", "std"),
    median=("error", "median"),
    groups=("groups", "mean"),
    visits_left_out=("no_visits", "mean"),
)
print(f"\nHeld-out squared error, {repetitions} splits\n{held_out.round(3).to_string()}")

errors = splits.pivot(index="split", columns="penalty", values="error")
gap = errors["Group GMC"] - errors["Group lasso"]
print(f"GMC less the lasso: {gap.mean():.3f}, with a standard deviation of {gap.std():.3f}")
print(f"Splits on which GMC's error is 0.35 or less: {(errors['Group GMC'] <= 0.35).mean():.1%}")
print(f"Least squares on all rows, in sample: {np.mean(fit.at(0).resid ** 2):.3f}")
