"""Compiling a kernel and all that it calls as one program.

Left alone, numba optimises each function and makes machine code for it, and then does both again
in every function above it. Here a called function is only translated, and the kernel that Python
calls is optimised once.
"""

import gc
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from inspect import iscode
from typing import Any

import numba
from llvmlite import binding
from numba.core import codegen, compiler, registry, types
from numba.core.typing.templates import AbstractTemplate

_numba: Any = numba
# Those for ``with``, closures and comprehensions, expressions of arrays, and literal arguments.
_UNUSED_PASSES = {
    "with_lifting", "inline_closure_likes", "make_function_op_code_to_jit_function",
    "nopython_rewrites", "find_literally", "literal_unroll", "LiteralPropagation",
}  # fmt: skip


class _Whole(codegen.JITCodeLibrary):  # type: ignore[misc]
    """The code of a kernel that Python calls."""

    def add_linking_library(self, library: Any) -> None:
        """Link a function after all its callers, since the linker drops what nothing yet calls."""
        if library in self._linking_libraries:
            self._linking_libraries.remove(library)
        super().add_linking_library(library)


class _Large(_Whole):
    """Code whose loops are short, and vectorised by hand.

    Unrolling them or vectorising them again would make it slower, to compile and to run.
    """

    def _optimize_final_module(self) -> None:
        tuning = binding.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_unrolling = tuning.loop_vectorization = tuning.loop_interleaving = False
        builder = binding.create_pass_builder(self._codegen._tm, tuning)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(self._final_module, builder)


class _Part(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Code that never runs by itself. It and the parts ``below`` are linked into the kernel."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.below: dict[_Part, None] = {}

    def add_linking_library(self, library: Any) -> None:
        if isinstance(library, _Part):
            self.below[library] = self.below.pop(library, None)
        else:
            super().add_linking_library(library)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Translator(compiler.Compiler):  # type: ignore[misc]
    """numba's compiler, without the passes that only a few kernels could need."""

    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [own for own in pipeline.passes if own[0].name() not in _UNUSED_PASSES]
        return [pipeline]


def _with_room(job: Callable[[Any], Any], argument: Any) -> Any:
    """Run a job that recurses deeply and makes millions of objects, few of them garbage."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        return job(argument)
    finally:
        if collecting:
            gc.enable()


# Python maps and unmaps memory whenever a call crosses the end of a 16 KB piece of its stack. A
# frame this large gets a piece of twice its size, which holds every call below it.
_with_room.__code__ = _with_room.__code__.replace(co_stacksize=2**16)


def compile_whole(function: Callable[..., Any], nogil: bool, notice: str) -> Any:
    """numba's dispatcher of a function. A large one has a ``notice``, logged when it compiles."""

    class Compiler(compiler.Compiler):  # type: ignore[misc]
        def compile_extra(self, function: Any) -> Any:
            return _with_room(super().compile_extra, function)

        def define_pipelines(self) -> Any:
            if notice:
                logging.getLogger("censusdp").warning(notice)
            kind = _Large if notice else _Whole
            self.state.library = kind(self.state.targetctx.codegen(), function.__qualname__)
            self.state.library.enable_object_caching()
            return super().define_pipelines()

    dispatcher = _numba.njit(
        nogil=nogil, error_model="numpy", no_cfunc_wrapper=True, pipeline_class=Compiler
    )(function)
    with suppress(RuntimeError):  # No folder is writable, as in some containers.
        dispatcher.enable_caching()
    return dispatcher


def part_type(function: Callable[..., Any], allocates: bool) -> Any:
    """The type under which compiled code calls a function, with its arguments by position."""
    target = registry.cpu_target
    context = target.target_context

    @cache
    def translated(arguments: tuple[Any, ...]) -> Any:
        flags = compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.nrt, flags.error_model = allocates, "numpy"
        library = _Part(context.codegen(), function.__qualname__)
        return compiler.compile_extra(
            target.typing_context, context, function, arguments, None, flags, {}, library,
            compiler.Compiler if any(map(iscode, function.__code__.co_consts)) else _Translator,
        )  # fmt: skip

    class Template(AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, arguments: Any, _: Any) -> Any:
            return translated(tuple(map(types.unliteral, arguments))).signature

    def call(caller: Any, builder: Any, signature: Any, values: Any) -> Any:
        part = translated(signature.args)
        caller.add_linking_libs([part.library, *part.library.below])
        return caller.call_internal(builder, part.fndesc, signature, values)

    _numba.extending.lower_builtin(function, types.VarArg(types.Any))(call)
    context.refresh()
    return types.Function(Template)
