"""The birth-weight data of Hosmer and Lemeshow."""

from pathlib import Path

import numpy as np
import pandas as pd

from grpgmc import checks

_PACKAGE = Path(__file__).parent.parent


def birthwt(response: str = "bwt") -> pd.DataFrame:
    """Return 189 births at Baystate Medical Center in 1986, with eight risk factors.

    Parameters
    ----------
    response : {"bwt", "low"}
        The weight in kilograms, or 1 for a weight under 2.5 kg. The other is left out, so
        that ``.`` in a formula never predicts one from the other.

    Returns
    -------
    DataFrame
        The response; the mother's ``age`` in years and weight ``lwt`` in pounds; 0 or 1 for
        ``smoke``, hypertension ``ht`` and uterine irritability ``ui``; and the categoricals
        ``race``, ``ptl`` (earlier premature labours) and ``ftv`` (first-trimester visits).

    References
    ----------
    Hosmer, D. W. and Lemeshow, S. (1989), Applied Logistic Regression, Wiley.

    Examples
    --------
    >>> from grpgmc import datasets
    >>> list(datasets.birthwt())
    ['bwt', 'age', 'lwt', 'race', 'smoke', 'ptl', 'ht', 'ui', 'ftv']
    """
    checks.choice("response", response, ("bwt", "low"))
    # The wheel holds data/ inside the package, and a checkout beside it.
    home = _PACKAGE if (_PACKAGE / "data").is_dir() else _PACKAGE.parent
    raw = pd.read_csv(home / "data" / "birthwt.csv")
    frame = raw.assign(
        bwt=raw["bwt"] / 1000,
        race=_factor(raw["race"] - 1, ["white", "black", "other"]),
        ptl=_factor(raw["ptl"], ["0", "1", "2+"]),
        ftv=_factor(raw["ftv"], ["0", "1", "2", "3+"]),
    )
    return frame[[response, "age", "lwt", "race", "smoke", "ptl", "ht", "ui", "ftv"]].copy()


def _factor(counts: pd.Series, levels: list[str]) -> pd.Categorical:
    return pd.Categorical.from_codes(np.minimum(counts.to_numpy(), len(levels) - 1), levels)
