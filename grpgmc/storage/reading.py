"""A record from a header and arrays, each checked against the others."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from grpgmc import checks
from grpgmc.arrays import Indices
from grpgmc.design import Layout
from grpgmc.formula import FormulaEncoder, encoder_from_dict
from grpgmc.formula.records import require
from grpgmc.grouping import Grouping
from grpgmc.inputs.matrix import MatrixEncoder
from grpgmc.inputs.state import expect, label_from_json, labels_from_json
from grpgmc.old_families import FAMILIES
from grpgmc.record import Curve, Path, Record
from grpgmc.selection.metrics import metrics_of
from grpgmc.selection.rules import CV_RULES, rules_of
from grpgmc.storage.archive import BOOLEAN, FLOAT, INTEGER, Archive
from grpgmc.storage.writing import Json

_TUNING = {
    "gmc": {"theta"},
    "lasso": set(),
    "mcp": {"gamma"},
    "scad": {"gamma"},
    "oscar": {"rho", "theta", "tie"},
    "lme_oscar": {"rho", "tie"},
}
_CLUSTERING = ("oscar", "lme_oscar")


def read_record(header: Json, archive: Archive, env: Mapping[str, Any] | None) -> Record:
    """Return the record in a file of version 1."""
    penalty, family = _choice(header, "penalty", _TUNING), _choice(header, "family", FAMILIES)
    layout = _layout(expect(header["layout"], dict), env)
    require((layout.classes is None) != (family == "binomial"), "classes do not fit the family")
    width = len(layout.columns)
    grouping = _grouping(header, archive, width)
    reader = _PathReader(archive, penalty, width, len(grouping.labels))
    described = enumerate(expect(header["paths"], list))
    paths = tuple(reader.path(expect(item, dict), f"paths/{k}") for k, item in described)
    current = _count(header, "current", 0, len(paths))
    rule = _choice(header, "rule", (*rules_of(penalty in _CLUSTERING), None))
    require(rule not in CV_RULES or paths[current].cv, "its rule has no cross-validation")
    point = None
    if header["point"] is not None or rule is not None:
        point = reader.path(expect(header["point"], dict), "point", 1)
        require(point.tuning == paths[current].tuning, "the chosen fit is not on the current path")
    spread = archive.array("spread", FLOAT, width)
    require(np.all(spread >= 0), "spread is negative")
    return Record(
        layout=layout,
        grouping=grouping,
        penalty=penalty,
        family=FAMILIES[family],
        options=_options(expect(header["options"], dict), family),
        nobs=_count(header, "nobs", 1),
        rank=_count(header, "rank", 0, width + 1),
        spread=spread,
        notes=_texts(header["notes"]),
        paths=paths,
        current=current,
        point=point,
        rule=rule,
    )


def _options(saved: Json, family: str) -> dict[str, Any]:
    return {
        "B": _choice(saved, "B", ("gram", "diagonal", "matrix")),
        "standardize": checks.flag("standardize", saved["standardize"]),
        "interactions": _choice(saved, "interactions", ("orthogonal", "as_coded")),
        "metric": _choice(saved, "metric", metrics_of(FAMILIES[family])),
        "solver": _choice(saved, "solver", ("auto", "pdhg")),
        "tol": checks.number("tol", saved["tol"], 0, 1, "()"),
    }


def _layout(saved: Json, env: Mapping[str, Any] | None) -> Layout:
    encoder, columns = encoder_from_dict(saved["encoder"], env), labels_from_json(saved["columns"])
    terms = tuple(map(label_from_json, expect(saved["terms"], list)))
    if isinstance(encoder, FormulaEncoder):
        formula = expect(saved["formula"], str)
        agree = sum(term.width for term in encoder.terms) == len(columns) and terms == tuple(
            term.label for term in encoder.terms for _ in range(term.width)
        )
    else:
        assert isinstance(encoder, MatrixEncoder)
        formula, agree = None, saved["formula"] is None and encoder.columns == columns == terms
    require(agree and columns, "the columns do not agree with their description")
    parents = {term: _texts(own) for term, own in expect(saved["parents"], dict).items()}
    named = {name for term, own in parents.items() for name in (term, *own)}
    require(named <= set(terms), "an interaction has an unknown term")
    classes: Any = None if saved["classes"] is None else labels_from_json(saved["classes"])
    require(classes is None or len(classes) == 2, "there are not two classes")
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
        n_dropped=_count(saved, "n_dropped", 0),
        notes=_texts(saved["notes"]),
    )


def _grouping(header: Json, archive: Archive, width: int) -> Grouping:
    labels = labels_from_json(header["group_labels"])
    codes = archive.array("group_codes", INTEGER, width)
    require(np.array_equal(np.unique(codes), range(len(labels))), "the groups do not fit labels")
    weights = archive.array("group_weights", FLOAT, len(labels))
    require(not np.any(weights < 0), "a group's weight is negative")
    return Grouping(labels=labels, codes=codes, weights=weights)


@dataclass(frozen=True)
class _PathReader:
    archive: Archive
    penalty: str
    n_columns: int
    n_groups: int

    def path(self, saved: Json, folder: str, length: int | None = None) -> Path:
        tuning = expect(saved["tuning"], dict)
        require(tuning.keys() == _TUNING[self.penalty], f"{folder} has another penalty's options")
        lambdas = self._finite(f"{folder}/lambdas", length)
        falling = len(lambdas) and lambdas[-1] >= 0 and np.all(lambdas[1:] <= lambdas[:-1])
        require(falling, f"{folder}/lambdas is not a decreasing grid")
        columns = self._positions(f"{folder}/columns", self.n_columns)
        groups = self._positions(f"{folder}/groups", self.n_groups)
        count, array, working = len(lambdas), self.archive.array, None
        if self.penalty in _CLUSTERING:
            working = self._finite(f"{folder}/working", count, len(columns))
        return Path(
            tuning={name: checks.number(name, value, 0) for name, value in tuning.items()},
            lambda_max=checks.number("lambda_max", saved["lambda_max"], 0),
            lambdas=lambdas,
            intercept=self._finite(f"{folder}/intercept", count),
            columns=columns,
            coef=self._finite(f"{folder}/coef", count, len(columns)),
            groups=groups,
            norms=self._finite(f"{folder}/norms", count, len(groups)),
            working=working,
            deviance=self._finite(f"{folder}/deviance", count),
            kkt=array(f"{folder}/kkt", FLOAT, count),
            iterations=array(f"{folder}/iterations", INTEGER, count),
            converged=array(f"{folder}/converged", BOOLEAN, count),
            df=array(f"{folder}/df", FLOAT, count),
            cv=None if saved["n_folds"] is None else self._curve(saved, folder, count),
            saturated=checks.flag("saturated", saved["saturated"]),
        )

    def _curve(self, saved: Json, folder: str, count: int) -> Curve:
        return Curve(
            error=self._finite(f"{folder}/cv_error", count),
            se=self.archive.array(f"{folder}/cv_se", FLOAT, count),
            row_se=self.archive.array(f"{folder}/cv_row_se", FLOAT, count),
            converged=self.archive.array(f"{folder}/cv_converged", BOOLEAN, count),
            n_folds=_count(saved, "n_folds", 2),
        )

    def _finite(self, name: str, *shape: int | None) -> np.ndarray:
        values = self.archive.array(name, FLOAT, *shape)
        require(np.isfinite(values).all(), f"{name} is not finite")
        return values

    def _positions(self, name: str, bound: int) -> Indices:
        values = self.archive.array(name, INTEGER, None)
        require(np.all((values >= 0) & (values < bound)), f"{name} is out of range")
        require(len(np.unique(values)) == len(values), f"{name} has repeats")
        return values


def _choice(saved: Json, name: str, allowed: Collection[Any]) -> Any:
    return checks.choice(name, saved[name], allowed)


def _count(saved: Json, name: str, least: int, bound: int = 2**63) -> int:
    require(checks.count(name, saved[name], least) < bound, f"{name} is out of range")
    return saved[name]


def _texts(values: Any) -> tuple[str, ...]:
    return tuple(expect(text, str) for text in expect(values, list))
