"""Group GMC for a yes-or-no response and for counts, set against the group lasso."""

from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import options, save
from studies import cross_validated, look, show, study, summary

import grpgmc
from grpgmc.datasets import Simulation, correlated

args = options(__doc__)
repetitions = 1 if args.quick else 50

# 1. A binary response: whether a baby weighed under 2.5 kg. The folds are stratified.
births = grpgmc.datasets.birthwt(response="low")
formula = "low ~ poly(age, 3) + poly(lwt, 3) + C(race) + smoke + C(ptl) + ht + ui + C(ftv)"
low = grpgmc.fit(formula, births, family="binomial", n_jobs=1)
print(low.summary())
print("\nProbabilities:", low.predict(births.head()).round(2).tolist())

lasso = grpgmc.fit(formula, births, family="binomial", penalty="lasso", n_jobs=1)
print(grpgmc.compare({"Group lasso": lasso, "Group GMC": low}).round(3).to_string(), "\n")

figure, (path, curve) = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
low.plot_path(ax=path)
low.plot_cv(ax=curve)
figure.suptitle("Low birth weight: logistic group GMC")
save(figure, args.out, "binary_and_counts_low")

# 2. A count with an exposure. These insurance policies are simulated: the claim rate depends on
# the driver's age and the area, and not on the vehicle, the fuel or the payment plan.
rng, n = np.random.default_rng(0), 2000
policies = pd.DataFrame(
    {
        "years": rng.uniform(0.2, 3, n),
        "age": rng.uniform(18, 80, n),
        "area": rng.choice(["country", "suburb", "town"], n),
        "vehicle": rng.choice(["estate", "hatchback", "saloon", "van"], n),
        "fuel": rng.choice(["diesel", "electric", "petrol"], n),
        "plan": rng.choice(["monthly", "yearly"], n),
    }
)


def true_rate(rows: pd.DataFrame) -> pd.Series:
    """Return the claims per year from which the counts are drawn."""
    area = rows["area"].map({"country": 1, "suburb": 1.3, "town": 1.8})
    return 0.2 * area * np.exp(((rows["age"] - 55) / 35) ** 2)


policies["claims"] = rng.poisson(policies["years"] * true_rate(policies))

# The offset makes the other terms a model of claims per year.
formula = "claims ~ poly(age, 2) + area + vehicle + fuel + plan + offset(log(years))"
claims = grpgmc.fit(formula, policies, family="poisson", n_jobs=1)
print(f"\n{claims.summary()}\n")

# predict reads the exposure from the new rows, so one year gives the rate.
figure, ax = plt.subplots(figsize=(7, 4.2), layout="constrained")
for area, colour in [("town", "#d55e00"), ("suburb", "#009e73"), ("country", "#0072b2")]:
    new = pd.DataFrame({"age": np.linspace(18, 80), "area": area, "years": 1.0})
    new = new.assign(vehicle="saloon", fuel="petrol", plan="yearly")
    ax.plot(new["age"], claims.predict(new), color=colour, label=f"{area}, fitted")
    ax.plot(new["age"], true_rate(new), ":", color=colour, label=f"{area}, true")
ax.set(xlabel="Driver's age", ylabel="Claims per year", ylim=0)
ax.set_title("Simulated claims: Poisson group GMC")
ax.spines[["top", "right"]].set_visible(False)
ax.legend(frameon=False)
save(figure, args.out, "binary_and_counts_claims")


# 3. Many data sets of each family: 400 rows, and 20 groups of three columns, three of them true.
def simulate(family: str, seed: int) -> Simulation:
    """Draw one data set."""
    return correlated(400, 60, group_size=3, rho=0.5, n_active=3, family=family, seed=seed)


models = {"Lasso": grpgmc.GroupLasso, "GMC θ = 0.8": grpgmc.GroupGMC}
measures = ["Squared error", "False groups", "Missed groups"]
figure, axes = plt.subplots(2, 3, figsize=(10.5, 6), layout="constrained")
for row, family in zip(axes, ["binomial", "poisson"], strict=True):
    methods = {name: partial(cross_validated, m, family=family) for name, m in models.items()}
    scores = study("Family", [family], simulate, methods, repetitions)[measures]
    show(f"The {family} family", summary(scores))
    errors = scores["Squared error"].unstack("Method")
    print(f"\nGMC has the lower error on {(errors['GMC θ = 0.8'] < errors['Lasso']).mean():.0%}")

    # Each point is one data set: below the diagonal, GMC did better.
    row[0].axline((0, 0), slope=1, color="grey", linestyle=":")
    row[0].scatter(errors["Lasso"], errors["GMC θ = 0.8"], s=10, color="black", alpha=0.6)
    limits = (0, 1.05 * errors.max(axis=None))
    row[0].set(xlabel="Lasso", ylabel="GMC θ = 0.8", xlim=limits, ylim=limits)
    for ax, measure in zip(row[1:], measures[1:], strict=True):
        counts = scores[measure].unstack("Method")[list(models)]
        bins = np.arange(max(counts.max(axis=None), 3) + 2) - 0.5
        ax.hist(counts, bins, color=[look(name)["color"] for name in models], label=list(models))
        ax.locator_params(integer=True, min_n_ticks=1)
        ax.set(xlabel="Number of groups", ylabel="Data sets")
        ax.legend(frameon=False)
    for ax, measure in zip(row, measures, strict=True):
        ax.set_title(f"{family.capitalize()}: {measure.lower()}")
        ax.spines[["top", "right"]].set_visible(False)
save(figure, args.out, "binary_and_counts_simulation")
