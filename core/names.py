"""Names as people type them: in any letter case, and in lists with commas between."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache

from .errors import unknown_name


def fold(name: object) -> str:
    """A column name without its letter case, spaces, underscores and hyphens."""
    return _folded(str(name))


@lru_cache(1 << 12)
def _folded(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).casefold()


def as_names(names: str | Iterable[str] | None) -> list[str]:
    """Names from a list, or from text with commas between them. A list's items stay whole."""
    if isinstance(names, str):
        return [name.strip() for name in names.split(",") if name.strip()]
    return [] if names is None else list(names)


def find_name(kind: str, name: str, valid: Iterable[str]) -> str:
    """The valid name that this one spells, or an error that offers the nearest."""
    names = list(valid)
    matches = [name] if name in names else [known for known in names if fold(known) == fold(name)]
    if not matches:
        raise unknown_name(kind, name, names)
    return matches[0]


def difference_terms(text: str, known: Callable[[str], bool]) -> list[str]:
    """The two or more known names between the minus signs of some text, or else nothing.

    A name may hold hyphens of its own, as in ``total-non-hispanic``. The longest is taken first.
    """
    pieces = text.split("-")
    rests: dict[int, list[str]] = {len(pieces): []}  # the terms from each piece to the end
    for start in reversed(range(len(pieces))):
        for stop in sorted(rests):
            name = "-".join(pieces[start:stop]).strip()
            if name and stop - start < len(pieces) and known(name):
                rests[start] = [name, *rests[stop]]
    return rests.get(0, [])


def listed(items: Iterable[str], word: str = "and") -> str:
    """``a, b and c``."""
    *first, last = items
    return f"{', '.join(first)} {word} {last}" if first else last


def plain(name: object) -> str:
    """A name with spaces for its underscores."""
    return str(name).replace("_", " ")
