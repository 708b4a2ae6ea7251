"""The ways in which this project compiles a function."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, update_wrapper
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


class _Deferred:
    """Stands for numba's dispatcher, so that numba is loaded only by a job that runs a kernel."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        update_wrapper(self, function)
        self.py_func, self._options = function, options

    @cached_property
    def _dispatcher(self) -> Any:
        import numba

        try:
            return numba.njit(cache=True, **self._options)(self.py_func)
        except RuntimeError:  # No folder is writable, as in some containers: compile every time.
            return numba.njit(**self._options)(self.py_func)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._dispatcher(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        """Among others ``_numba_type_``, by which one kernel calls another."""
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._dispatcher, name)

    def __reduce__(self) -> str:
        return self.py_func.__qualname__


def _compile(function: F, **options: Any) -> F:
    options["no_cfunc_wrapper"] = True  # No kernel is passed as a value, so none needs one.
    return cast(F, _Deferred(function, options))


def kernel(function: F) -> F:
    """Compile with numba, cache the result on disk, and release the GIL so that threads scale."""
    return _compile(function, nogil=True, error_model="numpy")


def inline_kernel(function: F) -> F:
    """A ``kernel`` that is pasted into its callers, as each layer compiles all below it again."""
    return _compile(function, nogil=True, error_model="numpy", inline="always")


def lean_kernel(function: F) -> F:
    """A function for kernels to call that makes no arrays, and so need not count references.

    It is compiled and cached as part of its callers. A call from Python is not compiled.
    """
    from numba.extending import register_jitable

    return cast(F, register_jitable(error_model="numpy", _nrt=False)(function))


def locked_kernel(function: F) -> F:
    """A compiled function that may call back into Python, and so does not release the GIL."""
    return _compile(function)


@contextmanager
def plain_interrupts() -> Iterator[None]:
    """Give back the Ctrl-C that numba wraps in a SystemError when it comes during a kernel."""
    try:
        yield
    except SystemError as error:
        cause: BaseException | None = error
        while isinstance(cause, SystemError):
            cause = cause.__cause__
        raise cause or error from None
