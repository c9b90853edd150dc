"""Several fits drawn on axes that share their limits."""

import matplotlib.pyplot as plt
from cases import FORMULA

import grpgmc


def test_a_later_path_is_not_clipped():
    plt.switch_backend("Agg")
    figure, axes = plt.subplots(1, 2, sharey=True)
    for penalty, ax in zip(("lasso", "gmc"), axes, strict=True):
        grpgmc.fit(FORMULA, grpgmc.datasets.birthwt(), penalty=penalty).plot_path(ax=ax)
    assert axes[1].get_ylim()[1] > axes[1].dataLim.y1 > axes[0].dataLim.y1
    plt.close(figure)
