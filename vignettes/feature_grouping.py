"""Feature grouping: the figures of Suzuki and Yukawa's LME-OSCAR paper, then the diabetes data."""

from typing import Any

import common
import feature_grouping_study as study
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from sklearn.datasets import load_diabetes

import grpgmc
from grpgmc import penalties

SIGMAS = (0.05, 0.1, 0.2, 0.4, 0.7, 1)
BLUE, GREEN, ORANGE, RED, PINK = "#0072B2", "#009E73", "#E69F00", "#D55E00", "#CC79A7"
STYLES: dict[str, dict[str, Any]] = {
    "Lasso": {"color": "0.5", "marker": "v"},
    "MC penalty": {"color": PINK, "marker": "^"},
    "Fused lasso": {"color": ORANGE, "marker": "D"},
    "OSCAR": {"color": BLUE, "marker": "s"},
    "Enhanced OSCAR": {"color": GREEN, "marker": "P"},
    "LME-OSCAR, tie=1": {"color": RED, "marker": "o", "mfc": "white", "ls": "--"},
    "LME-OSCAR": {"color": RED, "marker": "o", "lw": 2.2},
    "True groups": {"color": "black", "ls": ":"},
}


def four_cases() -> Figure:
    """Draw the paper's Figure 1: in two dimensions, the LME-OSCAR penalty has four values."""
    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    ax = figure.subplots()

    def label(case: str, x: list[float]) -> str:
        return f"{case}:  Υ = {penalties.lme_oscar(x, 0.5, 0.5):g}"

    ax.fill([0, 1, 1], [0, 0, 1], color="0.85", label=label("x₁ > x₂ > 0", [2, 1]))
    ax.plot([0, 1], [0, 1], color=RED, lw=3, label=label("x₁ = x₂ > 0", [1, 1]))
    ax.plot([0, 1], [0, 0], color=BLUE, lw=3, label=label("x₁ > x₂ = 0", [1, 0]))
    ax.plot(0, 0, "ko", ms=8, label=label("x₁ = x₂ = 0", [0, 0]))
    ax.set(xlabel="x₁", ylabel="x₂", xlim=(-0.05, 1), ylim=(-0.05, 1), aspect="equal")
    ax.set_title("LME-OSCAR, λ₁ = λ₂ = 0.5")
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return figure


def contours(points: int) -> Figure:
    """Draw the paper's Figure 2, with the two penalties' contours meeting on the axes."""
    half = np.linspace(0, 2, points)
    axis, mirrored = np.append(-half[:0:-1], half), np.abs(np.arange(1 - points, points))
    curves = {
        "OSCAR": ("0.6", lambda x: penalties.oscar(x, 0.5, 0.5)),
        "Moreau-enhanced, γ = 2": (RED, lambda x: penalties.moreau_oscar(x, 0.5, 0.5, 2)),
    }
    figure = Figure(figsize=(7, 4.4), layout="constrained")
    ax = figure.subplots()
    for color, penalty in curves.values():
        quadrant = np.array([[penalty([a, b]) for a in half] for b in half])
        levels = [penalty([a, 0]) for a in (0.4, 0.8, 1.2, 1.6)]
        ax.contour(axis, axis, quadrant[mirrored][:, mirrored], levels, colors=color)
    ax.set(xlabel="x₁", ylabel="x₂", xticks=range(-2, 3), yticks=range(-2, 3), aspect="equal")
    ax.set_title("Contours, λ₁ = λ₂ = 0.5")
    lines = [Line2D([], [], color=color, label=name) for name, (color, _) in curves.items()]
    ax.legend(handles=lines, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return figure


def decibels(trials: pd.DataFrame, statistic: str) -> pd.DataFrame:
    """Return the mean or median mismatch in dB, with a row per method and a column per σ."""
    return 10 * np.log10(trials.pivot_table("mismatch", "method", "sigma", statistic, sort=False))


def mismatch_curves(means: pd.DataFrame, title: str) -> Figure:
    """Draw the paper's Figure 4."""
    figure = Figure(figsize=(10, 4.4), layout="constrained")
    axes = figure.subplots(1, 2, sharey=True)
    for ax, dataset, layout in zip(axes, "AB", ("consecutive", "interleaved"), strict=True):
        shown = means.rename({f"Fused lasso on {dataset}": "Fused lasso"})
        for method, style in STYLES.items():
            ax.plot(shown.loc[method], label=method, **style)
        ax.set(xscale="log", ylim=(-37, 4), title=f"Dataset {dataset}: {layout} groups")
        ax.set_xlabel("Noise in the columns, σ (smaller is more correlated)")
        ax.set_xticks(means.columns, [f"{sigma:g}" for sigma in means.columns])
        ax.minorticks_off()
        ax.grid(color="0.92")
    axes[0].set_ylabel("Mean mismatch (dB; lower is better)")
    axes[1].legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    figure.suptitle(title)
    return figure


def show(title: str, table: pd.DataFrame | pd.Series) -> None:
    """Print a table under its title."""
    print(f"\n{title}\n{table.round(1).to_string()}")


def simulations(quick: bool) -> dict[str, Figure]:
    """Print the simulations' tables, and return their figures."""
    sigmas, count = (SIGMAS[1::2], 1) if quick else (SIGMAS, 100)
    trials, data = study.comparison(sigmas, count), grpgmc.datasets.feature_groups(0.1)
    example = grpgmc.LMEOSCAR(data.y, data.X, **study.AS_GIVEN).fit(n_jobs=1)
    figures = {"clusters": example.plot_clusters().figure}
    print(f"Trials at each σ: {count}")
    for tuned, title in {"truth": "against the truth", "data": "from the data alone"}.items():
        means = decibels(trials[trials["tuned"] == tuned], "mean")
        show(f"Mean mismatch in dB, tuned {title}", means)
        figures[tuned] = mismatch_curves(means, f"Tuned {title}")
    usable = trials[trials["tuned"] == "data"]
    show("Median mismatch in dB, tuned from the data alone", decibels(usable, "median"))
    default = usable[usable["method"] == "LME-OSCAR"]
    failures = default.assign(above_minus_20_dB=default["mismatch"] > 0.01)
    counts = failures.groupby("sigma")[["above_minus_20_dB", "warned"]].sum()
    show("Default LME-OSCAR fits that missed, or gave a ConvergenceWarning", counts.T)
    lone = study.lone_columns((0.1, 0.4), count)
    for statistic in ("mean", "median"):
        show(f"One column of each group matters: {statistic} in dB", decibels(lone, statistic))
    wide = study.wide_convergence(max(1, count // 10))
    show(f"Default LME-OSCAR fits at 40 × 100, of {len(wide)}", wide.sum())
    return figures


def diabetes() -> dict[str, Any]:
    """Print the default fit to the diabetes data beside its rivals, and return its figures."""
    X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    fit = grpgmc.LMEOSCAR(y, X).fit(n_jobs=1)
    print(f"\n{fit.summary()}")
    fits = {
        "LME-OSCAR": fit,
        "LME-OSCAR, cv": fit.at("cv"),
        "OSCAR": grpgmc.OSCAR(y, X).fit(n_jobs=1),
        "Lasso": grpgmc.GroupLasso(y, X).fit(select="cv", n_jobs=1),
    }
    show("On the same folds", grpgmc.compare(fits)[["cv_error", "cv_se", "left_out"]])
    return {"path": fit.plot_path(log=True).figure}


def main() -> None:
    """Run the vignette."""
    options = common.options(__doc__)
    figures = {"cases": four_cases(), "contours": contours(41 if options.quick else 161)}
    for name, figure in (figures | simulations(options.quick) | diabetes()).items():
        common.save(figure, options.out, f"feature_grouping_{name}")


if __name__ == "__main__":
    main()
