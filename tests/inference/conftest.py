from pathlib import Path

import numpy as np
import pandas as pd
import pytest

HERE = Path(__file__).parent


@pytest.fixture
def births():
    """The data as r_inference.R has them."""
    d = pd.read_csv(HERE.parents[1] / "data" / "birthwt.csv")
    return d.assign(
        race=d.race.astype("category"),
        normal=1 - d.low,
        entry=2 * d.age,
        w=1 + d.age % 4,
        family=np.arange(1, len(d) + 1) * 7 % 40,
        trials=d.ftv + d.ptl + 2,
        build=pd.cut(d.lwt, [0, 120, 200, 300], labels=list("abc")),  # No event in the last.
    )


@pytest.fixture(scope="session")
def from_r():
    table = pd.read_csv(HERE / "r_inference.csv")
    return {
        case: rows.value[rows.name != "(Intercept)"].to_numpy()
        for case, rows in table.groupby("case")
    }
