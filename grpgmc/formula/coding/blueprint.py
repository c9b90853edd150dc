"""Learning a formula from rows, wherever they are, and building designs from what was learnt."""

import ast
import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from grpgmc.arrays import Matrix
from grpgmc.design import Design, DesignColumns, Layout
from grpgmc.errors import listed
from grpgmc.formula.builtin.summaries import Answer, Learner, Query, learn
from grpgmc.formula.coding.assembly import assemble, assemble_products, wants_sparse
from grpgmc.formula.coding.bases import SmoothTerm
from grpgmc.formula.coding.encoder import FormulaEncoder
from grpgmc.formula.coding.factors import Factor, Learnt, learn_factor, unwrap
from grpgmc.formula.coding.means import learn_centres, learn_means
from grpgmc.formula.coding.monotone import keep_monotone
from grpgmc.formula.coding.notes import notes_on_dropping, notes_on_leaving_out, notes_on_levels
from grpgmc.formula.coding.smooths import (
    LearntOperands,
    clamped,
    learn_knots,
    make_curves,
    smooth_numbers,
)
from grpgmc.formula.coding.strata import Strata
from grpgmc.formula.coding.surfaces import describe_surfaces, make_surfaces
from grpgmc.formula.coding.terms import Term, code_terms, find_parents
from grpgmc.formula.evaluate.chunks import Chunk, Variable
from grpgmc.formula.evaluate.evaluator import CallerObjects, Evaluator
from grpgmc.formula.evaluate.probing import depends_on_rows
from grpgmc.formula.evaluate.programs import transform_calls
from grpgmc.formula.parse.expressions import Expression, is_smooth, term_label
from grpgmc.formula.parse.syntax import Formula
from grpgmc.inputs.rows import KeptRows, RowRules
from grpgmc.inputs.state import State
from grpgmc.inputs.table import Frame, warn_of_nameless
from grpgmc.matrix_design import refuse_intercept_name
from grpgmc.options import Signs

_ROWS_OF_A_SLICE = 1000  # Partitions are read in slices, which need never be longer.


@dataclass(frozen=True)
class TrainingRows:
    """The training rows, as something that answers queries."""

    ask: Callable[[Query], Answer]
    variables: Mapping[Hashable, Variable]
    n_dropped: int
    whole: Chunk | None = None  # All the rows, if they are in memory.
    # If they were drawn from a fit, its encoder. It supplies what they are too few to settle.
    earlier: FormulaEncoder | None = None

    @classmethod
    def of(
        cls, chunk: Chunk, n_dropped: int = 0, earlier: FormulaEncoder | None = None
    ) -> TrainingRows:
        variables = {name: Variable.of(column) for name, column in chunk.columns.items()}
        return cls(lambda query: query.summarise(chunk), variables, n_dropped, chunk, earlier)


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
        terms = encoder.terms
        X: DesignColumns
        if encoder.has_surfaces:
            X = assemble_products(terms, encoder.evaluator, chunk, everything, encoder.fills)
        else:
            X = assemble(terms, encoder.evaluator, chunk, self.is_sparse, everything, encoder.fills)
        offset = encoder.total_offset(chunk, design.offset)
        strata = encoder.strata.codes(encoder.evaluator, chunk) if encoder.strata else None
        return replace(design, layout=self.layout, X=X, offset=offset, strata=strata)

    def design(self, chunk: Chunk, sample: KeptRows, y: Matrix, data: Frame) -> Design:
        rows = (y, sample.weights, sample.offset, sample.index, sample.kept, data)
        return self.filled_in(Design(self.layout, np.empty((len(y), 0)), *rows), chunk)


def draw_up(
    formula: Formula,
    evaluator: Evaluator,
    source: TrainingRows,
    rules: RowRules,
    signs: Signs | None,
) -> Blueprint:
    """Learn the transforms' constants, then the levels, then each term's coding and means."""
    whole = source.whole
    fills = rules.fills
    formula, signed, notes = keep_monotone(formula, signs, source.variables)
    learn_transforms(formula.expressions(), evaluator, source)
    learnt, offsets, responses = _learn_operands(formula, evaluator, source)
    operands = _learn_knots(formula, learnt, evaluator, source)
    learnt = {code: own._replace(factor=operands.factors[code]) for code, own in learnt.items()}
    strata = None
    absorbed = set()
    if formula.strata and whole:
        strata = Strata.learn(formula.strata, evaluator, whole)
        absorbed = strata.absorbed(operands.factors.values(), evaluator, whole)
    plain = _plain_terms(formula, learnt, absorbed, evaluator, source, fills)
    spanned = _spanned(formula, plain, operands, absorbed)
    written = {place: term for place, term in enumerate(formula.terms) if place not in spanned}
    smooth, curves, of_curves = make_curves(written, operands, signed)
    surfaces, of_surfaces = (
        make_surfaces(written, operands, evaluator, whole) if whole else ({}, [])
    )
    notes += of_curves + of_surfaces
    placed: dict[int, Term | SmoothTerm] = {**plain, **smooth, **surfaces}
    terms = tuple(placed[place] for place in sorted(placed))
    if not terms and spanned:
        raise ValueError(
            "every term is constant within the strata, so none has a coefficient. "
            "Add a term that varies within them, or use fewer strata."
        )
    if not terms:
        raise ValueError(f"the formula {formula.text!r} has no term whose variables vary.")
    count = whole.count if whole else _ROWS_OF_A_SLICE
    is_sparse = not surfaces and wants_sparse(terms, count)

    encoder = FormulaEncoder(
        source.variables,
        terms,
        offsets,
        rules.offset,
        rules.weights,
        evaluator,
        strata,
        fills,
        responses,
    )
    encoder = _restricted(encoder)
    references = _references(plain.values())
    predictors = dict.fromkeys(name for term in terms for name in term.variables)
    if not source.earlier:
        warn_of_nameless(predictors)
    notes += notes_on_levels(list(learnt.values()), references)
    notes += notes_on_leaving_out(formula.left_out, list(dict.fromkeys(spanned.values())))
    if whole and source.n_dropped:
        notes += notes_on_dropping(whole, predictors)
    ends = np.cumsum([term.width for term in terms]).tolist()
    layout = Layout(
        response=formula.response.label,
        columns=_column_names(terms, formula.intercept),
        terms=tuple(label for term in terms for label in [term.label] * term.width),
        intercept=formula.intercept,
        encoder=encoder,
        formula=formula.text,
        parents=find_parents(list(plain.values())),
        references=references,
        curves=curves,
        surfaces=describe_surfaces(terms),
        indicators=tuple(
            end - 1
            for term, end in zip(terms, ends, strict=True)
            if isinstance(term, Term) and term.indicator
        ),
        strata=strata.labels() if strata else (),
        n_dropped=source.n_dropped,
        notes=tuple(notes),
    )
    return Blueprint(layout, encoder, is_sparse)


def _learn_knots(
    formula: Formula, learnt: Mapping[str, Learnt], evaluator: Evaluator, source: TrainingRows
) -> LearntOperands:
    factors = {code: own.factor for code, own in learnt.items()}
    numbers = smooth_numbers(formula, factors)
    learners = [learn_knots(part, factors[part.plain.code], evaluator) for part in numbers]
    hats = zip(numbers, learn(learners, source.ask), strict=True)
    return clamped(formula, LearntOperands(factors, {part.key: own for part, own in hats}))


def _plain_terms(
    formula: Formula,
    learnt: Mapping[str, Learnt],
    absorbed: Set[int],
    evaluator: Evaluator,
    source: TrainingRows,
    fills: bool,
) -> dict[int, Term]:
    """Return the terms without ``s()``, by their places in the formula."""
    written = {
        place: (term_label(term), tuple(learnt[p.code].factor for p in term))
        for place, term in enumerate(formula.terms)
        if not is_smooth(term)
    }
    coded = code_terms(written, formula.intercept, absorbed)
    terms = learn([learn_centres(term, absorbed, evaluator) for term in coded.values()], source.ask)
    wants_sparse(terms, source.whole.count if source.whole else _ROWS_OF_A_SLICE)  # Or refuse.
    by_factor = {id(own.factor): own for own in learnt.values()}
    terms = learn([learn_means(term, by_factor, evaluator, fills) for term in terms], source.ask)
    return dict(zip(coded, terms, strict=True))


def _spanned(
    formula: Formula, plain: Mapping[int, Term], operands: LearntOperands, absorbed: Set[int]
) -> dict[int, str]:
    """Return the labels of the terms that strata or other terms span, by their places."""
    spanned = {}
    for place, term in enumerate(formula.terms):
        factors = [operands.factors[part.plain.code] for part in term]
        is_constant = all(id(factor) in absorbed for factor in factors)
        if is_constant if is_smooth(term) else place not in plain:
            spanned[place] = term_label(operands.shown(term))
    return spanned


def _learn_operands(
    formula: Formula, evaluator: Evaluator, source: TrainingRows
) -> tuple[dict[str, Learnt], tuple[Factor, ...], tuple[Factor, ...]]:
    """Learn the predictors, by their code, the offsets and the response, all in one pass."""
    predictors = formula.predictors()
    operands = [*predictors, *map(_inside_offset, formula.offsets)]
    terms = source.earlier.terms if source.earlier else ()
    earlier = {factor.expression.label: factor for term in terms for factor in term.factors}
    learners = [learn_factor(x, evaluator, source.whole, earlier.get(x.label)) for x in operands]
    responses = [_learn_response(y, evaluator) for y in formula.response.columns]
    results = iter(learn([*learners, *responses], source.ask))
    learnt = {part.code: next(results) for part in predictors}
    offsets = tuple(_as_offset(next(results).factor) for _ in formula.offsets)
    return learnt, offsets, tuple(results)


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
        learners = [_learn_call(call, label, evaluator, source) for call, label in stage.values()]
        evaluator.constants.update(zip(stage, learn(learners, source.ask), strict=True))


def _learn_call(
    call: ast.Call, label: str, evaluator: Evaluator, source: TrainingRows
) -> Learner[State]:
    try:
        return (yield from evaluator.learn_transform(call, label, source.whole))
    except ValueError:
        if source.earlier is None:
            raise
        return source.earlier.evaluator.constants[ast.unparse(call)]


def _learn_response(expression: Expression, evaluator: Evaluator) -> Learner[Factor]:
    if unwrap(expression)[1]:
        raise ValueError(
            f"the response {expression.label} cannot take options. To order its classes, "
            "make the column a pd.Categorical, or write it as I(y == 'yes')."
        )
    depends = yield Query(partial(depends_on_rows, evaluator, expression), operator.or_)
    return Factor(expression, depends_on_rows=depends)


def _inside_offset(expression: Expression) -> Expression:
    match expression.tree():
        case ast.Call(ast.Name("offset"), [inside], []):
            return Expression.of_tree(inside, expression.label)
    raise ValueError(f"cannot evaluate {expression.label}: write it as offset(x).")


def _as_offset(factor: Factor) -> Factor:
    if factor.width > 1 or not set(factor.levels) <= {False, True}:
        raise ValueError(f"{factor.expression.label} must be one number per row.")
    return Factor(factor.expression, depends_on_rows=factor.depends_on_rows)


def _restricted(encoder: FormulaEncoder) -> FormulaEncoder:
    """Keep only the variables, and the caller's objects, that new rows will need."""
    expressions = [factor.expression for factor in encoder.factors()]
    variables = {name: encoder.variables[name] for part in expressions for name in part.variables}
    trees = (part.tree() for part in expressions if not part.is_column)
    names = {node.id for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name)}
    objects = CallerObjects({k: v for k, v in encoder.evaluator.objects.items() if k in names})
    evaluator = replace(encoder.evaluator, objects=objects)
    return replace(encoder, variables=variables, evaluator=evaluator)


def _column_names(terms: Sequence[Term | SmoothTerm], intercept: bool) -> tuple[str, ...]:
    names = tuple(name for term in terms for name in term.names())
    refuse_intercept_name(names, intercept)
    for labels in (names, [term.label for term in terms]):
        if repeated := [name for name, count in Counter(labels).items() if count > 1]:
            raise ValueError(
                f"different columns of the design would share the name {listed(repeated)}. "
                "Rename the columns or levels that give it."
            )
    return names


def _references(terms: Iterable[Term]) -> dict[str, str]:
    """Return the reference level of each factor that is somewhere coded against one."""
    parts = ((term, part) for term in terms for block in term.blocks for part in block)
    reduced = (term.factors[position] for term, (position, coding) in parts if coding == "reduced")
    return {f.expression.label: f.labels[f.reference] for f in reduced if not f.contrasts}
