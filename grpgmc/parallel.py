"""Run folds and resamples side by side, without BLAS threads fighting them."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS to one thread, which is faster on small problems and rounds reproducibly."""
    with ExitStack() as stack:
        # A limit can be process-wide. Only the fit that finds none sets one, and lifts it.
        with _lock:
            if any(library.num_threads != 1 for library in _blas().lib_controllers):
                stack.enter_context(_blas().limit(limits=1))
        yield


def spread[Item, Result](
    task: Callable[[Item], Result], items: Sequence[Item], n_jobs: int
) -> list[Result]:
    """Return the task's result for each item. joblib's backend is threads unless one is set."""
    with one_blas_thread():
        if n_jobs == 1:
            return [task(item) for item in items]
        from joblib import Parallel, delayed

        return Parallel(n_jobs, prefer="threads")(delayed(_limited)(task, item) for item in items)


def _limited[Item, Result](task: Callable[[Item], Result], item: Item) -> Result:
    """A worker can be another process, or have a limit of its own."""
    with one_blas_thread():
        return task(item)
