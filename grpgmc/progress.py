"""A progress bar for long work, and the means to stop that work from another thread."""

import threading
import time
from typing import Any

DELAY = 2.0  # Seconds before an automatic bar appears.


class Progress:
    """Counts the values of λ solved. ``show`` is True, False, or None for automatic."""

    def __init__(self, show: bool | None = False) -> None:
        self._show = show
        self._started = time.monotonic()
        self._total = self._done = 0
        self._bar: Any = None
        self._lock = threading.Lock()
        self._closed = False

    def expect(self, count: int) -> None:
        """Add to the work that is to come."""
        self._total += count

    def advance(self, count: int = 0) -> None:
        """Count work as done. In a worker whose caller has given up, raise instead."""
        if self._closed:
            raise KeyboardInterrupt
        if self._show is None and time.monotonic() - self._started < DELAY:
            self._done += count
            return
        with self._lock:
            self._done += count
            if self._bar is not None:
                self._bar.total = max(self._total, self._done)
                self._bar.update(self._done - self._bar.n)
            elif self._show is not False:
                from tqdm.auto import tqdm

                hidden = False if self._show else None  # None: only in a terminal or notebook.

                class Bar(tqdm):
                    monitor_interval = 0  # Its watching thread would outlive the fit.

                self._bar = Bar(
                    desc="grpgmc", total=self._total, unit=" fits", leave=False, disable=hidden
                )

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        if self._bar is not None:
            self._bar.close()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Progress, ()  # A copy in another process shows nothing.
