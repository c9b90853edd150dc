"""The decorators that compile a hot loop and cache it on disk."""

import functools
import re
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
from numba import types
from numba.core.compiler import Compiler
from numba.extending import typeof_impl

from grpgmc.arrays import Matrix

# Full fastmath would assume that there is no NaN; these two flags are enough to vectorise.
OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}

_PACKAGE = Path(__file__).parent
_IMPORT = re.compile(rb"^from grpgmc([\w.]*) import (\([^)]*|.*)", re.MULTILINE)
_MATRIX = types.float64[:, ::1]
_GRADIENT = types.float64(_MATRIX, _MATRIX, _MATRIX, types.boolean)

_GRADIENT_TYPE = types.FunctionType(_GRADIENT)


class _AnnouncingCompiler(Compiler):
    """numba's own compiler, which first says why a fit takes seconds. Only our kernels use it."""

    def define_pipelines(self) -> list[object]:
        _announce()
        return super().define_pipelines()


@functools.cache
def _announce() -> None:
    print("grpgmc: compiling for this machine; later runs reuse it.", file=sys.stderr)


def kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Compile a function with numba, without the GIL, and cache it where a folder is writable."""
    options = {"nogil": True, "no_cfunc_wrapper": True, **OPTIONS}
    return cast(Function, _cached(functools.partial(numba.njit, **options), function))


def inner[Function: Callable[..., object]](
    function: Function, is_inlined: bool = False
) -> Function:
    """Compile a function that only kernels call, and that allocates nothing and returns no array.

    Without a Python wrapper and reference counts it compiles and runs faster. ``_nrt`` is
    numba's only way to drop the counts, and the one that its own documentation shows.
    """
    bare: dict[str, Any] = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(**OPTIONS, **bare, forceinline=is_inlined)(function))


def inlined[Function: Callable[..., object]](function: Function) -> Function:
    """Compile an `inner` function into each caller, whose hot loop a call would slow."""
    return inner(function, is_inlined=True)


class gradient_kernel(types.WrapperAddressProtocol):  # It is used as a decorator.
    """Compile a loss's ``gradient(eta, data, out, with_value)``, which allocates nothing.

    It takes three C-ordered matrices and a flag, and returns a number. Python can call it, and
    so can a kernel that is given it as an argument. That kernel sees only its address, so it is
    compiled and cached once for all families.
    """

    def __init__(self, function: Callable[..., float]) -> None:
        self._function = function

    def __call__(self, eta: Matrix, data: Matrix, out: Matrix, with_value: bool = True) -> float:
        call = self._function if numba.config.DISABLE_JIT else functools.partial(_call, self)  # type: ignore[attr-defined]
        return call(eta, data, out, with_value)

    def __wrapper_address__(self) -> int:
        return self._compiled.address

    def signature(self) -> Any:
        """Return its types, as numba asks."""
        return _GRADIENT

    @functools.cached_property
    def _compiled(self) -> Any:
        return _cached(functools.partial(numba.cfunc, _GRADIENT, **OPTIONS), self._function)


@typeof_impl.register(gradient_kernel)
def _type_of(gradient: gradient_kernel, context: object) -> types.Type:
    """numba would work the type out anew at every call."""
    return _GRADIENT_TYPE


def _cached(compiler: Callable[..., Any], function: Callable[..., Any]) -> Any:
    """numba's cache misses a change to a callee or a constant in another file. So the name under
    which a function is cached includes a checksum of all that its file imports from here."""
    checksum = _checksum(Path(function.__code__.co_filename))
    function.__qualname__ = f"{function.__name__}_{checksum:08x}"
    try:
        return compiler(cache=True, pipeline_class=_AnnouncingCompiler)(function)
    except RuntimeError:  # No cache folder is writable.
        return compiler(pipeline_class=_AnnouncingCompiler)(function)


@functools.cache
def _checksum(file: Path) -> int:
    sources = dict[Path, bytes]()
    waiting = [file]
    while waiting:
        if (path := waiting.pop()) not in sources:
            sources[path], imported = _read(path)
            waiting += imported
    return zlib.crc32(b"".join(sources.values()))


@functools.cache
def _read(file: Path) -> tuple[bytes, list[Path]]:
    """Return a file's bytes, and the package's modules that it imports from."""
    source = file.read_bytes()
    modules = []
    for package, names in _IMPORT.findall(source):
        place = _PACKAGE.joinpath(*package.decode().split("."))
        is_folder = place.is_dir()
        modules += [place / n for n in re.findall(r"\w+", names.decode())] if is_folder else [place]
    files = (module.with_suffix(".py") for module in modules)
    return source, [path for path in files if path.is_file()]


@kernel
def _call(
    gradient: gradient_kernel, eta: Matrix, data: Matrix, out: Matrix, with_value: bool
) -> float:
    return gradient(eta, data, out, with_value)
