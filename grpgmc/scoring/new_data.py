"""Read new data that holds the response, and predict it."""

import numpy as np

from grpgmc import checks
from grpgmc.arrays import Mask
from grpgmc.design import NewRows, UnseenRule
from grpgmc.errors import listed, warn
from grpgmc.families.base import Family, Response, ResponseColumns
from grpgmc.families.reading import described
from grpgmc.inputs.columns import RowValues
from grpgmc.inputs.rows import Census, RowOptions
from grpgmc.inputs.table import Frame, RowIndex, Table, is_list_of_rows, is_table
from grpgmc.matrix_design import MatrixEncoder
from grpgmc.prediction import link_of
from grpgmc.record import Record
from grpgmc.response import response_columns
from grpgmc.scoring.predicted import PredictedRows


def read_scored(
    record: Record,
    new: Frame,
    y: RowValues,
    weights: RowValues,
    offset: RowValues,
    unseen: UnseenRule,
) -> PredictedRows:
    """Return the rows that can be scored, and warn of any that have missing values."""
    layout = record.layout
    checks.require(new is not None, "Pass new data, with its response, to judge the fit on.")
    encoded = layout.encoder.encode(new, record.nonzero(), offset, unseen, strata=True)
    link = link_of(record, encoded)
    has_names = is_table(new) or is_list_of_rows(new)
    rows = Table.of_new(new) if has_names else RowIndex(len(link), encoded.index)
    columns = _response(record, new, y, rows)
    if weights is None and isinstance(rows, Table) and layout.encoder.weights in rows.names:
        weights = layout.encoder.weights
    gaps = {str(name): column.missing() for name, column in columns.items()}
    unanswered = np.any([*gaps.values()], axis=0)
    sample = RowOptions(weights).sample(rows, _gaps(record, encoded) | gaps, unanswered)
    _tell_of_gaps(sample.census)
    kept = sample.kept
    columns = {name: column.take(kept) for name, column in columns.items()}
    family = _coded(record, columns)
    response = family.read_new(columns, layout.response, sample.weights, layout.classes)
    _check_response(record, response)
    if not np.isfinite(link[kept]).all():
        raise ValueError("Some predictions are infinite. Look for huge values in the new data.")
    offsets = None if encoded.offset is None else encoded.offset[kept]
    strata = None if encoded.strata is None else encoded.strata[kept]
    predicted = PredictedRows.by_fit(record, response, link[kept], offsets, strata)
    checks.require(predicted.weights.any(), "No row of the new data has any trials.")
    return predicted.take(predicted.weights > 0)


def y_and_times(record: Record, y: RowValues, times: RowValues) -> tuple[RowValues, RowValues]:
    """Tell what a second argument is. A formula finds its own response, so there it is times."""
    if y is None or record.layout.formula is None:
        return y, times
    if times is not None or not record.family.has_hazards:
        raise TypeError(
            f"A fit from a formula takes no y: it finds {record.layout.response!r} in the new data."
        )
    return None, y


def _response(record: Record, new: Frame, y: RowValues, rows: RowIndex) -> ResponseColumns:
    """Return the response's columns, in the fit's order where they have the fit's names."""
    encoder = record.layout.encoder
    if y is None and isinstance(encoder, MatrixEncoder) and not isinstance(rows, Table):
        raise ValueError("A fit from a matrix needs the response too, as in score(X, y).")
    if y is None:
        return encoder.response(new)
    columns = response_columns(rows, y, record.family)
    if isinstance(encoder, MatrixEncoder) and set(columns) == set(encoder.responses):
        return {name: columns[name] for name in encoder.responses}
    return columns


def _coded(record: Record, columns: ResponseColumns) -> Family:
    """Return the family that reads the response. Older files do not say how an event is coded."""
    return record.family if record.version >= 3 else record.family.coded(columns)


def _gaps(record: Record, rows: NewRows) -> dict[str, Mask]:
    """Return the rows that cannot be predicted, by what they lack."""
    gaps = dict[str, Mask]()
    terms = [str(record.layout.terms[j]) for j in record.nonzero().nonzero()[0]]
    for j in np.isnan(np.ones(rows.X.shape[0]) @ rows.X).nonzero()[0]:
        gaps[terms[j]] = gaps.get(terms[j], False) | np.isnan(rows.X[:, np.array([j])] @ np.ones(1))
    if rows.offset is not None:
        gaps["the offset"] = np.isnan(rows.offset)
    if rows.strata is not None:
        gaps["the strata"] = rows.strata < 0
    return gaps


def _tell_of_gaps(census: Census) -> None:
    checks.require(census.given, "The new data has no rows.")
    checks.require(census.kept or census.dropped, "All weights are zero in the new data.")
    if not census.dropped:
        return
    counts = [f"{name}: {count:,}" for name, count in census.by_column.most_common()]
    found = (
        f"{census.dropped:,} of {census.given:,} new rows have missing values "
        f"({listed(counts, 10, str)})"
    )
    checks.require(census.kept, f"{found}, so none is left to judge the fit on.")
    warn(f"{found} and were left out. The fit is judged on the other {census.kept:,}.")


def _check_response(record: Record, response: Response) -> None:
    layout = record.layout
    if len(response.outputs) != len(layout.outputs):
        raise ValueError(
            f"The fit and y differ in their numbers of responses: {len(layout.outputs) or 1:,} "
            f"and {len(response.outputs) or 1:,}."
        )
    if response.trials and response.weights is None:
        raise ValueError(
            f"{described(layout.response)} holds proportions. Pass the numbers of trials as "
            "weights."
        )
