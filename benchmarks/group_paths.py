"""The group penalties against grpreg and adelie."""

from functools import cache

import grpgmc
from benchmarks import peers
from benchmarks.measuring import Table, best_time, mean_ratio, ratio, seconds
from benchmarks.problems import MAKERS, Problem, load

_load = cache(load)
SURVIVAL = "small", "correlated", "single", "uneven"


def ours(problem: Problem, model: type, solver: str = "auto", **options: object) -> tuple:
    """Return the time from arrays to the table of coefficients, and the fit."""

    def run() -> grpgmc.Results:
        fit = model(problem.y, problem.X, problem.groups, family=problem.family, **options).fit(
            problem.lambdas, select=None, solver=solver
        )
        fit.path  # noqa: B018
        return fit

    return best_time(run, least=2)


def _certified(time: float, fit: grpgmc.Results) -> str:
    return f"{seconds(time)} ({fit.diagnostics['kkt'].max():.0e})"


def _peer(problem: Problem, run: peers.Run, convex: bool = False) -> str:
    if run.path is None:
        return "–" if run.seconds is None else f"over {seconds(run.seconds)}"
    certificate = f" ({peers.lasso_certificate(problem, run.path):.0e})" if convex else ""
    return seconds(run.seconds) + certificate + f", {len(run.path)} λ" * (len(run.path) < 100)


def _versus(table: Table, problem: Problem, pairs: list, *duels: tuple) -> None:
    """Add a row of duels, each of our (time, fit) with a peer's run and whether it is convex."""
    cells = []
    for ((time, fit), run, convex), found in zip(duels, pairs, strict=True):
        found.append((run.seconds, time))
        cells += [_certified(time, fit), _peer(problem, run, convex), ratio(run.seconds, time)]
    table.add(problem.label, *cells)


def _close(table: Table, pairs: list) -> Table:
    table.add("geometric mean", *[cell for found in pairs for cell in ("", "", mean_ratio(found))])
    return table


def gmc() -> Table:
    table = Table(
        "problem",
        "GMC, θ = 0.8",
        "grpreg MCP",
        "ratio",
        "θ = 1",
        "over θ = 0.8",
        "PDHG",
        "over grpreg",
    )
    pairs = []
    for problem in map(_load, MAKERS):
        (time, fit), run = ours(problem, grpgmc.GroupGMC), peers.grpreg(problem, "grMCP")
        hard, pdhg = ours(problem, grpgmc.GroupGMC, theta=1), ()
        if problem.name.startswith("ANOVA"):
            slow = ours(problem, grpgmc.GroupGMC, solver="pdhg")
            pdhg = _certified(*slow), ratio(slow[0], run.seconds) if run.seconds else "–"
        pairs.append((run.seconds, time))
        duel = _certified(time, fit), _peer(problem, run), ratio(run.seconds, time)
        table.add(problem.label, *duel, _certified(*hard), ratio(hard[0], time), *pdhg)
    return _close(table, [pairs])


def lasso() -> Table:
    table = Table("problem", "θ = 0", "adelie, `tol=1e-16`", "ratio", "adelie, default", "ratio")
    pairs, defaults = [], []
    for problem in map(_load, MAKERS):
        (time, fit), run = ours(problem, grpgmc.GroupLasso), peers.adelie(problem, 1e-16)
        pairs.append((run.seconds, time))
        own = f"{seconds(time)} ({peers.lasso_certificate(problem, fit.path.to_numpy()):.0e})"
        default = peers.adelie(problem, "default")
        defaults.append((default.seconds, time))
        cells = [(_peer(problem, r, True), ratio(r.seconds, time)) for r in (run, default)]
        table.add(problem.label, own, *cells[0], *cells[1])
    table.add("geometric mean", "", "", mean_ratio(pairs), "", mean_ratio(defaults))
    return table


def concave() -> Table:
    table, pairs = Table("problem", "MCP", "grpreg", "ratio", "SCAD", "grpreg", "ratio"), [[], []]
    for problem in map(_load, MAKERS):
        mcp = ours(problem, grpgmc.GroupMCP), peers.grpreg(problem, "grMCP"), False
        scad = ours(problem, grpgmc.GroupSCAD), peers.grpreg(problem, "grSCAD"), False
        _versus(table, problem, pairs, mcp, scad)
    return _close(table, pairs)


def cv() -> Table:
    table, pairs = Table("problem", "GMC, θ = 0.8", "`cv.grpreg` MCP", "ratio"), [[]]
    for problem in map(_load, MAKERS):
        timed = best_time(lambda p=problem: grpgmc.GroupGMC(p.y, p.X, p.groups).fit(p.lambdas))
        _versus(table, problem, pairs, (timed, peers.grpreg(problem, "grMCP", "cv"), False))
    return _close(table, pairs)


def _duel(problem: Problem, theta: float, penalty: str) -> tuple:
    run = peers.grpreg(problem, penalty)
    # grpreg ends its path when the fit saturates or its iterations run out.
    reached = problem.lambdas[: 100 if run.path is None else len(run.path)]
    return ours(problem._replace(lambdas=reached), grpgmc.GroupGMC, theta=theta), run, theta == 0


def _glm(family: str) -> Table:
    table = Table("problem", "θ = 0", "grpreg lasso", "ratio", "θ = 0.8", "grpreg MCP", "ratio")
    pairs = [[], []]
    for problem in (load(name, family) for name in MAKERS):
        duels = _duel(problem, 0, "grLasso"), _duel(problem, 0.8, "grMCP")
        _versus(table, problem, pairs, *duels)
    return _close(table, pairs)


def binomial() -> Table:
    return _glm("binomial")


def poisson() -> Table:
    return _glm("poisson")


def cox() -> Table:
    table, pairs = Table("problem", "GMC, θ = 0.8", "`grpsurv` MCP", "ratio"), [[]]
    for problem in (load(name, "cox") for name in SURVIVAL):
        _versus(table, problem, pairs, _duel(problem, 0.8, "grMCP"))
    return _close(table, pairs)
