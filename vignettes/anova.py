"""Three-level factors with all two-way interactions: the effect of noise, correlation and size."""

from common import options, save
from studies import RIVALS, gmc, panels, show, study, summary, wide

import grpgmc
from grpgmc.datasets import anova

args = options(__doc__)
repetitions, fewer = (2, 1) if args.quick else (100, 40)
measures = ["Squared error", "Prediction error", "F1", "True positives", "False positives"]

# One data set: 100 rows and four factors, of which Z1, Z2 and Z1:Z2 matter.
# "as_coded" penalises the plain indicator columns, in which the true coefficients are written.
data = anova(k=4, snr=2, seed=0)
for penalty in ("lasso", "gmc"):
    fit = grpgmc.fit(
        data.formula, data.frame, penalty=penalty, interactions="as_coded", select="cv", folds=5
    )
    print(f"{penalty} selects {fit.selected}")

# The studies repeat that fit on data.X, which holds the same columns.
# Case I: less and less noise, and θ from nearly the group lasso to the most concave penalty.
noise = study(
    "SNR",
    [1, 2] if args.quick else [1, 2, 3, 4, 5],
    lambda snr, seed: anova(snr=snr, seed=seed),
    RIVALS | gmc(0.2, 0.4, 0.6, 0.8, 1),
    repetitions,
)
save(panels(noise, measures, "Case I: noise (p = 32, ρ = 0)"), args.out, "anova_snr")
show("Case I at SNR 2", summary(noise[measures]).loc[2])
for measure in measures[:3]:
    show(f"Case I: {measure}", wide(noise[measure]))

# Both methods saw the same data sets, so their difference is known better than either mean.
gap = noise.loc[2].loc["GMC θ = 0.8"] - noise.loc[2].loc["Lasso"]
gap = gap[measures].agg(["mean", "sem"]).T.set_axis(["Mean", "Standard error"], axis=1)
show("GMC θ = 0.8 less the lasso, at SNR 2", gap.rename_axis("Measure").map("{:.3f}".format))

# Case II: the variables behind factors i and j have correlation ρ^|i − j|.
methods = RIVALS | gmc(0.6)
correlation = study(
    "ρ", [0, 0.2, 0.5, 0.9], lambda rho, seed: anova(rho=rho, seed=seed), methods, fewer
)
save(panels(correlation, measures, "Case II: correlation (p = 32, SNR 2)"), args.out, "anova_rho")
show("Case II", summary(correlation[measures]))

# Case III: more factors that do not matter, until the columns far outnumber the rows.
factors = {32: 4, 200: 10} if args.quick else {32: 4, 200: 10, 512: 16}
size = study("p", factors, lambda p, seed: anova(factors[p], seed=seed), methods, fewer)
save(panels(size, measures, "Case III: columns (n = 100, SNR 2, ρ = 0)"), args.out, "anova_p")
show("Case III", summary(size[measures]))
