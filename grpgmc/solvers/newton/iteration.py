"""Semismooth Newton along a path of λ, for the conditions of `norms.gmc`.

The conditions are a root of a piecewise smooth residual in u, where z = prox(u). Newton's method
on the piece that holds the present point converges fast once that piece is the right one (Qi and
Sun, 1993; Robinson's normal map, 1992). At each λ, from an extrapolation of the path:

1. Move to the trial point, and evaluate the loss's gradients there.
2. Judge it by the smallest residual that any subgradient leaves.
   a. If that is within ``tol``, record it and predict the solution at the next λ.
   b. If it is worse than the safeguards allow, fall back on another point.
   c. Otherwise accept it, and learn from the step. If steps have grown slow, renew the Jacobian.
3. Bring the factor of the Newton matrix in step with the blocks that are in, and find the next
   step, corrected by Anderson acceleration (Walker and Ni, 2011). Where that matrix is too large
   to factor, `krylov` finds the step.

The safeguards. With β alone a step must lower the objective, or it is shortened. With β and v
there is no objective. A step that takes a group through zero and makes the residual far worse is
cut back to that zero; otherwise full steps go on while they find smaller residuals. When they
stall, the iteration goes back to the last solution and aims at a λ half as far away: over a short
enough stride only one group enters or leaves. Where the path jumps, that cannot help, and it takes
proximal-point steps (Rockafellar, 1976), whose damping rises until they are solved and then falls.

Copies of a column make the Newton matrix singular, and near copies nearly so. Any error in it then
sends a step far along the flat direction. So after a first stall the Jacobian is exact, the factor
is renewed often, and its diagonal is shifted by the relative size of the residual, as by Levenberg
and Marquardt. A λ at which the residual has long ceased to fall is given up.
"""

import math
from collections.abc import Callable

from grpgmc.compiling import inlined, inner, kernel
from grpgmc.norms.gmc import smooth_parts
from grpgmc.solvers.dense import assign, clear
from grpgmc.solvers.newton import evaluation
from grpgmc.solvers.newton.direction import find_step, is_settled, learn, limit_step
from grpgmc.solvers.newton.factor import complete, discard, synchronise
from grpgmc.solvers.newton.point import measure, move, predict, remember, set_headings
from grpgmc.solvers.newton.state import (
    ANCHOR,
    BASE_RESIDUAL,
    BASE_U,
    BEST_U,
    CHECK,
    DIFFERENCES,
    DIRECT,
    DONE,
    GRADIENT_WANTED,
    HEADING,
    JACOBIAN_WANTED,
    JUDGE,
    MEMORY,
    MOVE,
    NODES,
    NOTHING,
    PREDICTION,
    RESIDUAL,
    RETURN,
    ROOM_WANTED,
    SMOOTH,
    STEP,
    STEP_WANTED,
    TRIAL,
    Course,
    Factorisation,
    Scalars,
    State,
    U,
    Z,
)

BUDGET = 4e8  # Multiplications between two returns to Python, where Ctrl-C is noticed.
PATIENCE = 6  # Steps without a smaller residual that count as a stall.
IDLE_STEPS = 1_000  # Steps that do not halve the residual, after which a λ is given up.
OVERSHOT = 100.0  # The rise in the merit from which a step is cut back to its first zero.
PIVOTS = 200  # Steps at one λ within which those so cut are not held to be stalls.
SHORTEST_STRIDE = 2.0**-10  # Of the way to the next λ. A path that needs less has a jump.
FRESH_ROWS = 800  # The largest factor that is made anew at every step: it takes some 20 ms.
SLOW_STEPS = 20  # At one λ, with a small factor. Regular problems take fewer than half as many.
LARGEST_SHIFT = 1e-3  # Of the curvature. More would slow the steps that an old factor serves.
FIRST_DAMPING = 0.01  # Over the mean curvature. It rises eightfold at a stall, and falls fourfold.


@kernel
def iterate(
    arrays: tuple, factor_arrays: tuple, course_arrays: tuple, loss: tuple, gradient: Callable
) -> int:
    """Iterate until the course is done or Python must have a turn, and say what it is to do.

    numba reads plain tuples much faster than named ones, so they are named only here.
    """
    s = arrays[0][0]
    vectors = arrays[2]
    gram, shape, c, columns, data, rows = loss
    state = State(s, arrays[1], vectors)
    course = Course(*course_arrays)
    factor = Factorisation(*factor_arrays)
    s.work = 0.0
    if s.index < 0:
        begin(state, course)
    while s.step != DONE and s.work <= BUDGET:
        if s.step == MOVE:
            move(state)
            s.step = JUDGE
            if len(c):
                evaluation.least_squares(s, vectors, gram, shape, c)
            elif len(columns):
                evaluation.on_columns(s, vectors, columns, gradient, data, rows)
            else:
                return GRADIENT_WANTED
        if s.step == JUDGE:
            smooth_parts(s.theta, vectors[SMOOTH], vectors[SMOOTH, s.n_beta : s.sides * s.n_beta])
            s.step = MOVE
            s.work = s.work + 1_000
            if is_solved(state, course):
                advance(state, course)
            elif not falls_back(state, course):
                s.step = DIRECT
                if accept(state) and s.jacobian_cost > 0.0:
                    return JACOBIAN_WANTED
        if s.step == DIRECT:
            set_headings(s, vectors)
            if s.is_inexact:
                s.step = CHECK
                return STEP_WANTED
            if not synchronise(state, factor):
                return ROOM_WANTED
            if not complete(state, factor, BUDGET):
                break
            find_step(state, factor)
            s.step = CHECK
        if s.step == CHECK:
            s.step = DIRECT
            if is_settled(state):
                take_step(state)
            else:
                s.remembered = 0
    return NOTHING


@inner
def begin(state: State, course: Course) -> None:
    """Learn the solutions that the course opens with, which have a count of −1."""
    s = state.s
    s.index = 0
    s.headway = math.inf
    while course.iterations[s.index] < 0:
        assign(state.vectors[Z], 1.0, course.solutions[s.index])
        s.lam = course.lambdas[s.index]
        remember(state)
        s.index += 1
    s.stride = 1.0
    s.step = MOVE
    aim(state, course)


@inner
def is_solved(state: State, course: Course) -> bool:
    """Measure the point. A λ whose steps are spent counts as solved at the best point found."""
    s = state.s
    damped = measure(state)
    if s.damping > 0.0 and (s.kkt <= s.tol or s.merit <= 0.1 * damped):
        s.damping = s.damping / 4.0 if s.damping > 1e-7 else 0.0
        s.reason = RETURN
        s.best = math.inf
        assign(state.vectors[ANCHOR], 1.0, state.vectors[Z])
        measure(state)
    return s.kkt <= s.tol or (is_spent(s, course) and s.reason != TRIAL)


@inlined
def is_spent(s: Scalars, course: Course) -> bool:
    """Tell whether the λ in hand is to get no more steps."""
    return course.iterations[s.index] >= s.max_iter or s.idle > IDLE_STEPS


@inner
def advance(state: State, course: Course) -> None:
    """Record the solution, and set out for the next λ."""
    s = state.s
    remember(state)
    s.base_objective = s.objective
    is_reached = s.lam == course.lambdas[s.index]
    if is_reached:
        assign(course.solutions[s.index], 1.0, state.vectors[Z])
        s.index += 1
        s.headway = math.inf
        s.idle = 0
    s.stride = min(2.0 * s.stride, 1.0)
    if s.index == len(course.lambdas) or (is_reached and not s.kkt <= s.tol):
        s.step = DONE
    else:
        aim(state, course)


@inner
def aim(state: State, course: Course) -> None:
    """Predict the solution one stride from the last, or at the next λ if that is nearer."""
    s = state.s
    goal = course.lambdas[state.s.index]
    s.lam = goal
    if s.stride < 1.0 and not is_spent(s, course):
        stride = s.stride * (course.lambdas[s.index - 1] - goal)
        s.lam = max(goal, state.vectors[NODES, 0] - stride)
    s.overdue += math.inf if s.damping > 0.0 else 0.0
    s.damping = 0.0
    s.spent = 0
    predict(state)
    try_base(state, PREDICTION)


@inner
def falls_back(state: State, course: Course) -> bool:
    """Apply the safeguards. Return True if they have chosen the next trial point."""
    s, blocks, vectors = state
    if is_spent(s, course):
        return to_best(state)
    course.iterations[s.index] += 1
    s.spent += 1
    s.idle += 1
    if s.kkt < s.headway and s.damping == 0.0 and s.lam == course.lambdas[s.index]:
        s.headway = s.kkt / 2.0
        s.idle = 0
    if s.spent > SLOW_STEPS + s.n_rows // 5 and s.factored == s.n_beta:
        note_stall(s)
    if s.sides == 1:
        if not s.objective <= s.base_objective + s.blur:
            if s.reason == TRIAL:
                return backtrack(state)
            if s.reason == PREDICTION and s.kkt > 1.0:
                return to_last_solution(state)
        s.best = math.inf
    elif s.reason == TRIAL and is_overshot(s):
        s.length = s.crossing
        return True
    if s.merit < 0.9 * s.best:
        s.best = s.merit
        s.stalled = 0
        if s.damping == 0.0 or s.reason != TRIAL:
            assign(vectors[BEST_U], 1.0, vectors[U])
            assign(vectors[ANCHOR], 1.0, vectors[Z])
        return False
    s.stalled += s.length != s.crossing or s.length == 1.0 or s.spent > PIVOTS
    if s.stalled > PATIENCE or (s.reason == TRIAL and s.merit > OVERSHOT * s.best):
        note_stall(s)
    if s.stalled <= PATIENCE and s.merit < math.inf:
        return False
    is_near = s.best < 1e-3 * s.lam * s.lam * blocks[0].step
    if s.damping == 0.0 and s.stride > SHORTEST_STRIDE and not s.jumps and s.factored == s.n_beta:
        s.stride = s.stride / 4.0
        s.overdue = math.inf
        aim(state, course)
        return True
    is_lost = s.damping == 0.0 and not is_near
    s.damping = max(8.0 * s.damping, FIRST_DAMPING)
    return to_last_solution(state) if is_lost else to_best(state)


@inlined
def note_stall(s: Scalars) -> None:
    """From the first stall on, the Jacobian is exact."""
    if not s.has_stalled and s.jacobian_cost > 0.0:
        s.overdue = math.inf
    s.has_stalled = True


@inlined
def is_overshot(s: Scalars) -> bool:
    """Tell whether a step took a block through zero, and made the residual far worse."""
    return s.length > s.crossing and s.merit > OVERSHOT * s.base_merit and not s.jumps


@inner
def backtrack(state: State) -> bool:
    """Shorten a step that raised the objective, or start it again with a fresh factor."""
    s = state.s
    s.overdue += 1.0
    if s.length > s.crossing > 0.0:
        s.length = max(s.crossing, 0.3 * s.length)
    elif s.age > 1 and (s.length < 0.05 or is_overdue(s)):
        try_base(state, RETURN)
    else:
        s.length *= 0.3
    return True


@inner
def to_last_solution(state: State) -> bool:
    """Try the last λ's solution, without extrapolating."""
    state.s.known = 1
    assign(state.vectors[ANCHOR], 1.0, state.vectors[DIFFERENCES])
    predict(state)
    return try_base(state, RETURN)


@inner
def to_best(state: State) -> bool:
    """Try again the point that had the smallest residual."""
    assign(state.vectors[BASE_U], 1.0, state.vectors[BEST_U])
    clear(state.vectors[HEADING])
    return try_base(state, RETURN)


@inner
def try_base(state: State, reason: int) -> bool:
    """Make the base itself the next trial point."""
    state.s.reason = reason
    state.s.best = math.inf
    clear(state.vectors[STEP])
    return True


@inner
def accept(state: State) -> bool:
    """Learn from the step that led here, and discard a stale factor.

    Return True if the Jacobian is stale too.
    """
    s = state.s
    if s.reason == TRIAL:
        learn(state)
        # A fresh factor would gain over two digits a step, unless blocks enter or leave.
        lag = min(1.0, max(0.0, 1.0 + math.log10(s.merit / s.base_merit + 1e-300) / 5.0))
        s.overdue += 0.2 * lag if s.changed and s.stalled <= 1 else lag
    else:
        s.remembered = 0
    is_stale = s.reason == RETURN or is_overdue(s)
    if is_stale or needs_fresh_factor(state):
        discard(state)
        s.overdue = 0.0 if is_stale else s.overdue + 1.0
        s.shift = min(math.sqrt(s.merit / (s.extent + 1e-300)), LARGEST_SHIFT) * s.has_stalled
    return is_stale


@inner
def needs_fresh_factor(state: State) -> bool:
    """Among collinear groups the penalty's curvature steers the step, and an old one misleads it.

    Where the path jumps, stalls have another cause.
    """
    s = state.s
    has_groups = len(state.blocks) < s.sides * s.n_beta
    is_cheap = s.n_rows <= (FRESH_ROWS if s.jacobian_cost == 0.0 else FRESH_ROWS // 4)
    return s.has_stalled and has_groups and is_cheap and s.factored == s.n_beta and not s.jumps


@inner
def is_overdue(s: Scalars) -> bool:
    """Tell whether the steps lost to an old factor have cost as much as a new one."""
    # Where the factor leaves blocks out, Anderson's history matters more, and a renewal clears it.
    return s.overdue > s.jacobian_cost + s.n_rows / 25.0 + 2 * MEMORY * (s.factored < s.n_beta)


@inner
def take_step(state: State) -> None:
    """Make the present point the base from which the step is tried."""
    s, _, vectors = state
    assign(vectors[BASE_U], 1.0, vectors[U])
    assign(vectors[BASE_RESIDUAL], 1.0, vectors[RESIDUAL])
    limit_step(state)
    s.base_objective = s.objective
    s.changed = 0
    s.reason = TRIAL
    s.step = MOVE
    s.base_merit = s.merit
    s.age += 1
