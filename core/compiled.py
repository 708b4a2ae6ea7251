"""The ways in which this project compiles a function. None loads numba before it is called."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, update_wrapper
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


class _Kernel:
    """Stands for a compiled function, both in Python and in the kernels that call it."""

    def __init__(
        self, function: F, *, allocates: bool = True, nogil: bool = True, notice: str = ""
    ) -> None:
        update_wrapper(self, function)
        self.py_func: Callable[..., Any] = function
        self._allocates, self._nogil, self._notice = allocates, nogil, notice

    @cached_property
    def dispatcher(self) -> Any:
        """What Python calls: the function with all that it calls in turn, cached on disk."""
        from .linking import compile_whole

        return compile_whole(self.py_func, self._nogil, self._notice)

    @cached_property
    def _numba_type_(self) -> Any:
        """What another kernel calls."""
        from .linking import part_type

        if not self._nogil:
            return self.dispatcher._numba_type_
        return part_type(self.py_func, self._allocates)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.dispatcher(*arguments, **keywords)

    def __reduce__(self) -> str:
        return self.py_func.__qualname__


def kernel(function: F) -> F:
    """Compile with numba, cache the result on disk, and release the GIL so that threads scale."""
    return cast(F, _Kernel(function))


def large_kernel(notice: str) -> Callable[[F], F]:
    """A ``kernel`` written in lanes, which takes so long to compile that the user is told."""

    def decorate(function: F) -> F:
        return cast(F, _Kernel(function, notice=notice))

    return decorate


def lean_kernel(function: F) -> F:
    """A ``kernel`` that makes no arrays, and so need not count references."""
    return cast(F, _Kernel(function, allocates=False))


def locked_kernel(function: F) -> F:
    """A compiled function that may call back into Python, and so does not release the GIL."""
    return cast(F, _Kernel(function, nogil=False))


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
