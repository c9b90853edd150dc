"""What the penalties look like in one and two dimensions, and what they do to an estimate."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import options, save
from studies import look, show

import grpgmc
from grpgmc.penalties import group_gmc

args = options(__doc__)
points = 13 if args.quick else 81

# 1. One coefficient, one column of unit variance and λ = 1. Then λBᵀB = θXᵀX says B = √θ.
figure, (shape, rule) = plt.subplots(1, 2, figsize=(10.5, 4.2), layout="constrained")
grid = np.linspace(-5, 5, points)
thetas = {"Lasso": 0, "GMC θ = 0.2": 0.2, "GMC θ = 0.5": 0.5, "GMC θ = 0.8": 0.8}
for name, theta in thetas.items():
    values = [group_gmc([beta], None, [[np.sqrt(theta)]]) for beta in grid]
    shape.plot(grid, values, label=name, **look(name) | {"marker": ""})
shape.set(title="The penalty", xlabel="Coefficient β", ylabel="Penalty")

# Where the penalty is flat it does not shrink. To see it, fit y = z·x: least squares gives z.
x = np.resize([-1.0, 1], (20, 1))
models = {name: (grpgmc.GroupGMC, {"theta": theta}) for name, theta in thetas.items()}
models |= {"SCAD": (grpgmc.GroupSCAD, {}), "MCP": (grpgmc.GroupMCP, {})}


def estimates(zs: np.ndarray) -> pd.DataFrame:
    """Return each model's coefficient at λ = 1, with a row per least-squares estimate."""
    columns = {
        name: [model(z * x[:, 0], x, **own).fit(lam=1).params["x0"] for z in zs]
        for name, (model, own) in models.items()
    }
    return pd.DataFrame(columns, pd.Index(zs, name="Least squares"))


rule.axline((0, 0), slope=1, color="grey", linestyle=":", label="Least squares")
for name, curve in estimates(np.linspace(0.05, 5.05, points)).items():
    rule.plot(curve, label=name, **look(name) | {"marker": ""})
rule.set(title="The estimate at λ = 1", xlabel="Least-squares estimate", ylabel="Estimate")
for ax in (shape, rule):
    ax.legend(frameon=False)
    ax.spines[["top", "right"]].set_visible(False)
save(figure, args.out, "penalty_shapes_1d")
show("Estimates at λ = 1", estimates(np.array([0.5, 1.5, 3, 5])).map("{:.2f}".format))

# 2. Two coefficients, whose columns have correlation 0.6. B enters through BᵀB alone.
theta, gram = 0.8, np.array([[1, 0.6], [0.6, 1]])
shapes = {
    "Lasso: B = 0": np.zeros((2, 2)),
    'GMC, B = "diagonal" (MCP)': np.sqrt(theta * np.linalg.eigvalsh(gram)[0]) * np.eye(2),
    'GMC, B = "gram"': np.linalg.cholesky(theta * gram).T,
}
groupings = {"Two groups": ["a", "b"], "One group": ["a", "a"]}

grid = np.linspace(-3, 3, points)
figure, axes = plt.subplots(2, 3, figsize=(10.5, 6.8), layout="constrained")
corners = {}
for row, (grouping, groups) in zip(axes, groupings.items(), strict=True):
    for ax, (name, B) in zip(row, shapes.items(), strict=True):
        values = [[group_gmc([a, b], groups, B) for a in grid] for b in grid]
        filled = ax.contourf(grid, grid, values, np.arange(0, 6.1, 0.3), cmap="YlGnBu")
        ax.contour(filled, colors="black", linewidths=0.3)
        ax.set(xlabel="β₁", ylabel="β₂", aspect="equal")
        ax.set_title(f"{grouping}\n{name}", fontsize=10)
        corners[grouping, name] = {
            f"At {beta}": f"{group_gmc(beta, groups, B):.2f}" for beta in [(1, 0), (1, 1), (1, -1)]
        }
figure.colorbar(filled, ax=axes, label="Penalty", shrink=0.6, ticks=range(7))
save(figure, args.out, "penalty_shapes_2d")
show("The penalty", pd.DataFrame(corners).T.rename_axis(["Grouping", "Penalty"]))
