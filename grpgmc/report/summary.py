"""What the summary of a fit says: its heading and its tables. `remarks` has the rest."""

import re

from grpgmc import prediction
from grpgmc.catalog import PENALTIES
from grpgmc.effect_tables import EffectTables
from grpgmc.effects.shapes import shape_of
from grpgmc.errors import listed
from grpgmc.record import Path, Record
from grpgmc.report import remarks, tables
from grpgmc.report.choices import RULE_NAMES, cv_choices, finds_clusters, sizes
from grpgmc.report.coefficients import LONGEST_NAME, coefficient_table
from grpgmc.report.document import PrintedTable, Summary
from grpgmc.report.wording import counted, effect_scale, metric_name, numbers, settings, shortened

__all__ = ["Summary", "summarise"]

# The title leaves out an option that has this value.
_USUAL = {"ridge": 0, "within": 0, "B": "gram", "standardize": True, "interactions": "orthogonal"}
_MOST_EFFECTS = 20
_ON_TESTS = (
    "Selection invalidates the usual p-values. fit.test() and fit.conf_int() give tests and "
    "intervals that allow for it."
)


def summarise(record: Record, effects: EffectTables | None = None) -> Summary:
    """Return the summary of the chosen fit, whose df is known.

    Any ``effects`` are listed, and the coefficients are then only those that can be read alone.
    """
    listings = [coefficient_table(record, is_beside_effects=effects is not None)]
    if effects is not None:
        listings.insert(0, _effects(record, effects))
    keys = [key for _, own in listings for key in own]
    preamble = (_model(record), " ".join(_rows(record)))
    shown = (_choices(record), *(table for table, _ in listings if table.rows))
    advice = () if finds_clusters(record) else (_ON_TESTS,)
    return Summary(_title(record), preamble, shown, (*keys, *remarks.on_fit(record)), advice)


def _effects(record: Record, tables: EffectTables) -> tuple[PrintedTable, list[str]]:
    """Return the most important effects with a word for each, and the remarks that explain them."""
    shown = tables.effects[:_MOST_EFFECTS]
    sizes = numbers(map(tables.size, shown))
    rows: list[tuple[str, ...]] = [
        (shortened(effect.label, LONGEST_NAME), shape_of(effect), size)
        for effect, size in zip(shown, sizes, strict=True)
    ]
    pooled = ", pooled over the outputs" * bool(record.layout.outputs)
    keys = [f"Importance is the s.d. of the effect{effect_scale(record)}{pooled}."] * bool(rows)
    if hidden := len(tables.effects) - len(shown):
        rows.append(("...", "", ""))
        keys.append(f"fit.importance() has {counted(hidden, 'smaller effect')}.")
    return PrintedTable(("Effect", "Shape", "Importance"), tuple(rows), 2), keys


def _title(record: Record) -> str:
    options = {name: getattr(record.options, name) for name in _USUAL if name != "ridge"}
    if not record.layout.formula:
        del options["interactions"]
    options = {**record.path.tuning, **record.family.options, **options, **record.path.tuning}
    unusual = {name: value for name, value in options.items() if value != _USUAL.get(name)}
    title = f"{PENALTIES[record.penalty].title} {record.family.title} regression"
    return f"{title} ({settings(unusual)})" if unusual else title


def _model(record: Record) -> str:
    layout = record.layout
    if layout.formula:
        # A long formula without spaces gets some, so that its lines do not break inside a name.
        formula = re.sub(r"\S{70,}", lambda run: run[0].replace("+", " + "), layout.formula)
        return shortened(formula, 300)
    width = len(layout.columns) - len(layout.indicators)
    text = f"{shortened(layout.response)} on {counted(width, 'column')}"
    if record.grouping.overlaps or len(record.grouping.labels) < width:
        kind = "overlapping " * record.grouping.overlaps
        text += f" in {counted(len(record.grouping.labels), f'{kind}group')}"
    lacks_intercept = record.family.has_intercept and not layout.intercept
    return f"{text}, without an intercept" if lacks_intercept else text


def _rows(record: Record) -> list[str]:
    """Return sentences on the rows and the response."""
    layout = record.layout
    used = f"{counted(record.nobs, 'row')} used"
    unit = "trial" if layout.trials else record.family.size_unit
    if record.sample_size is not None and unit != "row":
        used += f", with {counted(round(record.sample_size), unit)}"
        used += f" in {len(layout.strata):,} strata;" if len(layout.strata) > 1 else ";"
    else:
        used += ","
    dropped = f"{layout.n_dropped:,} dropped for missing values"
    sentences = [f"{used} {dropped if layout.n_dropped else 'none dropped'}."]
    if layout.outputs and layout.classes:
        sentences.append(
            f"Each coefficient sums to zero over the {len(layout.classes):,} classes; "
            "the difference between two is a log odds ratio."
        )
    elif layout.outputs:
        names = listed(layout.outputs, 8, shortened)
        kind = "causes" if record.family.has_hazards else "responses"
        sentences.append(f"Each group is selected for all {kind} at once: {names}.")
    elif record.family.has_cutpoints:
        cuts = prediction.cutpoints(record).items()
        names = listed([f"{shortened(name)} {cut:.4g}" for name, cut in cuts], 8, str)
        sentences.append(f"A positive coefficient means a higher class. Cut-points: {names}.")
    elif layout.classes and not layout.trials:
        zero, one = map(shortened, layout.classes)
        sentences.append(f"The odds are of {shortened(layout.response)} = {one}, against {zero}.")
    return sentences


def _choices(record: Record) -> PrintedTable:
    """Return a row for each cross-validation rule, and one for a fit chosen otherwise."""
    fits = dict[str, Path]()
    errors = []
    marked = None
    point = record.chosen()
    folds = ""
    for rule, (k, i) in cv_choices(record).items():
        path = record.paths[k]
        curve = record.paths[k].cv
        assert curve is not None
        if (rule, k, path.lambdas[i]) == (record.rule, record.current, point.lambdas[0]):
            marked = len(fits)
        fits[RULE_NAMES[rule]] = path.point(i)
        folds = f"{curve.n_folds:,}-fold CV" if curve.n_folds > 1 else "One held-out set"
        errors.append((curve.error[i], curve.se[i]))
    if marked is None:
        name = RULE_NAMES[record.rule] if record.rule else "Given lambda"
        marked = len(fits)
        fits[f"{name}, options held" if name in fits else name] = point
        errors.append(tables.cv_at_point(record))
    columns = {folds: [name + " (chosen)" * (i == marked) for i, name in enumerate(fits)]}
    columns["lambda"] = [f"{fit.lambdas[0]:.4g}" for fit in fits.values()]
    for name in tables.tuned(record):
        columns[name] = [f"{fit.tuning[name]:.4g}" for fit in fits.values()]
    unit = "clusters" if finds_clusters(record) else "groups"
    columns[unit] = [f"{sizes(record, fit)[0]:,}" for fit in fits.values()]
    cells = numbers(value for pair in errors for value in pair)  # With the same decimals.
    scores = {metric_name(record): cells[::2], "s.e.": cells[1::2]}
    columns |= {name: column for name, column in scores.items() if any(column)}
    return PrintedTable(tuple(columns), tuple(zip(*columns.values(), strict=True)), 1, marked)
