"""Timing, and tables."""

import json
import math
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from statistics import geometric_mean


def best_time(
    call: Callable[[], object], budget: float = 1.0, least: int = 1
) -> tuple[float, object]:
    """Return the least time of up to 20 calls that start within the budget, and a result."""
    times = []
    while len(times) < least or (len(times) < 20 and sum(times) < budget):
        started = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - started)
    return min(times), result


def limited_time(call: Callable[[], object], patience: float, budget: float = 1.0) -> float:
    """Return the best time of a call, or infinity if it outlasts ``patience``. It needs Unix."""

    def give_up(*_: object) -> None:
        raise TimeoutError

    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, patience)
    try:
        return best_time(call, budget)[0]
    except TimeoutError:
        return math.inf
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def seconds_within(value: float | None, patience: float) -> str:
    return f"over {seconds(patience)}" if value == math.inf else seconds(value)


def in_new_process(module: str, *arguments: object) -> dict:
    """Run a module that prints one line of JSON, so that its peak memory is its own."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def seconds(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value * 1e3:.3g} ms" if value < 0.9995 else f"{value:.3g} s"


def ratio(slow: float | None, fast: float) -> str:
    return "–" if slow is None else f"{slow / fast:.1f}×"


def mean_ratio(pairs: Iterable[tuple[float | None, float]]) -> str:
    ratios = [slow / fast for slow, fast in pairs if slow is not None]
    return f"**{geometric_mean(ratios):.1f}×**" if ratios else "–"


class Table:
    """A Markdown table that prints each row as it is measured."""

    def __init__(self, *header: str) -> None:
        self._lines, self._width = [], len(header)
        self.add(*header)
        self.add(*["---"] * len(header))

    def add(self, *cells: object) -> None:
        padded = [*map(str, cells), *[""] * (self._width - len(cells))]
        self._lines.append("| " + " | ".join(padded) + " |")
        print(self._lines[-1], flush=True)

    def __str__(self) -> str:
        return "\n".join(self._lines)
