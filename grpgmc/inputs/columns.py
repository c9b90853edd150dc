"""One clean form for a column, whatever its dtype or library."""

import datetime
import numbers
import unicodedata
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Literal

import numpy as np
import pandas as pd

from grpgmc.arrays import Indices, Mask, Vector, labelled
from grpgmc.inputs.frames import as_pandas

type Label = Any  # A level or a class: text, a number, a date, an interval, and so on.
type RowValues = Any  # One value per row, in an array, a list or a series of any library.
type ColumnKind = Literal["number", "boolean", "text", "category", "time"]

_EXACT = 2**53  # From here on, float64 merges neighbouring integers.
_TIMES = (datetime.date, datetime.time, datetime.timedelta, pd.Period)


@dataclass(frozen=True)
class Column:
    """Numbers with NaN where missing, or codes into ``levels`` with -1 where missing."""

    kind: ColumnKind
    values: np.ndarray
    levels: tuple[Label, ...] = ()
    ordered: bool = False
    integers: bool = False  # Whether the numbers were of an integer type.
    given: Column | None = None  # Labels as spelt, or long integers whole, if cleaning changed any.

    def missing(self) -> Mask:
        if self.kind != "number":
            return self.values < 0
        return np.isnan(self.values if self.values.ndim == 1 else self.values[:, 0])

    def take(self, rows: Indices | Mask) -> Column:
        return replace(self, values=self.values[rows], given=self.given and self.given.take(rows))

    def copy(self) -> Column:
        """Return the column in memory of its own, which the user cannot edit."""
        return replace(self, values=self.values.copy(), given=self.given and self.given.copy())

    def spread(self, present: Mask) -> Column:
        """Return a longer column, which has these values where marked and is missing elsewhere."""
        if present.all():
            return self
        fill = np.nan if self.kind == "number" else -1
        dtype = np.result_type(self.values, fill)
        values = np.full((len(present), *self.values.shape[1:]), fill, dtype)
        values[present] = self.values
        exact = self.given if self.kind == "number" else None
        return replace(self, values=values, given=exact and exact.spread(present))

    def floats(self) -> Vector:
        """Return a column of numbers or booleans as float64."""
        if self.kind == "number":
            return self.values.astype(np.float64, copy=False)
        return np.where(self.values < 0, np.nan, self.values)

    def coded(self) -> Column:
        """Return the column as codes, with each distinct number as a level."""
        if self.kind != "number":
            return self
        if self.given:
            return self.given
        codes, distinct = pd.factorize(self.values, sort=True)
        refuse_rounded(distinct)
        if distinct.dtype == np.float32:  # Its 0.1 is the level 0.1, not 0.10000000149.
            distinct = distinct.astype(str).astype(float)
        return Column("category", codes, tuple(map(plain, distinct.tolist())))

    def tally(self, weights: Vector | None = None) -> dict[Label, Any]:
        """Count the rows at each level, or add up their weights."""
        counts = np.bincount(np.add(self.values, 1, dtype=np.intp), weights, len(self.levels) + 1)
        return dict(zip(self.levels, counts[1:].tolist(), strict=True))

    def spelling(self, level: Label) -> Label:
        """Return the commonest way in which the user wrote a level."""
        counts = self.given.tally() if self.given else {}
        forms = (label for label in counts if level in (plain(label), _as_text(label)))
        return max(forms, key=counts.__getitem__, default=level)

    def codes_among(self, levels: Mapping[Label, int]) -> np.ndarray:
        """Return each row's position among other levels, or -1."""
        return np.array([*(levels.get(level, -1) for level in self.levels), -1])[self.values]

    def categorical(self) -> pd.Categorical:
        return pd.Categorical.from_codes(self.values.copy(), labelled(self.levels), self.ordered)

    def array(self, integers: bool = False) -> RowValues:
        """Return a copy in a dtype that users' code expects. Integers are floats unless asked."""
        if self.kind == "category":
            return self.categorical()
        if self.kind in ("text", "time"):
            return labelled(self.levels).array.take(self.values, allow_fill=True)
        if self.kind == "number" and not (integers and self.integers):
            return self.values.astype(np.float32 if self.values.dtype == np.float32 else np.float64)
        if self.given:
            return pd.array([*self.given.levels, None]).take(self.given.values)
        gaps = self.missing()
        if self.kind == "boolean":
            return (
                pd.arrays.BooleanArray(self.values == 1, gaps) if gaps.any() else self.values == 1
            )
        whole = np.where(gaps, 0, self.values)
        whole = whole.astype(np.int64 if whole.max(initial=0) < 2**63 else np.uint64)
        return pd.arrays.IntegerArray(whole, gaps) if gaps.any() else whole


def clean(values: RowValues, what: str) -> Column:
    """Read one column. ``what`` names it in messages. Its memory may be shared, never written."""
    values = _one_dimensional(values, what)
    dtype = values.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiu":
        # Integers stay whole, because float64 would merge long identifiers.
        as_is = dtype.kind != "f" or dtype == np.float32
        values = np.asarray(values, dtype=None if as_is else float)
        return Column("number", values, integers=dtype.kind != "f")
    if isinstance(dtype, np.dtype) and dtype.kind == "b":
        return Column("boolean", np.asarray(values, dtype=np.int8), (False, True))
    if isinstance(dtype, pd.CategoricalDtype):
        given = Column("category", values.codes, tuple(dtype.categories), bool(dtype.ordered))
        labels = list(map(plain, given.levels))
        return _with_given(relabel("category", given.values, labels, given.ordered), given)
    if dtype.kind in "fiu":
        if dtype.kind != "f" and not values.isna().any():
            return clean(values.to_numpy(), what)
        narrow = dtype.kind == "f" and dtype.itemsize == 4
        floats = values.to_numpy(np.float32 if narrow else float, na_value=np.nan)
        if dtype.kind == "f" or not (np.abs(floats) >= _EXACT).any():
            return Column("number", floats, integers=dtype.kind != "f")
    try:
        codes, distinct = pd.factorize(values)
    except (TypeError, NotImplementedError) as error:
        raise TypeError(f"{what} must hold one number or label in each row ({error}).") from None
    given = Column("text", codes, tuple(distinct if dtype.kind in "mM" else distinct.tolist()))
    labels = list(map(plain, given.levels))
    column = _from_labels(codes, labels, what)
    if column.kind == "text" and any(label in (0, 1) for label in labels):
        # Factorising takes True for 1, but among text they are different labels.
        return clean(pd.Series(values).map(_as_text, na_action="ignore"), what)
    if column.kind == "number":
        is_long = any(type(label) is int and abs(label) >= _EXACT for label in labels)
        types = set(map(type, given.levels))
        return replace(column, integers=types <= {int} or (is_long and types <= {int, Decimal}))
    return _with_given(column, given) if column.kind == "text" else column


def _with_given(column: Column, given: Column) -> Column:
    is_changed = any(isinstance(label, str) and label != plain(label) for label in given.levels)
    return replace(column, given=given) if is_changed else column


def plain(label: Label) -> Label:
    """Return a label in one standard form, or None if it stands for a missing value."""
    if isinstance(label, str):
        return unicodedata.normalize("NFC", _unpadded(label)) or None
    if isinstance(label, datetime.date | np.datetime64):
        return pd.Timestamp(label)
    if isinstance(label, datetime.timedelta | np.timedelta64):
        return pd.Timedelta(label)
    if isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, Decimal):
        label = int(label) if label.is_finite() and label == int(label) else float(label)
    if isinstance(label, float) and label.is_integer() and abs(label) < 2**63:
        return int(label)
    return label


def _unpadded(text: str) -> str:
    """Remove surrounding spaces, and the NULs that pad a field of fixed width."""
    if "\0" not in text:
        return text.strip()
    spaced = text.replace("\0", " ")
    return text[len(spaced) - len(spaced.lstrip()) : len(spaced.rstrip())]


def show(label: Label) -> str:
    """Write a level as it appears in a column's name."""
    return str(label).removesuffix(" 00:00:00") if isinstance(label, pd.Timestamp) else str(label)


def in_order(labels: Iterable[Label]) -> list[Label]:
    """Sort labels, by their text where they are of types that do not compare."""
    labels = list(labels)
    try:
        return sorted(labels)
    except TypeError:
        return sorted(labels, key=str)


def _as_text(value: Label) -> str | None:
    return None if (label := plain(value)) is None else show(label)


def _one_dimensional(values: RowValues, what: str) -> RowValues:
    """Return a numpy or pandas array."""
    values = as_pandas(values)
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if isinstance(values, pd.Series | pd.Index):
        return values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
    if isinstance(values, pd.api.extensions.ExtensionArray):
        return values
    if isinstance(values, np.ma.MaskedArray):
        numeric = values.dtype.kind in "fiu"
        values = np.where(np.ma.getmaskarray(values), np.nan if numeric else None, values.data)  # type: ignore[arg-type]
    if isinstance(values, str | Mapping | Set) or not hasattr(values, "__len__"):
        raise TypeError(
            f"{what} must have one value per row, but is of type {type(values).__name__}."
        )
    # Without `object`, numpy would turn a NaN among strings into the text "nan".
    array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{what} must be one column, but has shape {array.shape}.")
    return array


def _from_labels(codes: np.ndarray, labels: list[Label], what: str) -> Column:
    present = [label for label in labels if label is not None]
    if any(isinstance(label, complex) for label in present):
        raise TypeError(f"{what} holds complex numbers. Use their real part or their modulus.")
    if present and all(isinstance(label, bool) for label in present):
        truth = [-1 if label is None else int(label) for label in labels]
        return Column("boolean", np.array([*truth, -1])[codes], (False, True))
    if all(isinstance(label, numbers.Real) for label in present):
        return numbers_from_codes(codes, labels)
    if all(isinstance(label, _TIMES) for label in present):
        return relabel("time", codes, labels)
    return relabel("text", codes, list(map(_as_text, labels)))


def numbers_from_codes(codes: np.ndarray, labels: list[Label]) -> Column:
    """Return the numbers that codes stand for, without merging long identifiers."""
    if all(type(label) is int and abs(label) < 2**63 for label in labels) and (codes >= 0).all():
        return Column("number", np.array(labels, dtype=np.int64)[codes])
    floats = np.array([*labels, None], dtype=np.float64)[codes]
    if not any(type(label) is int and abs(label) >= _EXACT for label in labels):
        return Column("number", floats)
    return Column(
        "number", floats, given=replace(relabel("number", codes, labels), kind="category")
    )


def refuse_rounded(labels: np.ndarray) -> None:
    """Refuse floats as labels if they are long identifiers that have lost their last digits."""
    if labels.dtype.kind == "f":
        for label in np.unique(labels[np.abs(labels) > 2.0 ** (np.finfo(labels.dtype).nmant + 1)]):
            if labels.dtype.type(f"{label:.5g}") != label:  # A round number is a quantity.
                raise ValueError(
                    f"labels such as {label:.0f} are too long for {labels.dtype}, which may have "
                    "merged different ones. Read that column with dtype='Int64' or dtype=str."
                )


def relabel(
    kind: ColumnKind, codes: np.ndarray, labels: list[Label], ordered: bool = False
) -> Column:
    """Merge equal labels, and make None missing. Only a categorical keeps its own order."""
    distinct = dict.fromkeys(label for label in labels if label is not None)
    levels = list(distinct) if kind == "category" else in_order(distinct)
    if levels != labels:
        position = {level: code for code, level in enumerate(levels)}
        codes = Column(kind, codes, tuple(labels)).codes_among(position)
    return Column(kind, codes, tuple(levels), bool(ordered))
