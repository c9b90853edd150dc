"""A saved fit's columns and groups."""

from collections import Counter
from collections.abc import Hashable

import numpy as np

from grpgmc import checks
from grpgmc.checks import require
from grpgmc.design import Encoder, Layout, Smooth
from grpgmc.families import Family
from grpgmc.formula import FormulaEncoder, describe_surfaces, encoder_from_dict, encoder_to_dict
from grpgmc.grouping import Grouping
from grpgmc.inputs.state import (
    State,
    expect,
    label_from_json,
    label_to_json,
    labels_from_json,
    numbers_from_json,
)
from grpgmc.matrix_design import MatrixEncoder
from grpgmc.options import Names
from grpgmc.storage.archive import FLOAT, INTEGER, Archive
from grpgmc.storage.values import count, positions, texts


def layout_state(layout: Layout) -> State:
    """Return what a file keeps of a layout."""
    # Surfaces have up to a million columns, whose names follow from the encoder.
    return {
        "response": layout.response,
        "columns": None if layout.surfaces else list(map(label_to_json, layout.columns)),
        "terms": None if layout.surfaces else list(map(label_to_json, layout.terms)),
        "intercept": bool(layout.intercept),
        "encoder": encoder_to_dict(layout.encoder),
        "formula": layout.formula,
        "parents": {term: list(parents) for term, parents in layout.parents.items()},
        "references": dict(layout.references),
        "classes": None if layout.classes is None else list(map(label_to_json, layout.classes)),
        "outputs": list(map(label_to_json, layout.outputs)),
        "trials": bool(layout.trials),
        "strata": list(map(label_to_json, layout.strata)),
        "curves": {term: _curve_state(curve) for term, curve in layout.curves.items()},
        "indicators": list(map(int, layout.indicators)),
        "n_dropped": int(layout.n_dropped),
        "notes": list(layout.notes),
    }


def read_layout(saved: State, family: Family, env: Names | None) -> Layout:
    """Return the layout, whose encoder must make its columns."""
    encoder = encoder_from_dict(saved["encoder"], env, expect(saved["response"], str))
    columns, terms = _columns(saved, encoder)
    widths = Counter(terms)
    formula = None
    surfaces = {}
    if isinstance(encoder, FormulaEncoder):
        formula = expect(saved["formula"], str)
        surfaces = describe_surfaces(encoder.terms)
    parents = {term: texts(own) for term, own in expect(saved["parents"], dict).items()}
    named = {name for term, own in parents.items() for name in (term, *own)}
    require(named <= widths.keys(), "an interaction has an unknown term")
    outputs = labels_from_json(saved["outputs"])
    classes = None if saved["classes"] is None else labels_from_json(saved["classes"])
    fitting = classes is None or (classes == outputs if outputs else len(classes) == 2)
    if family.has_cutpoints:
        fitting = not outputs and len(classes or ()) > 1
    require(fitting and (classes is None or family.has_classes), "the classes do not fit")
    return Layout(
        response=expect(saved["response"], str),
        columns=columns,
        terms=terms,
        intercept=checks.flag("intercept", saved["intercept"]),
        encoder=encoder,
        formula=formula,
        parents=parents,
        references={k: expect(v, str) for k, v in expect(saved["references"], dict).items()},
        classes=classes,
        outputs=outputs,
        trials=checks.flag("trials", saved["trials"]),
        strata=labels_from_json(saved["strata"]),
        curves={k: _curve(k, v, widths) for k, v in expect(saved["curves"], dict).items()},
        surfaces=surfaces,
        indicators=positions(saved["indicators"], "indicators", len(columns)),
        n_dropped=count(saved, "n_dropped", 0),
        notes=texts(saved["notes"]),
        family=family,
    )


def read_grouping(header: State, archive: Archive, width: int) -> Grouping:
    """Return the groups of ``width`` columns."""
    labels = labels_from_json(header["group_labels"])
    codes = archive.array("group_codes", INTEGER, width)
    copies = np.empty((0, 2), np.int64)
    if "group_copies" in header["parts"]:
        copies = archive.array("group_copies", INTEGER, None, 2)
    require(np.all((copies[:, 0] >= 0) & (copies[:, 0] < width)), "group_copies is out of range")
    used = np.unique(np.append(codes, copies[:, 1]))
    require(np.array_equal(used, range(len(labels))), "the groups do not fit labels")
    weights = archive.array("group_weights", FLOAT, len(labels))
    require(not np.any(weights < 0), "a group's weight is negative")
    return Grouping(labels, codes, weights, copies)


def _columns(saved: State, encoder: Encoder) -> tuple[tuple[Hashable, ...], tuple[Hashable, ...]]:
    """Return the name and the term of each column."""
    if isinstance(encoder, FormulaEncoder):
        expected = tuple(label for term in encoder.terms for label in [term.label] * term.width)
        if encoder.has_surfaces:
            names = tuple(name for term in encoder.terms for name in term.names())
            require(len(set(names)) == len(names), "a column's name is repeated")
            return names, expected
    columns = labels_from_json(saved["columns"])
    terms = tuple(map(label_from_json, expect(saved["terms"], list)))
    if isinstance(encoder, FormulaEncoder):
        agree = terms == expected and len(columns) == len(terms)
    else:
        assert isinstance(encoder, MatrixEncoder)
        agree = saved["formula"] is None and encoder.described() == (columns, terms)
    require(agree and columns, "the columns do not agree with their description")
    return columns, terms


def _curve_state(curve: Smooth) -> State:
    state: State = {"line": curve.line, "roughness": list(map(float, curve.roughness))}
    if curve.unsigned is None:
        return state
    return state | {"sign": curve.sign, "unsigned": curve.unsigned.tolist()}


def _curve(term: str, saved: State, widths: Counter[Hashable]) -> Smooth:
    misfit = f"the curve {term!r} does not fit the columns"
    roughness = tuple(checks.number("roughness", d, 0) for d in expect(saved["roughness"], list))
    line = expect(saved["line"], str, type(None))
    require((line is None or line in widths) and widths[term] == len(roughness) > 0, misfit)
    if "sign" not in saved:
        return Smooth(line, roughness)
    rows = expect(saved["unsigned"], list)
    require(line and expect(saved["sign"], int) in (1, -1) and len(rows) == len(roughness), misfit)
    unsigned = np.array([numbers_from_json(row, len(expect(rows[0], list))) for row in rows])
    return Smooth(line, roughness, saved["sign"], unsigned)
