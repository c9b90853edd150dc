"""An additive model: find two curves and one factor among twenty correlated variables."""

import matplotlib.pyplot as plt
from common import options, save
from studies import RIVALS, gmc, panels, show, study, summary

import grpgmc
from grpgmc.datasets import additive

args = options(__doc__)
repetitions = 2 if args.quick else 50
measures = ["Squared error", "Prediction error", "F1", "True positives", "False positives"]

# One data set. Its formula has ten cubics, poly(X1, 3) and so on, and ten three-level factors.
data = additive(n=100, snr=4, seed=0)
fits = {
    penalty: grpgmc.fit(data.formula, data.frame, penalty=penalty, select="cv", folds=5)
    for penalty in ("lasso", "gmc")
}
for penalty, fit in fits.items():
    print(f"{penalty} selects {fit.selected}")

# A cubic's coefficients are hard to read, so draw the three true terms' fitted effects.
figure, axes = plt.subplots(1, 3, figsize=(10.5, 3.4), layout="constrained")
fits["gmc"].plot_terms(["poly(X3, 3)", "poly(X6, 3)", "X11"], ax=axes)
figure.suptitle("Group GMC's fitted effects over partial residuals (one data set, SNR 4)")
save(figure, args.out, "additive_terms")

# Many data sets, from much noise to little. Here the columns are the plain powers in data.X,
# so that the estimates can be set against the true coefficients.
scores = study(
    "SNR",
    [1, 2] if args.quick else [1, 2, 3, 4, 5],
    lambda snr, seed: additive(snr=snr, seed=seed),
    RIVALS | gmc(0.8),
    repetitions,
)
save(panels(scores, measures, "The additive model (n = 100, p = 50)"), args.out, "additive_snr")
show("Means, with standard errors", summary(scores[measures]))
