"""What the vignettes share: their command line, and where their figures go."""

import argparse
from pathlib import Path

from matplotlib.figure import Figure


def options(description: str) -> argparse.Namespace:
    """Read ``--quick`` and ``--out`` from the command line."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="run only a few repetitions")
    parser.add_argument("--out", type=Path, default=Path("figures"), help="folder for the figures")
    return parser.parse_args()


def save(figure: Figure, folder: Path, name: str) -> None:
    """Write a figure as a PNG file, and say where."""
    folder.mkdir(parents=True, exist_ok=True)
    figure.savefig(folder / f"{name}.png", dpi=110, bbox_inches="tight")
    print(f"Wrote {folder / name}.png")
