"""A record from a header and arrays, each checked against the others."""

from dataclasses import asdict, dataclass, replace

import numpy as np

from grpgmc import checks
from grpgmc.arrays import Indices, Vector
from grpgmc.catalog import PENALTIES, Entry
from grpgmc.checks import require
from grpgmc.design import Layout
from grpgmc.families import FAMILIES, Family
from grpgmc.inputs.state import State, expect, label_from_json
from grpgmc.options import Names
from grpgmc.record import Curve, Options, Path, Record
from grpgmc.selection.criteria import CRITERIA
from grpgmc.selection.rules import CV_RULES
from grpgmc.storage.archive import BOOLEAN, FLOAT, INTEGER, Archive
from grpgmc.storage.effects import read_effects
from grpgmc.storage.layouts import read_grouping, read_layout
from grpgmc.storage.values import choice, count, positions, real, texts
from grpgmc.storage.writing import VERSION


def read_record(header: State, archive: Archive, env: Names | None) -> Record:
    """Return the record that a header of the present version describes."""
    penalty = PENALTIES[choice(header, "penalty", PENALTIES)]
    family = _family(header)
    layout = read_layout(expect(header["layout"], dict), family, env)
    parts = texts(header["parts"])
    width = len(layout.columns)
    outputs = (len(layout.outputs),) * bool(layout.outputs)
    grouping = read_grouping(header, archive, width)
    n_cuts = len(layout.classes or ()) - 1 if family.has_cutpoints else 0
    reader = _PathReader(archive, penalty, width, len(grouping.labels), outputs, n_cuts)
    described = enumerate(expect(header["paths"], list))
    paths = tuple(reader.path(expect(item, dict), f"paths/{k}") for k, item in described)
    current = count(header, "current", 0, len(paths))
    rule = choice(header, "rule", (*CV_RULES, *CRITERIA, None))
    require(rule not in CV_RULES or paths[current].cv, "its rule has no cross-validation")
    point = None
    if header["point"] is not None or rule is not None:
        point = reader.path(expect(header["point"], dict), "point", 1)
        require(point.tuning == paths[current].tuning, "the chosen fit is not on the current path")
    spread = archive.array("spread", FLOAT, width)
    quantiles = None
    require(np.all(spread >= 0), "spread is negative")
    if "residual_quantiles" in parts:
        quantiles = archive.array("residual_quantiles", FLOAT, 999, *outputs)
        require(np.all(quantiles >= 0), "residual_quantiles is negative")
    nuisance = None
    if (kind := family.nuisance) is not None and kind.name in parts:
        nuisance = kind.checked(archive.folder(kind.name), len(layout.strata) or 1, outputs)
    null_intercept = _first_intercept(layout, paths[0])
    if "null_intercept" in parts:
        null_intercept = reader.finite("null_intercept", len(layout.outputs) or 1)
    record = Record(
        layout=layout,
        grouping=grouping,
        penalty=penalty.name,
        family=family,
        options=_options(expect(header["options"], dict), family, width),
        nobs=count(header, "nobs", 1),
        rank=count(header, "rank", 0, width + len(grouping.copies) + 1),
        spread=spread,
        notes=texts(header["notes"]),
        paths=paths,
        current=current,
        point=point,
        rule=rule,
        version=count(header, "first_version", 1, VERSION + 1),
        sample_size=_optional(header, "sample_size"),
        likelihood_constant=real(header, "likelihood_constant"),
        dispersion=_optional(header, "dispersion"),
        working_dispersion=checks.number("dispersion", header["working_dispersion"], 0, ends="()"),
        nuisance=nuisance,
        null_intercept=null_intercept,
        null_cutpoints=reader.cutpoints("null_cutpoints"),
        residual_quantiles=quantiles,
        means=reader.finite("means", width) if "means" in parts else None,
    )
    if header.get("effects") is None:
        return record
    return replace(record, effect_tables=read_effects(header["effects"], archive, record))


def _first_intercept(layout: Layout, path: Path) -> Vector | None:
    """Return the null model of an older file, if a path starts from it."""
    if not layout.intercept:
        return np.zeros(len(layout.outputs) or 1)
    return None if path.coef[0].any() else np.atleast_1d(path.intercept[0])


def _family(header: State) -> Family:
    usual = FAMILIES[choice(header, "family", FAMILIES)]
    options = {k: label_from_json(v) for k, v in expect(header["family_options"], dict).items()}
    require(
        usual.options.keys() <= options.keys() <= asdict(usual).keys(),
        "it has another family's options",
    )
    return replace(usual, **options)


def _options(saved: State, family: Family, width: int) -> Options:
    signs = [expect(pair, list) for pair in expect(saved["signs"], list)]
    positions([column for column, _ in signs], "signs", width)
    require(all(sign in (1, -1) for _, sign in signs), "a sign is not 1 or -1")
    return Options(
        B=choice(saved, "B", ("gram", "diagonal", "matrix")),
        standardize=checks.flag("standardize", saved["standardize"]),
        interactions=choice(saved, "interactions", ("orthogonal", "as_coded")),
        within=checks.number("within", saved["within"], 0, 1, "[]"),
        signs=tuple((column, sign) for column, sign in signs),
        metric=choice(saved, "metric", family.metrics),
        solver=choice(saved, "solver", ("auto", "pdhg")),
        tol=checks.number("tol", saved["tol"], 0, 1, "()"),
        folds=expect(saved["folds"], str, int, type(None)),
    )


def _optional(header: State, name: str) -> float | None:
    if header[name] is None:
        return None
    require(not real(header, name) < 0, f"{name} is negative")
    return real(header, name)


@dataclass(frozen=True)
class _PathReader:
    archive: Archive
    penalty: Entry
    n_columns: int
    n_groups: int
    outputs: tuple[int, ...]  # The length of the last axis of the coefficients, if they have one.
    n_cuts: int

    def path(self, saved: State, folder: str, length: int | None = None) -> Path:
        tuning = expect(saved["tuning"], dict)
        require(tuning.keys() == set(self.penalty.options), f"{folder} has other options")
        lambdas = self.finite(f"{folder}/lambdas", length)
        falling = len(lambdas) and lambdas[-1] >= 0 and np.all(lambdas[1:] <= lambdas[:-1])
        require(falling, f"{folder}/lambdas is not a decreasing grid")
        columns = self._positions(f"{folder}/columns", self.n_columns)
        groups = self._positions(f"{folder}/groups", self.n_groups)
        rows = len(lambdas)
        array = self.archive.array
        working = None
        if self.penalty.finds_clusters:
            working = self.finite(f"{folder}/working", rows, len(columns))
        return Path(
            tuning={name: checks.number(name, value, 0) for name, value in tuning.items()},
            lambda_max=checks.number("lambda_max", saved["lambda_max"], 0),
            lambdas=lambdas,
            intercept=self.finite(f"{folder}/intercept", rows, *self.outputs),
            columns=columns,
            coef=self.finite(f"{folder}/coef", rows, len(columns), *self.outputs),
            groups=groups,
            norms=self.finite(f"{folder}/norms", rows, len(groups)),
            working=working,
            deviance=self.finite(f"{folder}/deviance", rows),
            kkt=array(f"{folder}/kkt", FLOAT, rows),
            iterations=array(f"{folder}/iterations", INTEGER, rows),
            converged=array(f"{folder}/converged", BOOLEAN, rows),
            df=array(f"{folder}/df", FLOAT, rows),
            cv=None if saved["n_folds"] is None else self._curve(saved, folder, rows),
            ending=choice(saved, "ending", ("separation", "stall", None)),
            tied=tuple(positions(c, "tied", self.n_columns) for c in expect(saved["tied"], list)),
            cutpoints=self.cutpoints(f"{folder}/cutpoints", rows),
        )

    def cutpoints(self, name: str, *rows: int) -> np.ndarray | None:
        if not self.n_cuts:
            return None
        values = self.finite(name, *rows, self.n_cuts)
        require(np.all(np.diff(values) >= 0), f"{name} is not in order")
        return values

    def _curve(self, saved: State, folder: str, rows: int) -> Curve:
        error = self.archive.array(f"{folder}/cv_error", FLOAT, rows)
        require(np.isfinite(error[0]) and not np.isinf(error).any(), "cv_error is not finite")
        return Curve(
            error=error,
            se=self.archive.array(f"{folder}/cv_se", FLOAT, rows),
            row_se=self.archive.array(f"{folder}/cv_row_se", FLOAT, rows),
            converged=self.archive.array(f"{folder}/cv_converged", BOOLEAN, rows),
            n_folds=count(saved, "n_folds", 1),
            exact=rows if saved["exact"] is None else count(saved, "exact", 1, rows + 1),
            robust=None if saved["robust"] is None else count(saved, "robust", 0, rows),
            robust_score=real(saved, "robust_score"),
            is_capped=checks.flag("is_capped", saved["is_capped"]),
            worst_row=expect(saved.get("worst_row"), str, type(None)),
        )

    def finite(self, name: str, *shape: int | None) -> np.ndarray:
        values = self.archive.array(name, FLOAT, *shape)
        require(np.isfinite(values).all(), f"{name} is not finite")
        return values

    def _positions(self, name: str, bound: int) -> Indices:
        values = self.archive.array(name, INTEGER, None)
        require(np.all((values >= 0) & (values < bound)), f"{name} is out of range")
        require(len(np.unique(values)) == len(values), f"{name} has repeats")
        return values
