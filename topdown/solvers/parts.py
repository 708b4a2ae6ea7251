"""A family whose children are held to known counts falls apart, with a *part* for each of them.

Parts are solved in *packs*, each a family of its own. In a pack, a part keeps only about as many
children as have anyone in it. See "Parts and packs" in docs/mathematics.md.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core import Floats, Ints32, kernel
from ...core.compiled import lean_kernel
from .family import Family
from .lanes import clear, tables

_PACK = 2**13  # counts at which a pack is full, so that its network stays in the processor's cache
_SPANNING, _UNSEEN = -1, -2


class Parts(NamedTuple):
    """The parts of a family, numbered as its ``held`` sets are."""

    home: Ints32  # [set]: the part that it lies in, or _SPANNING
    children: Ints32  # [part, rank]: first those that have anyone in it
    live: Ints32  # [part]: how many do
    cells: Ints32  # those of the parts that leave a choice, pack by pack and part by part
    starts: Ints32  # [pack]: where its cells start, with the end
    number: Ints32  # [set]: its number in its pack, once that is made


@kernel
def find_parts(family: Family, solution: Floats) -> Parts:
    """The parts. Those with one cell or one child leave no choice, and go into ``solution``."""
    cells, count, width = len(family.part), len(family.held), family.children
    home = np.full(len(family.size), _UNSEEN, np.int32)
    for s in range(cells):
        home[s] = part = family.part[s]
        for k in range(family.offsets[s], family.offsets[s + 1]):
            i = family.sets[k]
            home[i] = part if home[i] == _UNSEEN or home[i] == part else _SPANNING
    children, live = np.empty((count, width), np.int32), np.zeros(count, np.int32)
    for part in range(count):
        for c in range(width):
            has_anyone = family.lower[family.held[part], c] > 0
            children[part, live[part] if has_anyone else width - 1 - c + live[part]] = c
            live[part] += has_anyone
    first, starts = _arrange(family, live)
    listed = np.empty(starts[-1], np.int32)
    for s in range(cells):
        part = family.part[s]
        if first[part] >= 0:
            listed[first[part]] = s
            first[part] += 1
        for rank in range(live[part] if first[part] < 0 else 0):
            c = children[part, rank]
            is_whole = family.held[part] == s
            solution[s, c] = family.lower[s, c] if is_whole else family.parent[s]
    return Parts(home, children, live, listed, starts, np.full(len(home), -1, np.int32))


@kernel
def _arrange(family: Family, live: Ints32) -> tuple[Ints32, Ints32]:
    """Where each part's cells start, or -1, and each pack's, whose parts have like widths."""
    first, starts = np.full(len(live), -1, np.int32), np.zeros(len(live) + 1, np.int32)
    packs, end, width = 0, 0, 2 if len(family.parent) else 1
    while width < 2 * family.children:
        room = 0
        for part in range(len(live)):
            size = family.size[family.held[part]]
            if size > 1 and width // 2 < live[part] <= width:
                if room <= 0:
                    starts[packs], packs, room = end, packs + 1, _PACK
                first[part], end, room = end, end + size, room - size * width
        width *= 2
    starts[packs] = end
    return first, starts[: packs + 1]


@kernel
def pack(family: Family, parts: Parts, cells: Ints32) -> Family:
    """The family of some parts' cells, without the sets that span parts."""
    room, count, width, held = 0, len(cells), 0, 0
    for s in cells:
        room += family.offsets[s + 1] - family.offsets[s]
        width = max(width, parts.live[family.part[s]])
    offsets, sets = np.zeros(count + 1, np.int32), np.empty(room, np.int32)
    source, part, own = np.empty(count + room, np.int32), cells.copy(), cells.copy()
    end = 0
    for new, s in enumerate(cells):
        source[new] = s
        for k in range(family.offsets[s], family.offsets[s + 1]):
            i = family.sets[k]
            if parts.home[i] != _SPANNING:
                if parts.number[i] < 0:
                    parts.number[i], source[count], count = count, i, count + 1
                sets[end], end = parts.number[i], end + 1
        if new == 0 or family.part[s] != family.part[cells[new - 1]]:
            own[held], held = parts.number[family.held[family.part[s]]], held + 1
        offsets[new + 1], part[new] = end, held - 1
    source = source[:count]
    packed, whole = (
        tables(4, count, width),
        (family.precision, family.answer, family.lower, family.upper),
    )
    for number in range(4):
        take(whole[number], parts, source, width, packed[number])
    return Family(
        width, _chosen(family.parent, cells), offsets, sets, _chosen(family.size, source),
        _chosen(family.fit_pass, source), _chosen(family.implied_after, source),
        packed[0], packed[1], packed[2], packed[3],
        _chosen(family.weight, source), _chosen(family.nested, source),
        family.state, family.state_total, part, own[:held],
    )  # fmt: skip


@lean_kernel
def take(table: Floats, parts: Parts, sets: Ints32, children: int, packed: Floats) -> None:
    """Copy some sets' lines of a family's table [set, child] to a pack's."""
    clear(packed)
    for new, i in enumerate(sets):
        for rank in range(children):
            packed[new, rank] = table[i, parts.children[parts.home[i], rank]]


@lean_kernel
def put_back(packed: Floats, parts: Parts, cells: Ints32, children: int, solution: Floats) -> None:
    """Copy a pack's counts to the family's."""
    for new, s in enumerate(cells):
        for rank in range(children):
            solution[s, parts.children[parts.home[s], rank]] = packed[new, rank]


@kernel
def _chosen(values: NDArray[Any], places: Ints32) -> NDArray[Any]:
    """The values at some places, or none if there are none."""
    found = np.empty(len(places) if len(values) else 0, values.dtype)
    for i in range(len(found)):
        found[i] = values[places[i]]
    return found
