"""The semismooth Newton iteration along a path, and its safeguards.

It never sees the loss. It asks its caller for the gradient at z or for fresh curvature, so
one compiled iteration serves every family, and dense and sparse data alike.

With β alone (lasso, MCP, SCAD) a step must lower the objective. With β and v there is no
objective to lower: full steps go on while they keep finding smaller residuals. When they
stall, the iteration returns to a sound point and takes proximal-point steps, whose damping
rises until Newton's method solves them and falls as it does.
"""

import math
from typing import Any

from grpgmc.arrays import Matrix, Vector
from grpgmc.compiling import inner, kernel
from grpgmc.solvers.dense import BAND, add_band, assign, clear
from grpgmc.solvers.newton.direction import find_step, learn, limit_step
from grpgmc.solvers.newton.factor import complete, discard, synchronise
from grpgmc.solvers.newton.point import measure, move, predict, remember
from grpgmc.solvers.newton.state import (
    ANCHOR,
    BASE_RESIDUAL,
    BASE_U,
    BEST_U,
    CURVATURE,
    DIFFERENCES,
    DONE,
    EVALUATE,
    GRADIENT,
    MEMORY,
    RESIDUAL,
    RESUME,
    ROOM,
    SPARE,
    STEP,
    Course,
    Factor,
    State,
    U,
    Z,
)

BUDGET = 4e8  # Multiplications between two returns to Python, where Ctrl-C is noticed.
PATIENCE = 6  # Steps without a smaller residual that count as a stall.

# Why a point is evaluated: a trial step, a prediction for a new λ, or a return to an old point.
TRIAL, START, RESTART = range(3)
# Requests that the iteration answers itself.
ADVANCE, RETREAT, TO_BASE, TO_BEST = range(DONE + 1, DONE + 5)


@kernel
def iterate(arrays: Any, factor_arrays: Any, course_arrays: Any, quadratic: Any) -> int:
    """Iterate until Python is needed, and return the request. A quadratic loss is evaluated here.

    numba reads plain tuples much faster than named ones, so they are named only here.
    """
    s, vectors, (gram, shape, c) = arrays[0][0], arrays[2], quadratic
    state, factor, course = (
        State(s, arrays[1], vectors),
        Factor(*factor_arrays),
        Course(*course_arrays),
    )
    s.work, request = 0.0, s.request
    while s.work <= BUDGET:
        if request == EVALUATE:
            if len(c):
                evaluate(s, vectors, gram, shape, c)
            request = judge(state, course)
            if request == CURVATURE and s.refresh_cost > 0.0:
                break
        if request == ADVANCE:
            if s.index >= s.given:
                assign(course.solutions[s.index], 1.0, vectors[Z])
                s.base = s.objective
            else:
                assign(vectors[Z], 1.0, course.solutions[s.index])
                s.lam = course.lambdas[s.index]
            remember(state)
            s.index += 1
            if s.index == len(course.lambdas):
                return DONE
            if s.index < s.given:
                continue
        if request >= ADVANCE:
            set_out(state, request, course.lambdas[s.index])
        elif request != EVALUATE:
            if request == CURVATURE:
                discard(state)
            request = RESUME
            if not synchronise(state, factor):
                request = ROOM
                break
            if not complete(state, factor, BUDGET):
                break
            if not find_step(state, factor):
                s.remembered = 0
                continue
            assign(vectors[BASE_U], 1.0, vectors[U])
            assign(vectors[BASE_RESIDUAL], 1.0, vectors[RESIDUAL])
            limit_step(state)
            s.base, s.changed, s.reason = s.objective, False, TRIAL
            s.age += 1
        move(state)
        request = EVALUATE
        if not len(c):
            break
    s.request = request
    return request


@inner
def evaluate(s: Any, vectors: Matrix, gram: Matrix, shape: Matrix, c: Vector) -> None:
    """Set the gradient to Gβ − c + M(v − β) and M(v − β), and the loss."""
    z, gradient, gap, width = vectors[Z], vectors[GRADIENT], vectors[SPARE], len(c)
    first, second, v = gradient[:width], gradient[width : s.sides * width], z[width:]
    clear(gradient)
    for i in range(len(second)):
        gap[i] = s.cross * (v[i] - z[i])
    for start in range(0, width, BAND):
        add_band(first, z, gram, start)
        if s.sides == 2:
            add_band(second, gap, shape, start)
    loss = 0.0
    for i in range(width):
        loss += z[i] * (0.5 * first[i] - c[i])
        first[i] += (second[i] if s.sides == 2 else 0.0) - c[i]
    s.loss = loss
    s.work += s.sides * width * width + 1_000


@inner
def judge(state: State, course: Course) -> int:
    """Decide on the point just evaluated, and return the next request."""
    s, slots, vectors = state
    before, spent = s.merit, course.iterations[s.index] >= s.max_iter
    drag = measure(state)
    if s.damping > 0.0 and (s.kkt <= s.tol or s.merit <= 0.1 * drag):
        s.damping = s.damping / 4.0 if s.damping > 1e-7 else 0.0
        s.reason, s.best = RESTART, math.inf
        assign(vectors[ANCHOR], 1.0, vectors[Z])
        measure(state)
    if s.kkt <= s.tol or (spent and s.reason != TRIAL):
        return ADVANCE
    if spent:
        return TO_BEST
    course.iterations[s.index] += 1
    if s.sides == 1:
        if not s.objective <= s.base + 1e-13 * (abs(s.base) + abs(s.loss)):
            if s.reason == TRIAL:
                return backtrack(s)
            if s.reason == START and s.kkt > 1.0:
                return RETREAT
        s.best = math.inf
    if s.merit < 0.9 * s.best:
        s.best, s.stalled = s.merit, 0
        if s.damping == 0.0 or s.reason != TRIAL:
            assign(vectors[BEST_U], 1.0, vectors[U])
            assign(vectors[ANCHOR], 1.0, vectors[Z])
    else:
        s.stalled += 1
        if s.stalled > PATIENCE or not s.merit < math.inf:
            lost = s.damping == 0.0 and not s.best < 1e-3 * s.lam * s.lam * slots[0].step
            s.damping = max(8.0 * s.damping, 0.01)
            return RETREAT if lost else TO_BEST
    if s.reason == RESTART:
        return CURVATURE
    if s.reason == START:
        s.remembered = 0
    else:
        learn(state)
        # A fresh factor would gain over two digits a step, unless slots enter or leave.
        lag = min(1.0, max(0.0, 1.0 + math.log10(s.merit / before + 1e-300) / 5.0))
        s.overdue += 0.2 * lag if s.changed and s.stalled <= 1 else lag
    return CURVATURE if is_overdue(s) else RESUME


@inner
def is_overdue(s: Any) -> bool:
    """Tell whether the steps lost to an old factor have cost as much as a new one."""
    # Where the factor leaves slots out, Anderson's history matters more, and a renewal clears it.
    return s.overdue > s.refresh_cost + s.n_rows / 25.0 + MEMORY * (s.factored < s.width)


@inner
def backtrack(s: Any) -> int:
    """Shorten a step that raised the objective, or start again with a fresh factor."""
    s.overdue += 1.0
    if s.length > s.crossing > 0.0:
        s.length = max(s.crossing, 0.3 * s.length)
    elif s.age > 1 and (s.length < 0.05 or is_overdue(s)):
        return TO_BASE
    else:
        s.length *= 0.3
    return EVALUATE


@inner
def set_out(state: State, request: int, lam: float) -> None:
    """Set the base to a new λ's prediction, the last λ's solution, or a stored point."""
    s, _, vectors = state
    s.reason, s.best = RESTART, math.inf
    if request == ADVANCE:
        s.overdue += math.inf if s.damping > 0.0 else 0.0
        s.lam, s.damping, s.reason = lam, 0.0, START
    elif request == RETREAT:
        s.known = 1
        assign(vectors[ANCHOR], 1.0, vectors[DIFFERENCES])
    elif request == TO_BEST:
        assign(vectors[BASE_U], 1.0, vectors[BEST_U])
    if request <= RETREAT:
        predict(state)
    clear(vectors[STEP])
