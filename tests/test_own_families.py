"""A user's subclass of a family works, or is refused by its name."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import grpgmc
from grpgmc.families import FAMILIES, Cox, Gaussian, Poisson

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.normal(size=80), "z": RNG.normal(size=80), "e": [0, 1, 1, 1] * 20})
DATA["y"] = RNG.poisson(np.exp(1 + DATA.x / 2))


@pytest.mark.parametrize("parent", [Poisson, Gaussian, Cox])
@pytest.mark.parametrize("name", [None, "mine"])
def test_a_subclass_does_what_its_parent_does(parent, name, tmp_path, monkeypatch):
    Mine = dataclass(frozen=True)(type("Mine", (parent,), {"name": name or parent.name}))
    formula = "Surv(y, e) ~ x + z" if parent is Cox else "y ~ x + z"
    mine, theirs = (grpgmc.fit(formula, DATA, family=kind()) for kind in (Mine, parent))
    assert str(mine.summary()) == str(theirs.summary())
    assert mine.resid.equals(theirs.resid) and mine.test().equals(theirs.test())
    assert np.array_equal(mine.refit().params, theirs.refit().params)
    with pytest.raises(ValueError, match="a fit of Mine"):
        mine.save(tmp_path / "fit")
    assert not (tmp_path / "fit").exists()
    if name:
        with monkeypatch.context() as patch:
            patch.setitem(FAMILIES, name, Mine())
            mine.save(tmp_path / "fit")
            assert grpgmc.load(tmp_path / "fit").predict(DATA).equals(mine.predict(DATA))
        with pytest.raises(ValueError, match=r"^(?!.*damaged).*the family 'mine'"):
            grpgmc.load(tmp_path / "fit")


def test_a_family_whose_loss_is_not_what_it_declares():
    class Muddled(Gaussian):
        def loss(self, *rows, **options):
            return Poisson().loss(*rows, **options)

    with pytest.raises(ValueError, match="Muddled"):
        grpgmc.fit("y ~ x", DATA, family=Muddled())
