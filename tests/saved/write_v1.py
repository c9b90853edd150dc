"""Wrote v1/. Those files stand for users' own: never write them again to make a test pass."""

import json
import sys
from pathlib import Path

import numpy as np

import grpgmc

TERMS = "poly(age, 2) + bs(lwt, df=4) + C(race) * smoke + ns(age, 2):ui + C(ftv, Sum) + log(lwt)"
RESPONSES = {"gaussian": "bwt", "binomial": "size", "poisson": "pounds"}


def main(folder):
    data = grpgmc.datasets.birthwt()
    data["size"] = np.where(data["bwt"] < 2.5, "small", "normal")
    data["pounds"] = np.round(data["bwt"] * 2.2)
    new = data[["age", "lwt", "race", "smoke", "ui", "ftv"]].iloc[::24].to_dict("list")
    cases = [(p, f) for p in ("gmc", "lasso", "mcp", "scad") for f in RESPONSES]
    own = {"gmc": {"theta": [0.4, 0.8]}, "oscar": {"rho": [0, 1]}}
    own["lme_oscar"] = {"rho": 0.5, "tie": [1, 0.5]}
    folder.mkdir(exist_ok=True)
    for penalty, family in [*cases, ("oscar", "gaussian"), ("lme_oscar", "gaussian")]:
        options = {"penalty": penalty, "family": family, **own.get(penalty, {})}
        fit = grpgmc.fit(f"{RESPONSES[family]} ~ {TERMS}", data, n_lambdas=6, folds=3, **options)
        if penalty in ("gmc", "oscar"):
            fit = fit.at(0.1 * fit.lambda_max)
        expected = {
            "new": new,
            "predictions": fit.predict(new).tolist(),
            "params": fit.params.to_dict(),
            "selected": fit.selected,
            "lam": fit.lam,
            "tuning": fit.tuning,
            "cv_error": fit.cv["error"].tolist(),
            "bic": fit.criteria["bic"].tolist(),
            "lam_1se": fit.at("cv_1se").lam,
        }
        if family == "binomial":
            expected["classes"] = fit.predict(new, kind="class").tolist()
        with (folder / f"{penalty}-{family}.json").open("x") as file:
            print(json.dumps(expected), file=file)
        fit.save(folder / f"{penalty}-{family}.grpgmc")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
