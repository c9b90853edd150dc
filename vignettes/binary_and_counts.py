"""Group GMC for a yes-or-no response and for counts, set against the group lasso."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from against_lasso import against_lasso
from common import options, save

import grpgmc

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

# 3. Many simulated data sets of each family.
figure, axes = plt.subplots(2, 3, figsize=(10.5, 6), layout="constrained")
for row, family in zip(axes, ["binomial", "poisson"], strict=True):
    against_lasso(family, 400, repetitions, row)
save(figure, args.out, "binary_and_counts_simulation")
