"""The decorator that compiles a hot loop and caches it on disk."""

import functools
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Full fastmath would assume that there is no NaN; these two flags are enough to vectorise.
OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}

_fingerprints: dict[str, int] = {}


def kernel(function: Function) -> Function:
    """Compile a function with numba, without the GIL, and cache it where a folder is writable.

    numba's cache misses a change to a callee in another file. So the name under which a
    kernel is cached includes a checksum of every kernel file that its module imports from.
    """
    function.__qualname__ += f"_{_fingerprint(function):08x}"
    compile_ = functools.partial(numba.njit, nogil=True, no_cfunc_wrapper=True, **OPTIONS)
    try:
        return cast(Function, compile_(cache=True)(function))
    except RuntimeError:  # No cache folder is writable.
        return cast(Function, compile_()(function))


def inner(function: Function) -> Function:
    """Compile a function that only kernels call and that allocates nothing.

    Without a Python wrapper and reference counts it compiles and runs faster.
    """
    _fingerprint(function)
    bare: dict[str, Any] = OPTIONS | {
        "_nrt": False,
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
    }
    return cast(Function, numba.njit(**bare)(function))


def _fingerprint(function: Callable[..., Any]) -> int:
    module = function.__module__
    if module not in _fingerprints:
        used = {str(getattr(value, "__module__", "")) for value in function.__globals__.values()}
        inherited = sum(_fingerprints.get(name, 0) for name in used)
        source = Path(function.__code__.co_filename).read_bytes()
        _fingerprints[module] = zlib.crc32(source, inherited % 2**32)
    return _fingerprints[module]


class _Announcer(event.Listener):
    """Say once per process why a first fit takes seconds."""

    announced = False

    def on_start(self, started: event.Event) -> None:
        if not self.announced and started.data["dispatcher"].__module__ in _fingerprints:
            self.announced = True
            print("grpgmc: compiling for this machine; later runs reuse it.", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())
