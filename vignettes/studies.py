"""What the simulation studies share: scoring fits against the truth, tables and figures."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import grpgmc
from grpgmc.datasets import Simulation

Method = Callable[[Simulation], grpgmc.Results]


def cross_validated(model: type, data: Simulation, **options: Any) -> grpgmc.Results:
    """Fit a model to simulated data, and choose λ at the minimum of five-fold CV."""
    return model(data.y, data.X, data.groups, **options).fit(select="cv", folds=5, n_jobs=1)


def gmc(*thetas: float) -> dict[str, Method]:
    """Return group GMC at each θ, by name."""
    return {f"GMC θ = {t:g}": partial(cross_validated, grpgmc.GroupGMC, theta=t) for t in thetas}


RIVALS: dict[str, Method] = {
    "Lasso": partial(cross_validated, grpgmc.GroupLasso),
    "SCAD": partial(cross_validated, grpgmc.GroupSCAD),
    "MCP": partial(cross_validated, grpgmc.GroupMCP),
}


def score(fit: grpgmc.Results, data: Simulation) -> dict[str, float]:
    """Measure a fit against the coefficients that made its data."""
    coef = fit.params.drop("Intercept", errors="ignore").to_numpy()
    found, true = (np.reshape(b != 0, (len(coef), -1)).any(axis=1) for b in (coef, data.coef))
    return {
        "Squared error": np.sum((coef - data.coef) ** 2),
        "Prediction error": np.var(data.X @ (coef - data.coef)),  # ‖X(β̂ − β)‖²/n, X centred
        "F1": 2 * np.sum(found & true) / (found.sum() + true.sum()),
        "True positives": np.sum(found & true),
        "False positives": np.sum(found & ~true),
        "False groups": len(set(data.groups[found & ~true])),
        "Missed groups": len(set(data.groups[true & ~found])),
    }


def study(
    name: str,
    values: Iterable[Any],
    simulate: Callable[[Any, int], Simulation],
    methods: Mapping[str, Method],
    repetitions: int,
) -> pd.DataFrame:
    """Score every method on the same ``simulate(value, seed)``, for seeds 0, 1, 2 and so on."""
    scores = {}
    for value in values:
        for seed in range(repetitions):
            data = simulate(value, seed)
            for label, method in methods.items():
                scores[value, label, seed] = score(method(data), data)
    return pd.DataFrame(scores).T.rename_axis([name, "Method", "seed"])


def summary(scores: pd.DataFrame | pd.Series) -> Any:
    """Return the mean over seeds, with its standard error in brackets, as text."""

    def cell(values: pd.Series) -> str:
        digits = 3 if 0 < values.mean() < 0.1 else 2
        return f"{values.mean():.{digits}f} ({values.sem():.{digits}f})"

    return scores.groupby(level=[0, 1], sort=False).agg(cell)


def wide(scores: pd.Series) -> pd.DataFrame:
    """Summarise one measure, with a row per method and a column per setting."""
    table = summary(scores).unstack(0, sort=False).fillna("–")
    return table.rename(columns=lambda value: f"{table.columns.name} = {value}")


def show(title: str, table: pd.DataFrame) -> None:
    """Print a table as Markdown."""
    table = table.reset_index()
    print(f"\n{title}\n")
    for row in [table.columns, ["---"] * table.shape[1], *table.astype(str).to_numpy()]:
        print("| " + " | ".join(row) + " |")


def look(method: str) -> dict[str, Any]:
    """Return a method's line: GMC in blue, darker as θ grows, and its rivals dashed."""
    if method.startswith("GMC θ = "):
        theta = float(method.removeprefix("GMC θ = "))
        return {"color": plt.colormaps["Blues"](0.25 + 0.75 * theta), "marker": "o"}
    colour, marker = {
        "Lasso": ("#d55e00", "s"),
        "SCAD": ("#009e73", "^"),
        "MCP": ("#cc79a7", "v"),
    }.get(method, ("black", "x"))
    return {"color": colour, "marker": marker, "linestyle": "--"}


def draw(ax: Axes, scores: pd.Series, style: Callable[[str], dict[str, Any]] = look) -> None:
    """Draw each method's mean and standard error, with the settings evenly spaced."""
    settings = scores.index.unique(0)
    for method, own in scores.groupby("Method", sort=False):
        cells = own.groupby(level=0, sort=False).agg(["mean", "sem"])
        x = settings.get_indexer(cells.index)
        ax.errorbar(x, cells["mean"], cells["sem"], label=method, ms=4, lw=1.3, **style(method))
    ax.set_xticks(range(len(settings)), settings)
    ax.set(xlabel=settings.name, ylabel=scores.name)
    ax.spines[["top", "right"]].set_visible(False)


def panels(scores: pd.DataFrame, measures: Sequence[str], title: str) -> Figure:
    """Draw five measures, and the legend in a sixth panel."""
    figure, axes = plt.subplots(2, 3, figsize=(10.5, 6.2), layout="constrained")
    *plots, key = axes.flat
    for ax, measure in zip(plots, measures, strict=True):
        draw(ax, scores[measure])
        if measure.endswith("error") and scores.index.names[0] == "SNR":  # Errors go as 1/SNR².
            ax.set_yscale("log")
            ticks = [m * 10.0**e for e in range(-2, 3) for m in (1, 2, 5)]
            low, high = ax.get_ylim()
            ax.set_yticks([t for t in ticks if low <= t <= high])
            ax.yaxis.set_major_formatter("{x:g}")
            ax.minorticks_off()
    heading = f"Mean ± standard error\nof {len(scores.index.unique('seed'))} data sets"
    key.legend(*plots[0].get_legend_handles_labels(), loc="center", frameon=False, title=heading)
    key.axis("off")
    figure.suptitle(title)
    return figure
