"""Effects' tables in a file. However many they are, they share three flat arrays."""

import math
from collections.abc import Hashable

import numpy as np

from grpgmc.checks import require
from grpgmc.effect_tables import (
    FEW,
    LEAST_COUNT,
    Effect,
    EffectKind,
    EffectTables,
    NodeKind,
    Nodes,
)
from grpgmc.effects.parts import Parts
from grpgmc.inputs.columns import Label
from grpgmc.inputs.state import JsonValue, State, expect, label_from_json, label_to_json
from grpgmc.options import values_of
from grpgmc.record import Record
from grpgmc.storage.archive import BOOLEAN, FLOAT, INTEGER, Archive
from grpgmc.storage.values import choice


def describe_effects(tables: EffectTables) -> tuple[list[State], dict[str, np.ndarray]]:
    """Return the header's list of effects, and their arrays."""
    numbers = [tables.baseline, tables.units]
    for effect in tables.effects:
        optional = (array for array in (effect.error, effect.whole) if array is not None)
        numbers += [effect.centre, effect.importance, effect.values, *optional, *effect.moved]
    rows = [np.zeros(0, int), *(effect.rows for effect in tables.effects)]
    supported = [np.zeros(0, bool), *(effect.supported for effect in tables.effects)]
    arrays = {
        "effects/numbers": np.concatenate(numbers, axis=None, dtype=FLOAT),
        "effects/rows": np.concatenate(rows, axis=None, dtype=INTEGER),
        "effects/supported": np.concatenate(supported, axis=None, dtype=BOOLEAN),
    }
    return list(map(_described, tables.effects)), arrays


def read_effects(described: JsonValue, archive: Archive, record: Record) -> EffectTables:
    """Return the tables of a record's chosen fit."""
    parts = Parts(record)
    numbers = _Unread(archive.array("effects/numbers", FLOAT, None))
    rows = _Unread(archive.array("effects/rows", INTEGER, None))
    supported = _Unread(archive.array("effects/supported", BOOLEAN, len(rows.rest)))
    require(np.isfinite(numbers.rest).all(), "effects/numbers is not finite")
    baseline, units = numbers.take(2, parts.coef.shape[1])
    require(np.all(units > 0), "an output's unit is not positive")
    effects = [
        _effect(expect(each, dict), parts, numbers, rows, supported)
        for each in expect(described, list)
    ]
    labels = {effect.label for effect in effects}
    is_complete = labels == set(parts.present) and len(labels) == len(effects)
    require(is_complete, "its effects are not those of the chosen fit")
    require(not len(numbers.rest) and not len(rows.rest), "the effects have numbers to spare")
    return EffectTables(tuple(effects), baseline, units)


class _Unread:
    """A flat array, from whose start tables are taken."""

    def __init__(self, values: np.ndarray) -> None:
        self.rest = values

    def take(self, *shape: int) -> np.ndarray:
        size = math.prod(shape)
        require(size <= len(self.rest), "the effects have too few numbers")
        taken = self.rest[:size]
        self.rest = self.rest[size:]
        return taken.reshape(shape)


def _described(effect: Effect) -> State:
    nodes = [
        {"name": each.name, "kind": each.kind, "labels": list(map(_to_json, each.labels))}
        for each in effect.nodes
    ]
    held = [[name, label_to_json(value)] for name, value in effect.held]
    return {
        "label": label_to_json(effect.label),
        "kind": effect.kind,
        "nodes": nodes,
        "has_error": effect.error is not None,
        "held": None if effect.whole is None else held,
    }


def _effect(
    saved: State, parts: Parts, numbers: _Unread, rows: _Unread, supported: _Unread
) -> Effect:
    label: Hashable = label_from_json(saved["label"])
    kind: EffectKind = choice(saved, "kind", values_of(EffectKind))
    nodes = tuple(_nodes(expect(each, dict)) for each in expect(saved["nodes"], list))
    bases = parts.bases(label) if label in parts.layout.surfaces else ()
    require((kind == "surface") == bool(bases), "an effect is of another kind")
    require(max(len(bases), 1) <= len(nodes) <= 2, "an effect has too few or too many variables")
    outputs = parts.coef.shape[1]
    shape = [len(each.labels) for each in nodes]
    centre, importance = numbers.take(2, outputs)
    values = numbers.take(*shape, outputs)
    error = numbers.take(*shape, outputs) if expect(saved["has_error"], bool) else None
    whole = None if saved["held"] is None else numbers.take(*shape, outputs)
    moved = tuple(numbers.take(basis.table.shape[1] + 1, outputs) for basis in bases)
    held = tuple((expect(name, str), label_from_json(x)) for name, x in saved["held"] or ())
    counts = rows.take(*shape)
    require(np.all((counts == FEW) | (counts >= LEAST_COUNT)), "effects/rows is out of range")
    support = supported.take(*shape)
    return Effect(
        label, kind, nodes, values, counts, support, centre, importance, error, moved, whole, held
    )


def _nodes(saved: State) -> Nodes:
    labels = tuple(x if x is None else label_from_json(x) for x in expect(saved["labels"], list))
    nodes = Nodes(expect(saved["name"], str), choice(saved, "kind", values_of(NodeKind)), labels)
    positions = nodes.positions
    is_ordered = len(positions) and np.isfinite(positions).all() and np.all(np.diff(positions) > 0)
    require(is_ordered, f"the nodes of {nodes.name} are not in order")
    return nodes


def _to_json(label: Label) -> JsonValue:
    return None if label is None else label_to_json(label)
