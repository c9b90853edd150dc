"""Wrote v2/. Those files stand for users' own: never write them again to make a test pass."""

import json
import sys
from pathlib import Path

import numpy as np

import grpgmc
from grpgmc.families import Cox, Tweedie

TERMS = "poly(age, 2) + log(lwt) + race * smoke + ui"
CASES = {
    "gaussian": (f"bwt ~ {TERMS}", {"theta": [0.4, 0.8], "ridge": [0, 1]}),
    "responses": (f"cbind(bwt, ounces) ~ {TERMS}", {"penalty": "lasso"}),
    "binomial": (f"size ~ {TERMS}", {"family": "binomial", "penalty": "mcp"}),
    "trials": (f"cbind(pounds, 12 - pounds) ~ {TERMS}", {"family": "binomial"}),
    "poisson": (f"pounds ~ {TERMS} + offset(log(age))", {"family": "poisson", "penalty": "scad"}),
    "negative_binomial": (f"excess ~ {TERMS}", {"family": "negative_binomial"}),
    "gamma": (f"bwt ~ {TERMS}", {"family": "gamma"}),
    "tweedie": (f"excess ~ {TERMS}", {"family": Tweedie(1.3)}),
    "multinomial": (f"band ~ {TERMS}", {"family": "multinomial"}),
    "cox": (f"Surv(ounces, seen) ~ {TERMS} + strata(ht)", {"family": Cox(ties="breslow")}),
    "smooth": ("wavy ~ s(age) + s(lwt) + smoke", {}),
    "filled": ("wavy ~ s(gappy) + race + ui", {"missing": "fill"}),
    "overlap": (
        "bwt ~ lwt + race + smoke + ht + ui",
        {"groups": {"a": ["lwt", "ht", "ui"], "b": ["ui", "smoke"]}, "within": 0.3},
    ),
    "signs": ("bwt ~ lwt + race + smoke + ui", {"signs": {"lwt": 1, "smoke": -1}}),
    "oscar": (f"bwt ~ {TERMS}", {"penalty": "oscar", "rho": [0, 1]}),
    "lme_oscar": ("bwt ~ lwt + log(lwt) + ui", {"penalty": "lme_oscar", "rho": 0.5, "tie": 0.9}),
}


def births():
    """Return the birth weights, with a made-up response of every kind."""
    data = grpgmc.datasets.birthwt()
    row = np.arange(len(data))
    band = np.digitize(data["bwt"] - data["ui"] / 2 - data["smoke"] / 2, [2.3, 3.0])
    return data.assign(
        size=np.where(data["bwt"] < 2.5, "small", "normal"),
        band=np.array(["light", "middle", "heavy"])[band],
        pounds=np.round(data["bwt"] * 2.2),
        ounces=np.round(data["bwt"] * 35.3) + row % 7,
        excess=np.round(np.maximum(data["bwt"] - 2.5, 0) * 10),
        seen=row % 5 > 0,
        wavy=data["bwt"] + np.cos(data["age"] / 4),
        gappy=data["age"].mask(row % 6 == 0),
    )


def fitted(name):
    formula, options = CASES[name]
    return grpgmc.fit(formula, births(), n_lambdas=8, folds=3, **options)


def answers(fit):
    """Return what a fit says, as lists of numbers."""
    new = births().iloc[::24]
    found = {
        "params": fit.params,
        "path": fit.path,
        "predictions": fit.predict(new),
        "cv_error": fit.cv["error"],
        "bic": fit.criteria["bic"],
        "lam": [fit.lam, fit.at("cv_1se").lam, fit.at("cv").lam],
    }
    family = fit.glance()["family"].item()
    if family == "gaussian":
        found["interval"] = fit.predict(new, interval=0.9)
    if family == "cox":
        found["survival"] = fit.survival(new, [80, 100, 120])
    return {name: np.asarray(values).tolist() for name, values in found.items()}


def main(folder):
    folder.mkdir(exist_ok=True)
    for name in CASES:
        fit = fitted(name)
        with (folder / f"{name}.json").open("x") as file:
            print(json.dumps(answers(fit)), file=file)
        fit.save(folder / f"{name}.grpgmc")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
