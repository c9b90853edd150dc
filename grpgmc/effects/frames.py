"""Effects as users get them: tables, importances, and each row's explanation."""

from collections.abc import Collection, Hashable

import numpy as np
import pandas as pd

from grpgmc import checks, prediction
from grpgmc.arrays import labelled
from grpgmc.design import NewRows
from grpgmc.effect_tables import FEW, Effect, EffectTables
from grpgmc.effects.parts import Parts
from grpgmc.effects.surfaces import places_in
from grpgmc.record import Record

BAND = 1.959964  # Standard errors on either side, for 95%.
_RESERVED = ("output", "effect", "rows", "lower", "upper")


def effects(record: Record, tables: EffectTables) -> dict[Hashable, pd.DataFrame]:
    """Return each effect's table, with a row for each cell and output."""
    outputs = record.layout.outputs
    baseline = dict(zip(outputs, tables.baseline.tolist(), strict=False))
    frames = {effect.label: _frame(effect, outputs) for effect in tables.effects}
    for frame in frames.values():
        frame.attrs["baseline"] = baseline or float(tables.baseline[0])
    return frames


def importance(record: Record, tables: EffectTables) -> pd.Series | pd.DataFrame:
    """Return each effect's standard deviation; for several outputs, in a column for each."""
    index = labelled((effect.label for effect in tables.effects), "effect")
    values = np.reshape([effect.importance for effect in tables.effects], (-1, len(tables.units)))
    if record.layout.outputs:
        return pd.DataFrame(values, index, labelled(record.layout.outputs))
    return pd.Series(values[:, 0], index, name="importance")


def explain(record: Record, tables: EffectTables, rows: NewRows) -> pd.DataFrame:
    """Split the linear predictor of rows that have the columns with a non-zero coefficient."""
    parts = Parts(record)
    count = rows.X.shape[0]
    extras = {"baseline": tables.baseline}
    if rows.offset is not None:
        extras["offset"] = rows.offset.reshape(count, -1)
    shape = len(tables.effects) + len(extras), len(tables.baseline)
    checks.table_size(count, shape[0] * shape[1], "rows", "effects", prediction.FEWER_ROWS)
    table = np.zeros((shape[0], count, shape[1]))
    of = {effect.label: table[k] for k, effect in enumerate(tables.effects)}
    place = np.cumsum(parts.is_used) - 1
    for effect in tables.effects:
        label = effect.label
        used = parts.used(label)
        of[label] += rows.X[:, place[used]] @ parts.coef[used] - effect.centre
        if effect.moved:
            margins = places_in(rows.X, place[used[0]], parts.bases(label))
            for parent, margin, moved in zip(
                parts.parents(label), margins, effect.moved, strict=True
            ):
                part = margin.read(moved)
                of[parent] += part
                of[label] -= part
    for k, values in enumerate(extras.values(), len(of)):
        table[k] = values
    names = prediction.by_output(record, labelled([*(_apart(k, extras, of) for k in of), *extras]))
    return pd.DataFrame(table.swapaxes(0, 1).reshape(count, len(names)), rows.index, names)


def _frame(effect: Effect, outputs: tuple[Hashable, ...]) -> pd.DataFrame:
    *cells, output = np.indices(effect.values.shape).reshape(effect.values.ndim, -1)
    columns: dict[Hashable, pd.Index | np.ndarray] = {}
    for nodes, places in zip(effect.nodes, cells, strict=True):
        name = _apart(nodes.name, [*_RESERVED, *columns], columns)
        columns[name] = pd.Index(pd.Series(nodes.labels)).take(places)
    if outputs:
        columns["output"] = labelled(outputs).take(output)
    columns["effect"] = effect.values.ravel()
    rows = effect.rows[*cells]
    columns["rows"] = np.where(rows == FEW, np.nan, rows) if FEW in rows else rows
    if effect.error is not None:
        columns["lower"] = (effect.values - BAND * effect.error).ravel()
        columns["upper"] = (effect.values + BAND * effect.error).ravel()
    return pd.DataFrame(columns)


def _apart(
    name: Hashable, reserved: Collection[Hashable], others: Collection[Hashable]
) -> Hashable:
    """Return a user's name, with underscores if it is one of ours."""
    if name in reserved:
        while name in reserved or name in others:
            name = f"{name}_"
    return name
