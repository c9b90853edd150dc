import json

import numpy as np
import pandas as pd
import pytest

from grpgmc.formula import encoder_from_dict, encoder_to_dict


@pytest.fixture
def frame():
    rng, n = np.random.default_rng(0), 120
    return pd.DataFrame(
        {
            "y": rng.normal(size=n),
            "x": rng.normal(size=n),
            "z": rng.uniform(1, 5, size=n),
            "k": rng.integers(0, 4, size=n),
            "f": rng.choice(["a", "b", "c"], size=n),
            "g": pd.Categorical(rng.choice(["lo", "hi"], size=n), ["lo", "hi"]),
            "b": rng.random(n) < 0.5,
        }
    )


@pytest.fixture(scope="session")
def encode():
    """Encode new rows with every column needed, or with those of some terms."""

    def run(design, new, terms=None, encoder=None, **options):
        needed = np.array([terms is None or term in terms for term in design.layout.terms])
        return (encoder or design.layout.encoder).encode(new, needed, **options)

    return run


@pytest.fixture(scope="session")
def reload():
    """Send a design's encoder through strict JSON."""

    def run(design, env=None):
        text = json.dumps(encoder_to_dict(design.layout.encoder), allow_nan=False)
        return encoder_from_dict(json.loads(text), env)

    return run
