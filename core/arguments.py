"""Saying which argument of a failed call is not of the kind that its annotation names."""

import ast
import inspect
import os
import re
import sys
import typing
from collections import abc
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from fractions import Fraction
from functools import cache, reduce
from itertools import islice
from numbers import Integral, Real
from operator import or_
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, Unpack, get_args, get_origin

import numpy as np
from numpy.typing import ArrayLike

from .errors import ArgumentError, unknown_name
from .names import listed


class Argument(NamedTuple):
    name: str
    value: Any
    hint: Any


class _Numbers:
    """Stands for `ArrayLike`, whose own members admit nearly anything."""


_ITEMS_CHECKED = 100
_LISTS = (list, tuple, set, frozenset, abc.Sequence, abc.Collection, abc.Iterable)
_NUMBERS: dict[type, type] = {int: Integral, float: Real}
_WORDS: dict[Any, str] = {
    str: "text",
    bool: "True or False",
    int: "a whole number",
    float: "a number",
    Fraction: "a number",
    NoneType: "None",
    np.ndarray: "a NumPy array",
    _Numbers: "an array of numbers",
    abc.Callable: "a function",
}


def slip(
    error: Exception,
    function: Callable[..., Any],
    args: tuple[Any, ...],
    keywords: Mapping[str, Any],
) -> ArgumentError | None:
    """What is wrong with the arguments of a call that raised ``error``, if anything is."""
    name = type(args[0]).__name__ if function.__name__ == "__init__" else function.__qualname__
    signature, hints = inspect.signature(function), dict(_hints(function))
    own = {k: p for k, p in signature.parameters.items() if k not in ("self", "cls")}
    taken = list(dict.fromkeys([*(k for k, p in own.items() if p.kind != p.VAR_KEYWORD), *hints]))
    takes_any = any(p.kind == p.VAR_KEYWORD and k in hints for k, p in own.items())
    if not takes_any and (unknown := keywords.keys() - taken):
        return ArgumentError(*unknown_name("argument", min(unknown), taken, name).args)
    try:
        bound = signature.bind(*args, **keywords).arguments
    except TypeError as fault:
        ordered = [k for k, p in own.items() if p.kind == p.POSITIONAL_OR_KEYWORD]
        which = f"those after {', '.join(ordered)}" if ordered else "them"
        return ArgumentError(
            f"{name}: {fault}" + f"; give {which} by name" * ("many" in str(fault))
        )
    given = [Argument(key, value, hints.get(key, Any)) for key, value in keywords.items()]
    for key in (key for key in bound if key in own and key not in keywords):
        if own[key].kind != own[key].VAR_KEYWORD:
            values = bound[key] if own[key].kind == own[key].VAR_POSITIONAL else [bound[key]]
            given += [Argument(key, value, hints.get(key, Any)) for value in values]
    cause = _wrong_kinds(given) or _wrong_key(given, error) or _wrong_shapes(given)
    return ArgumentError(f"{name}: {cause}") if cause else None


def _wrong_kinds(given: list[Argument]) -> str:
    return "; ".join(
        f"{name} must be {_in_words(hint)}, not {_shown(value)}"
        for name, value, hint in given
        if not _fits(value, hint)
    )


def _wrong_key(given: list[Argument], error: Exception) -> str:
    """A name that was looked up in vain, or a column that a table lacks."""
    if isinstance(error, KeyError) and error.args and isinstance(key := error.args[0], str):
        for name, value, _ in given:
            if isinstance(value, str) and value == key:
                return f"unknown {name} {key!r}"
        for name, value, hint in given:
            if hint is type(value) and key not in getattr(value, "columns", [key]):
                return f"{name} needs a column {key!r:.60}"
    return ""


def _wrong_shapes(given: list[Argument]) -> str:
    """Arrays that are empty, that are one number, or that differ in length."""
    shapes = {
        name: np.shape(value)
        for name, value, hint in given
        if _Numbers in _members(hint) and value is not None
    }
    if empty := [name for name, shape in shapes.items() if 0 in shape]:
        return f"{empty[0]} is empty"
    if shapes and not any(shapes.values()):
        return f"{next(iter(shapes))} must be an array, not a single value"
    if len({shape[-1:] for shape in shapes.values()}) > 1:
        sizes = (f"{name} has {' x '.join(map(str, shape)) or 1}" for name, shape in shapes.items())
        return f"the arrays differ in their number of values: {', '.join(sizes)}"
    return ""


def _hints(function: Callable[..., Any]) -> Iterator[tuple[str, Any]]:
    """Each parameter's type, and that of each key that its ``**`` parameter takes."""
    function = inspect.unwrap(function)
    for name, annotation in function.__annotations__.items():
        if name != "return":
            hint = _resolved(annotation, function.__module__)
            if get_origin(hint) is Unpack:
                (keys,) = get_args(hint)
                yield from (
                    (key, _resolved(kind, keys.__module__))
                    for key, kind in keys.__annotations__.items()
                )
            else:
                yield name, hint


def _resolved(annotation: Any, module: str) -> Any:
    if isinstance(annotation, str):  # Only type checkers can subscript these.
        annotation = re.sub(r"\b(Index|Series)\[\w+\]", r"\1", annotation)
    holder = type("Holder", (), {"__annotations__": {"hint": annotation}})
    with suppress(NameError, AttributeError, TypeError, ImportError, OSError):
        hint = typing.get_type_hints(holder, _scope(module))["hint"]
        members, arrays = _members(hint), _members(ArrayLike)
        if set(arrays) <= set(members):
            return reduce(or_, (member for member in members if member not in arrays), _Numbers)
        return hint
    return Any


def _members(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


@cache
def _scope(name: str) -> dict[str, Any]:
    """A module's names, with those that it imports only for type checkers."""
    scope = dict(vars(module := sys.modules[name]))
    for node in ast.parse(inspect.getsource(module)).body:
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            exec(compile(ast.Module(node.body, []), name, "exec"), scope)
    return scope


def _fits(value: Any, hint: Any) -> bool:
    kind, parts = get_origin(hint) or hint, get_args(hint)
    if hint is _Numbers:
        return _is_numeric(value)
    if kind in (Union, UnionType):
        return any(_fits(value, part) for part in parts)
    if kind is Annotated:
        return _fits(value, parts[0])
    if kind is Literal:
        return isinstance(value, str | int) and value in parts
    if kind in (abc.Mapping, dict) or typing.is_typeddict(kind):
        return isinstance(value, Mapping) and (
            not parts or (_all_fit(value, parts[0]) and _all_fit(value.values(), parts[1]))
        )
    if kind in _LISTS:
        return _fits_list(value, kind, parts)
    if kind is Any or not isinstance(kind, type):
        return True
    if getattr(kind, "_is_protocol", False):
        return all(hasattr(value, name) for name in vars(kind) if not name.startswith("_")) and (
            not getattr(kind, "_is_runtime_protocol", False) or isinstance(value, kind)
        )
    return isinstance(value, _NUMBERS.get(kind, kind))


def _fits_list(value: Any, kind: type, parts: tuple[Any, ...]) -> bool:
    """Any list, tuple, array or column stands for any other."""
    if isinstance(value, str):
        return parts == (str,)
    if isinstance(value, Iterator):
        return kind is abc.Iterable
    if isinstance(value, Mapping) or getattr(value, "ndim", 1) != 1:
        return False
    if not isinstance(value, abc.Collection):
        return False
    if kind is tuple and parts and ... not in parts:
        return len(value) == len(parts) and all(map(_fits, value, parts))
    return not parts or _all_fit(value, parts[0])


def _all_fit(items: abc.Iterable[Any], hint: Any) -> bool:
    return all(_fits(item, hint) for item in islice(items, _ITEMS_CHECKED))


def _is_numeric(value: Any) -> bool:
    with suppress(TypeError, ValueError):
        return np.asarray(value).dtype.kind in "biuf"
    return False


def _in_words(hint: Any) -> str:
    kind, parts = get_origin(hint) or hint, get_args(hint)
    if kind in (Union, UnionType, Literal):
        return listed(dict.fromkeys(map(repr if kind is Literal else _in_words, parts)), "or")
    if kind is Annotated:
        return _in_words(parts[0])
    if kind in (abc.Mapping, dict):
        return f"a dict (of {_in_words(parts[0])} to {_in_words(parts[1])})" if parts else "a dict"
    if kind in _LISTS:
        size = f" of {len(parts)}" if len(parts) > 1 and ... not in parts else ""
        return f"a list{size} (each {_in_words(parts[0])})" if parts else "a list"
    if kind in (Any, object) or not isinstance(kind, type):
        return "anything"
    return "a path" if issubclass(kind, os.PathLike) else _WORDS.get(kind) or _named(kind)


def _shown(value: Any) -> str:
    """A single value itself; of anything larger, which may be confidential, only its kind."""
    if isinstance(value, str | Real | os.PathLike | None):
        return f"{value!r:.60}"
    if isinstance(value, list | tuple):
        kinds = dict.fromkeys(type(item).__name__ for item in value[:_ITEMS_CHECKED])
        return f"a list of {len(value):,} ({', '.join(kinds) or 'empty'})"
    return _named(type(value))


def _named(kind: type) -> str:
    return f"{'an' if kind.__name__[0] in 'AEIOUaeiou' else 'a'} {kind.__name__}"
