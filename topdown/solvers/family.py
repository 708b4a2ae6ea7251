"""A family's problem, stated on the cells in which the parent has anyone.

On that support many rows count the same cells, so they merge into one *set*. Set ``s`` is the
cell ``s`` alone for each cell of the support; the larger sets follow.
"""

from typing import NamedTuple

import numpy as np

from ...core import Flags, Floats, Ints, Ints32, kernel
from ...mechanisms.noise import keyed_bits
from ..model.measurement import RunKey, measure
from ..model.stages import UNFITTED, StageDesign
from ..model.strategy import Design
from ..model.tree import UNBOUNDED, Nodes
from ..sparse import Rows
from .lanes import LANES, blank_table, clear, first_lanes, get, put, tables


class Family(NamedTuple):
    """One parent and its children. In the padding of its tables, everything is 0."""

    children: int
    parent: Floats  # [cell]; empty at the root, whose children are free
    offsets: Ints32  # cell s lies in the larger sets ``sets[offsets[s]:offsets[s + 1]]``
    sets: Ints32
    size: Ints32  # [set]
    fit_pass: Ints32  # [set]: the first pass that measures it, or UNFITTED
    implied_after: Ints32  # [set]: past this pass, ties on smaller sets hold it
    precision: Floats  # [set, child]: of that pass's measurements together
    answer: Floats  # [set, child]: their weighted mean
    lower: Floats  # [set, child]
    upper: Floats  # [set, child]
    weight: Floats  # [set]: in rounding
    nested: Flags  # [set]: whether the rounder sees it
    state: Ints32  # [child]: the parts of a state share a number; empty if none is split
    state_total: Ints  # [child]
    part: Ints32  # [cell]: which of the held sets it lies in; empty if nothing is held
    held: Ints32  # [part]: its set, in which each child's count is known


@kernel
def pose_family(
    design: Design,
    stage: StageDesign,
    nodes: Nodes,
    run_key: RunKey,
    first: int,
    last: int,
    support: Ints32,
    parent: Floats,
    place: Ints32,
) -> Family:
    """The problem of the children ``first:last``. ``place`` is scratch, -1 for every row."""
    rows, owner, offsets, sets, size = _find_sets(design.row, stage.partitions, support, place)
    count, children = len(size), last - first
    fit_pass = np.full(count, UNFITTED, np.int32)
    implied_after = np.full(count, -1, np.int32)
    weight, nested = np.zeros(count), np.zeros(count, np.bool_)
    own = tables(4, count, children)
    precision, answer, lower, upper = own[0], own[1], own[2], own[3]
    clear(own[:3])
    for i in range(count):
        for c in range(0, children, LANES):
            put(upper, i * upper.shape[1] + c, UNBOUNDED * first_lanes(children - c))
    for i in range(len(owner)):
        row, partition, owned = rows[0, i], rows[1, i], owner[i]
        fit_pass[owned] = min(fit_pass[owned], stage.fit_pass[partition])
        implied_after[owned] = max(implied_after[owned], stage.implied_after[partition])
        weight[owned] += stage.weight[partition]
        nested[owned] |= stage.nested[partition]
        slot = design.slot[row]
        if slot >= 0:
            for c in range(children):
                lower[owned, c] = max(lower[owned, c], nodes.lower[first + c, slot])
                upper[owned, c] = min(upper[owned, c], nodes.upper[first + c, slot])
    part, held = _hold(
        design.row, stage.held, nodes.held, first, last, support, owner, place, lower, upper
    )
    # A set is tied once it is fitted, so its measurements in later passes cannot matter.
    wanted, target, used = np.empty(len(owner), np.int32), np.empty(len(owner), np.int32), 0
    for i in range(len(owner)):
        place[rows[0, i]] = -1
        if stage.fit_pass[rows[1, i]] == min(fit_pass[owner[i]], UNFITTED - 1):
            wanted[used], target[used] = rows[0, i], owner[i]
            place[rows[0, i]] = used
            used += 1
    answers = measure(design, nodes, run_key, first, last, wanted[:used], place)
    inverse, width = blank_table(design.variance.shape[1], children), answer.shape[1]
    for kind in range(len(inverse)):
        for c in range(children):
            inverse[kind, c] = 1 / design.variance[nodes.noise_class[first + c], kind]
    for i in range(used):
        place[wanted[i]] = -1
        noise, line = np.uint64(design.kind[wanted[i]]), np.uint64(target[i])
        for c in range(children):
            precision[line, c] += inverse[noise, c]
            answer[line, c] += inverse[noise, c] * answers[c, i]
    for i in range(0, count * width, LANES):
        put(answer, i, get(answer, i) / (get(precision, i) + (get(precision, i) == 0)))
    split = first if len(held) else last  # held counts settle the states' totals too
    return Family(
        children, parent, offsets, sets, size, fit_pass, implied_after, precision, answer, lower,
        upper, weight, nested, nodes.state[first:split], nodes.state_total[first:split], part, held,
    )  # fmt: skip


@kernel
def _hold(
    table: Ints32,
    partition: int,
    known: Rows,
    first: int,
    last: int,
    support: Ints32,
    owner: Ints32,
    place: Ints32,
    lower: Floats,
    upper: Floats,
) -> tuple[Ints32, Ints32]:
    """Bound each set of the held partition to the known counts. Gives ``part`` and ``held``."""
    part = np.empty(len(support) if partition >= 0 else 0, np.int32)
    if partition < 0:
        return part, part
    held, number, count = np.empty_like(part), np.full(len(lower), -1, np.int32), 0
    for s in range(len(part)):
        i = owner[place[table[support[s], partition]]]
        if number[i] < 0:
            number[i], held[count], count = count, i, count + 1
            for c in range(last - first):
                lower[i, c] = upper[i, c] = 0
        part[s] = number[i]
    offsets, cells, counts = known
    for c in range(last - first):
        for entry in range(offsets[first + c], offsets[first + c + 1]):
            i = owner[place[table[cells[entry], partition]]]
            lower[i, c] = upper[i, c] = lower[i, c] + counts[entry]
    return part, held[:count]


@kernel
def open_cells(
    table: Ints32, partition: int, known: Ints32, cells: Ints32, place: Ints32
) -> Ints32:
    """Those of some cells that share their row of a partition with a ``known`` one."""
    kept, count = np.empty_like(cells), 0
    for cell in known:
        place[table[cell, partition]] = 0
    for cell in cells:
        kept[count] = cell
        count += place[table[cell, partition]] == 0
    for cell in known:
        place[table[cell, partition]] = -1
    return kept[:count]


@kernel
def _find_sets(
    table: Ints32, used: Ints32, support: Ints32, place: Ints32
) -> tuple[Ints32, Ints32, Ints32, Ints32, Ints32]:
    """The rows that meet the support with their partitions, each row's set, and the sets.

    Rows are compared by the sum of their cells' 64-bit hashes. Equal sums are taken as equal sets.
    """
    cells, partitions = len(support), len(used)
    room = min(cells * partitions, len(place))
    rows, members = np.empty((2, room), np.int32), np.zeros(room, np.int32)
    hashes, ends = np.zeros(room, np.uint64), np.zeros(cells + 1, np.int32)
    found = 0
    for s in range(cells):
        mark = keyed_bits(np.uint64(0), np.uint64(s + 1))
        for partition in used:
            row = table[support[s], partition]
            if row >= 0:
                if place[row] < 0:
                    place[row], rows[0, found], rows[1, found] = found, row, partition
                    found += 1
                members[place[row]] += 1
                hashes[place[row]] += mark
        ends[s + 1] = found
    owner, leads = np.empty(found, np.int32), np.zeros(found, np.bool_)
    size, count = np.ones(cells + found, np.int32), cells
    for s in range(cells):  # rows with the same members were first met at the same cell
        for i in range(ends[s], ends[s + 1]):
            twin = ends[s]
            while hashes[twin] != hashes[i]:
                twin += 1
            if members[i] == 1:
                owner[i] = s
            elif twin < i:
                owner[i] = owner[twin]
            else:
                owner[i], leads[i], size[count] = count, True, members[i]
                count += 1
    offsets, sets = np.zeros(cells + 1, np.int32), np.empty(cells * partitions, np.int32)
    end = 0
    for s in range(cells):
        for partition in used:
            row = table[support[s], partition]
            if row >= 0 and leads[place[row]]:
                sets[end] = owner[place[row]]
                end += 1
        offsets[s + 1] = end
    return rows, owner, offsets, sets, size[:count]
