"""How well a fit predicts rows whose response is known."""

import pandas as pd
from numpy.typing import ArrayLike

from grpgmc.design import UnseenRule
from grpgmc.inputs.columns import RowValues
from grpgmc.inputs.table import Frame
from grpgmc.record import Record
from grpgmc.scoring.measures import measures
from grpgmc.scoring.new_data import read_scored, y_and_times
from grpgmc.scoring.predicted import checked_times


def score(
    record: Record,
    new: Frame,
    y: RowValues = None,
    times: ArrayLike | None = None,
    weights: RowValues = None,
    offset: RowValues = None,
    unseen: UnseenRule = "error",
) -> pd.Series:
    """Return the family's measures on new data. ``attrs["notes"]`` says why any is NaN."""
    y, times = y_and_times(record, y, times)
    times = checked_times(record, times)
    return measures(read_scored(record, new, y, weights, offset, unseen).at(times))
