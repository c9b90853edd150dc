"""The semismooth Newton iteration along a path, and its safeguards.

It never sees the loss. It asks its caller for the gradient at z or for fresh curvature, so
one compiled iteration serves every family, and dense and sparse data alike.

With β alone (lasso, MCP, SCAD) a step must lower the objective. With β and v there is no
objective to lower: full steps go on while they keep finding smaller residuals. When they
stall, the iteration returns to its best point and takes proximal-point steps, whose damping
rises until Newton's method solves them and falls as it does.
"""

import math

from grpgmc.compiling import inner
from grpgmc.solvers.dense import assign, clear
from grpgmc.solvers.newton.direction import find_step, learn, limit_step
from grpgmc.solvers.newton.factor import complete, discard, synchronise
from grpgmc.solvers.newton.point import measure, move, predict, remember
from grpgmc.solvers.newton.state import (
    ANCHOR,
    BASE_RESIDUAL,
    BASE_U,
    BEST_U,
    CURVATURE,
    DONE,
    EVALUATE,
    MEMORY,
    RESIDUAL,
    RESUME,
    STEP,
    State,
    U,
    Z,
)

BUDGET = 4e8  # Multiplications between two returns to Python, where Ctrl-C is noticed.
PATIENCE = 6  # Steps without a smaller residual that count as a stall.

# Why a point is evaluated, where it is not a trial step.
TRIAL, START, RESTART, NOWHERE = range(4)


@inner
def respond(state: State) -> None:
    """Take the answer to the last request, and go on to the next request."""
    s = state.scalars[0]
    if s.request == EVALUATE:
        s.request = judge(state)
        if s.request == EVALUATE:
            move(state, s.length)
        if s.request != RESUME and (s.request != CURVATURE or s.refresh_cost > 0.0):
            return
    if s.request == CURVATURE:
        discard(state)
    s.request = RESUME
    while True:
        synchronise(state)
        if not complete(state, BUDGET):
            return
        if find_step(state):
            break
        s.remembered = 0
    assign(state.vectors[BASE_U], 1.0, state.vectors[U])
    assign(state.vectors[BASE_RESIDUAL], 1.0, state.vectors[RESIDUAL])
    limit_step(state)
    s.base, s.changed, s.trusted, s.request = s.objective, False, TRIAL, EVALUATE
    s.age += 1
    move(state, s.length)


@inner
def judge(state: State) -> int:
    """Decide on the point just evaluated, and return the next request."""
    s, vectors = state.scalars[0], state.vectors
    before = s.merit
    if s.trusted == NOWHERE:
        return next_lambda(state)
    measure(state)
    spent = state.iterations[s.index] >= s.max_iter
    if s.damping > 0.0 and (s.kkt <= s.tol or s.merit <= 0.1 * drag(state)):
        s.damping = s.damping / 4.0 if s.damping > 1e-7 else 0.0
        s.trusted, s.best = RESTART, math.inf
        assign(vectors[ANCHOR], 1.0, vectors[Z])
        measure(state)
    if s.kkt <= s.tol or (spent and s.trusted != TRIAL):
        assign(state.solutions[s.index], 1.0, vectors[Z])
        s.base = s.objective
        remember(state, s.lam)
        return next_lambda(state)
    if spent:
        return restart(state, BEST_U)
    state.iterations[s.index] += 1
    if s.sides == 1:
        if not s.objective <= s.base + 1e-13 * (abs(s.base) + abs(s.loss)):
            if s.trusted == TRIAL:
                return backtrack(state)
            if s.trusted == START and s.kkt > 1.0:
                return retreat(state)
        s.best = math.inf
    if s.merit < 0.9 * s.best:
        s.best, s.stalled = s.merit, 0
        if s.damping == 0.0 or s.trusted != TRIAL:
            assign(vectors[BEST_U], 1.0, vectors[U])
            assign(vectors[ANCHOR], 1.0, vectors[Z])
    else:
        s.stalled += 1
        if s.stalled > PATIENCE or not s.merit < math.inf:
            lost = s.damping == 0.0 and not s.best < 1e-3 * s.lam**2 * state.steps[0]
            s.damping = max(8.0 * s.damping, 0.01)
            return retreat(state) if lost else restart(state, BEST_U)
    if s.trusted == RESTART:
        return CURVATURE
    if s.trusted == START:
        s.remembered = 0
    else:
        learn(state)
        # A fresh factor would gain more than two digits a step.
        if not s.changed or s.stalled > 1:
            s.overdue += min(1.0, max(0.0, 1.0 + math.log10(s.merit / before + 1e-300) / 5.0))
    return CURVATURE if is_overdue(state) else RESUME


@inner
def is_overdue(state: State) -> bool:
    """Tell whether the steps lost to an old factor have cost as much as a new one."""
    s = state.scalars[0]
    # Where the factor leaves slots out, Anderson's history matters more, and a renewal clears it.
    lost_history = MEMORY * (len(state.first) < s.width)
    return s.overdue > s.refresh_cost + s.n_rows / 50.0 + lost_history


@inner
def drag(state: State) -> float:
    """Return the squared size of the proximal term, on the scale of the merit."""
    s, z, anchor = state.scalars[0], state.vectors[Z], state.vectors[ANCHOR]
    total = 0.0
    for j in range(len(state.weights)):
        for i in range(state.bounds[j], state.bounds[j + 1]):
            total += (z[i] - anchor[i]) ** 2 / state.steps[j]
    return total * s.damping**2


@inner
def backtrack(state: State) -> int:
    """Shorten a step that raised the objective, or start again with a fresh factor."""
    s = state.scalars[0]
    s.overdue += 1.0
    if s.length > s.crossing > 0.0:
        s.length = max(s.crossing, 0.3 * s.length)
    elif s.age > 1 and (s.length < 0.05 or is_overdue(state)):
        return restart(state, BASE_U)
    else:
        s.length *= 0.3
    return EVALUATE


@inner
def restart(state: State, source: int) -> int:
    """Go back to a stored point."""
    s = state.scalars[0]
    assign(state.vectors[BASE_U], 1.0, state.vectors[source])
    clear(state.vectors[STEP])
    s.trusted, s.best = RESTART, math.inf
    return EVALUATE


@inner
def retreat(state: State) -> int:
    """Go back to the solution at the last λ, when the prediction led astray."""
    state.scalars[0].known = 1
    assign(state.vectors[ANCHOR], 1.0, state.differences[0])
    predict(state)
    return restart(state, BASE_U)


@inner
def next_lambda(state: State) -> int:
    """Move on to the next λ, from a prediction of its solution."""
    s = state.scalars[0]
    s.index += 1
    if s.index == len(state.lambdas):
        return DONE
    if s.damping > 0.0:
        s.overdue = math.inf
    s.lam, s.damping, s.trusted, s.best = state.lambdas[s.index], 0.0, START, math.inf
    predict(state)
    return EVALUATE
