"""Run folds and resamples side by side, without BLAS threads fighting them."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_holders: list[Any] = []  # The limit is process-wide, so the last fit to finish lifts it.


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS to one thread, which is faster on small problems and rounds reproducibly."""
    with _lock:
        _holders.append(_holders[0] if _holders else _blas().limit(limits=1))
        if len(_holders) == 1:
            _give_up_control()
    try:
        yield
    finally:
        with _lock:
            limit = _holders.pop()
            if not _holders:
                limit.restore_original_limits()
                _give_up_control()


def _give_up_control() -> None:
    """threadpoolctl lets only the thread that set a limit change it, until that thread leaves a
    ``with`` block. Our limit outlasts any one thread's block, so leave an empty one."""
    with _blas().limit(limits=None):
        pass


def spread[Item, Result](
    task: Callable[[Item], Result], items: Sequence[Item], n_jobs: int
) -> list[Result]:
    """Return the task's result for each item. joblib's backend is threads unless one is set."""
    if n_jobs == 1:
        return [_alone(task, item) for item in items]
    from joblib import Parallel, delayed

    return Parallel(n_jobs, prefer="threads")(delayed(_alone)(task, item) for item in items)


def _alone[Item, Result](task: Callable[[Item], Result], item: Item) -> Result:
    with one_blas_thread():
        return task(item)
