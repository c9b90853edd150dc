"""Learning a formula from rows, wherever they are, and building designs from what was learnt."""

import ast
import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from grpgmc.arrays import Matrix
from grpgmc.design import Design, Layout, Smooth
from grpgmc.errors import listed
from grpgmc.formula.assembly import assemble, wants_sparse
from grpgmc.formula.chunks import Chunk, Variable
from grpgmc.formula.encoder import FormulaEncoder
from grpgmc.formula.evaluation import Evaluator
from grpgmc.formula.expressions import Expression, called
from grpgmc.formula.factors import Factor, learn_factor, unwrap
from grpgmc.formula.means import learn_means
from grpgmc.formula.notes import notes_on_dropping, notes_on_levels
from grpgmc.formula.probing import depends_on_rows
from grpgmc.formula.programs import transform_calls
from grpgmc.formula.scope import warn_of_unnamed
from grpgmc.formula.strata import Strata
from grpgmc.formula.summaries import Learner, Query, learn
from grpgmc.formula.syntax import Formula
from grpgmc.formula.terms import Term, code_terms, find_parents
from grpgmc.inputs.rows import KeptRows, OptionNames
from grpgmc.inputs.table import Frame
from grpgmc.matrix_design import refuse_intercept_name

_VALUES_FOR_A_CURVE = 7  # In s(.), a column with fewer is a code or a count, and stays straight.


@dataclass(frozen=True)
class TrainingRows:
    """The training rows, as something that answers queries."""

    ask: Callable[[Query], Any]
    variables: Mapping[Hashable, Variable]
    n_dropped: int
    rows_in_memory: int  # The most that one design will hold.
    whole: Chunk | None = None  # All the rows, if they are in memory.

    @classmethod
    def of(cls, chunk: Chunk, n_dropped: int = 0) -> TrainingRows:
        variables = {name: Variable.of(column) for name, column in chunk.columns.items()}
        return cls(lambda query: query.summarise(chunk), variables, n_dropped, chunk.count, chunk)


@dataclass(frozen=True)
class Blueprint:
    """All that is needed to turn any piece of the training rows into a design."""

    layout: Layout
    encoder: FormulaEncoder
    is_sparse: bool

    def filled_in(self, design: Design, chunk: Chunk) -> Design:
        """Give a design its columns and strata, and add the formula's offsets to its own."""
        encoder = self.encoder
        everything = np.ones(len(self.layout.columns), dtype=bool)
        X = assemble(
            encoder.terms, encoder.evaluator, chunk, self.is_sparse, everything, encoder.fills
        )
        offset = encoder.total_offset(chunk, design.offset)
        strata = encoder.strata.codes(encoder.evaluator, chunk) if encoder.strata else None
        return replace(design, layout=self.layout, X=X, offset=offset, strata=strata)

    def design(self, chunk: Chunk, sample: KeptRows, y: Matrix, data: Frame) -> Design:
        rows = (y, sample.weights, sample.offset, sample.index, sample.kept, data)
        return self.filled_in(Design(self.layout, np.empty((len(y), 0)), *rows), chunk)


def draw_up(
    formula: Formula, evaluator: Evaluator, source: TrainingRows, names: OptionNames, fills: bool
) -> Blueprint:
    """Learn the transforms' constants, then the levels, then choose each term's coding."""
    formula, curves, notes = _learn_curves(formula, evaluator, source)
    predictors = formula.predictors()
    operands = [*predictors, *map(_inside_offset, formula.offsets)]
    learners: list[Learner[Any]] = [
        learn_factor(part, evaluator, source.whole) for part in operands
    ]
    learnt = learn(
        learners + [_learn_response(y, evaluator) for y in formula.response.columns], source.ask
    )
    responses = tuple(learnt[len(operands) :])
    learnt = learnt[: len(operands)]
    factors = {part.code: own.factor for part, own in zip(predictors, learnt, strict=False)}
    offsets = tuple(_as_offset(own.factor) for own in learnt[len(predictors) :])
    written = [
        (":".join(part.label for part in term), tuple(factors[part.code] for part in term))
        for term in formula.terms
    ]
    terms = code_terms(written, formula.intercept)
    is_sparse = wants_sparse(terms, source.rows_in_memory)
    by_factor = {id(own.factor): own for own in learnt}
    means = [learn_means(term, by_factor, evaluator, fills, term.label in curves) for term in terms]
    terms = tuple(learn(means, source.ask))
    used = [*factors.values(), *offsets]
    strata = None
    if formula.strata and source.whole:
        strata = Strata.learn(formula.strata, evaluator, source.whole)
        used += strata.factors
    variables = {name: source.variables[name] for f in used for name in f.expression.variables}
    is_repeat = source.whole is not None and source.whole.is_drawn
    if not is_repeat:
        warn_of_unnamed(variables)
    used += responses
    encoder = FormulaEncoder(
        {name: source.variables[name] for f in used for name in f.expression.variables},
        terms,
        offsets,
        *names,
        _restricted(evaluator, used),
        strata,
        fills,
        responses,
    )
    references = _references(terms)
    ends = np.cumsum([term.width for term in terms]).tolist()
    notes += notes_on_levels(learnt, references)
    if source.whole and source.n_dropped and not is_repeat:
        notes += notes_on_dropping(source.whole, variables)
    layout = Layout(
        response=formula.response.label,
        columns=_column_names(terms, formula.intercept),
        terms=tuple(label for term in terms for label in [term.label] * term.width),
        intercept=formula.intercept,
        encoder=encoder,
        formula=formula.text,
        parents=find_parents(terms),
        references=references,
        curves=curves,
        indicators=tuple(end - 1 for term, end in zip(terms, ends, strict=True) if term.indicator),
        strata=strata.labels() if strata else (),
        n_dropped=source.n_dropped,
        notes=tuple(notes),
    )
    return Blueprint(layout, encoder, is_sparse)


def _learn_curves(
    formula: Formula, evaluator: Evaluator, source: TrainingRows
) -> tuple[Formula, dict[str, Smooth], list[str]]:
    """Learn all transforms, and keep only the curves whose variables have enough values."""

    def without(codes: set[str]) -> Formula:
        return replace(formula, terms=tuple(t for t in formula.terms if t[0].code not in codes))

    implied = {code: curve.line for code, curve in formula.curves.items() if not curve.is_named}
    dropped = {
        k
        for k, line in implied.items()
        if source.variables.get(line.variables[0], Variable("text")).kind != "number"
    }
    learn_transforms(without(dropped).expressions(), evaluator, source)
    labels = {term[0].code: term[0].label for term in without(dropped).terms if len(term) == 1}
    curves = {}
    notes = []
    for code in filter(formula.curves.__contains__, labels):
        constants = evaluator.constants[code]
        line = labels[formula.curves[code].line.code]
        roughness = tuple(constants.pop("roughness"))
        if len(constants["knots"]) >= (_VALUES_FOR_A_CURVE if code in implied else 3):
            curves[labels[code]] = Smooth(line, roughness)
        else:
            dropped.add(code)
            del evaluator.constants[code]
            notes += [f"{line} has too few different values for a curve."] * (code not in implied)
    return without(dropped), curves, notes


def learn_transforms(
    expressions: Iterable[Expression], evaluator: Evaluator, source: TrainingRows
) -> None:
    """Learn inner calls before the calls that hold them."""
    stages: dict[int, dict[str, tuple[ast.Call, str]]] = defaultdict(dict)
    for expression in expressions:
        for call in () if expression.is_column else transform_calls(expression.tree()):
            if (code := ast.unparse(call)) not in evaluator.constants:
                stages[len(transform_calls(call))][code] = (call, expression.label)
    for _, stage in sorted(stages.items()):
        learn(
            [evaluator.learn_transform(*pair, source.whole) for pair in stage.values()], source.ask
        )


def _learn_response(expression: Expression, evaluator: Evaluator) -> Learner[Factor]:
    if unwrap(expression)[1]:
        raise ValueError(
            f"the response {expression.label} cannot take options. To order its classes, "
            "make the column a pd.Categorical, or write it as I(y == 'yes')."
        )
    depends = yield Query(partial(depends_on_rows, evaluator, expression), operator.or_)
    return Factor(expression, depends_on_rows=depends)


def _inside_offset(expression: Expression) -> Expression:
    call = expression.tree()
    if (
        not isinstance(call, ast.Call)
        or called(call) != "offset"
        or len(call.args) != 1
        or call.keywords
    ):
        raise ValueError(f"cannot evaluate {expression.label}: write it as offset(x).")
    return Expression.of_tree(call.args[0], expression.label)


def _as_offset(factor: Factor) -> Factor:
    if factor.width > 1 or not set(factor.levels) <= {False, True}:
        raise ValueError(f"{factor.expression.label} must be one number per row.")
    return Factor(factor.expression, depends_on_rows=factor.depends_on_rows)


def _restricted(evaluator: Evaluator, factors: Sequence[Factor]) -> Evaluator:
    """Keep only the caller's objects that new rows will need."""
    trees = (
        f.expression.tree() for f in factors if evaluator.objects and not f.expression.is_column
    )
    names = {node.id for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name)}
    return replace(evaluator, objects={k: v for k, v in evaluator.objects.items() if k in names})


def _column_names(terms: Sequence[Term], intercept: bool) -> tuple[str, ...]:
    names = tuple(name for term in terms for name in term.names())
    refuse_intercept_name(names, intercept)
    for labels in (names, [term.label for term in terms]):
        if repeated := [name for name, count in Counter(labels).items() if count > 1]:
            raise ValueError(
                f"different columns of the design would share the name {listed(repeated)}. "
                "Rename the columns or levels that give it."
            )
    return names


def _references(terms: Sequence[Term]) -> dict[str, str]:
    """Return the reference level of each factor that is somewhere coded against one."""
    parts = ((term, part) for term in terms for block in term.blocks for part in block)
    reduced = (term.factors[position] for term, (position, coding) in parts if coding == "reduced")
    return {f.expression.label: f.labels[f.reference] for f in reduced if not f.contrasts}
