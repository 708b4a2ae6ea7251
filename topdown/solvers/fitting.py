"""Least squares in several passes, each on the coarsest cells that it can tell apart.

See "The program of one pass" in docs/mathematics.md.
"""

import numpy as np

from ...core import Flags, Floats, Ints32, kernel
from ...core.compiled import lean_kernel
from ...mechanisms.noise import keyed_bits
from ..model.stages import UNFITTED
from ..model.tree import UNBOUNDED
from .family import Family
from .interior import minimise_outside, suits_interior_point
from .lanes import LANES, Lanes, blank_table, first_lanes, get, largest, put, tables, total, zeros
from .newton import minimise
from .program import Program, Terms

_SLOTS_A_CELL = 2  # keeps the hash table of atoms at most half full, so that probes are short


@kernel
def fit(family: Family) -> tuple[Floats, bool]:
    """The fitted counts [cell, child], and whether every pass converged.

    What a pass fits stays fixed in the passes after it.
    """
    fitted = _first_guess(family)
    last, converged = -1, True
    while True:
        number = UNFITTED
        for i in range(len(family.fit_pass)):
            if last < family.fit_pass[i] < number:
                number = family.fit_pass[i]
        if number == UNFITTED and last >= 0:
            return fitted, converged
        # If nothing on the support is measured, one pass still runs, to meet the constraints.
        converged &= _fit_pass(family, min(number, UNFITTED - 1), last >= 0, fitted)
        last = number


@kernel
def _first_guess(family: Family) -> Floats:
    """The parent's counts, shared evenly or else as the held counts are."""
    fitted = blank_table(len(family.offsets) - 1, family.children)
    width = fitted.shape[1]
    for s in range(len(family.parent)):
        everyone = zeros()
        for c in range(0, width, LANES):
            share = first_lanes(family.children - c)
            if len(family.part):
                share = get(family.lower, family.held[family.part[s]] * width + c)
            put(fitted, s * width + c, share)
            everyone += share
        for i in range(s * width, (s + 1) * width, LANES):
            put(fitted, i, get(fitted, i) * (family.parent[s] / total(everyone)))
    return fitted


@kernel
def set_sums(family: Family, fitted: Floats) -> Floats:
    """The sums [set, child] of counts [cell, child]."""
    sums, width = blank_table(len(family.size), family.children), fitted.shape[1]
    for s in range(len(fitted)):
        for c in range(0, width, LANES):
            counts = get(fitted, s * width + c)
            put(sums, s * width + c, counts)
            for k in range(family.offsets[s], family.offsets[s + 1]):
                i = family.sets[np.uint64(k)] * width + c
                put(sums, i, get(sums, i) + counts)
    return sums


@kernel
def _fit_pass(family: Family, number: int, later: bool, fitted: Floats) -> bool:
    """Replace ``fitted`` by the solution of one pass, and say whether it converged.

    A ``later`` pass is any but the first: ``fitted`` then holds the answers that it must keep.
    """
    program, counts, atom, members = _pose_pass(family, number, later, fitted)
    wide = suits_interior_point(program)
    converged = (wide and minimise_outside(program, counts)) or minimise(program, counts)
    converged = converged or (not wide and minimise_outside(program, counts))
    _spread(counts, atom, family.parent, members, fitted)
    return converged


@lean_kernel
def _spread(counts: Floats, atom: Ints32, parent: Floats, members: Floats, fitted: Floats) -> None:
    """Divide each atom among its cells in the parent's proportions, or evenly at the root."""
    width = fitted.shape[1]
    for s in range(len(fitted)):
        share = (parent[s] if len(parent) else 1) / members[atom[s]]
        for c in range(0, width, LANES):
            put(fitted, s * width + c, share * get(counts, atom[s] * width + c))


@kernel
def _pose_pass(
    family: Family, number: int, later: bool, fitted: Floats
) -> tuple[Program, Floats, Ints32, Floats]:
    """The program, whose terms are the active sets, and the counts of its atoms.

    Then each cell's atom, and each atom's people in the parent, or its cells at the root.
    """
    cells, width = fitted.shape
    sums = set_sums(family, fitted)
    active, barred = _active_sets(family, number, sums)
    atom, leader = _atoms(family, active, barred)
    atoms, state_rows = len(leader), 1 if len(family.state) else 0
    members, parent = np.zeros(atoms), np.zeros(atoms if len(family.parent) else 0)
    counts = blank_table(atoms, width)
    for s in range(cells):
        members[atom[s]] += 1
        if len(parent):
            parent[atom[s]] += family.parent[s]
        for c in range(0, width, LANES):
            i = atom[s] * width + c
            put(counts, i, get(counts, i) + get(fitted, s * width + c))
    # A set that is one whole atom becomes that atom's own term. The others become rows.
    row, source, rows = (
        np.full(len(active), -1, np.int32),
        np.full(len(active) + 1, -1, np.int32),
        0,
    )
    own = np.full(atoms, -1, np.int32)
    offsets, entries = np.zeros(atoms + 1, np.int32), np.empty(len(family.sets) + atoms, np.int32)
    end = 0
    for a in range(atoms):
        s = leader[a]
        if active[s]:
            own[a] = s
        for k in range(family.offsets[s], family.offsets[s + 1]):
            larger = family.sets[k]
            if active[larger] and family.size[larger] == members[a]:
                own[a] = larger
            elif active[larger]:
                if row[larger] < 0:
                    row[larger], source[state_rows + rows] = state_rows + rows, larger
                    rows += 1
                entries[end] = row[larger]
                end += 1
        if state_rows:
            entries[end] = 0
            end += 1
        offsets[a + 1] = end
    atom_terms = _terms(family, number, sums, own, later)
    row_terms = _terms(family, number, sums, source[: state_rows + rows], later)
    _bar(family, number, sums, barred, leader, atom_terms.upper)
    _open_rows(row_terms)
    if state_rows:
        _state_terms(family, later, counts, row_terms)
    program = Program(
        family.children, parent, offsets, entries, atom_terms, row_terms, family.state
    )
    return program, counts, atom, parent if len(parent) else members


@kernel
def _active_sets(family: Family, number: int, sums: Floats) -> tuple[Flags, Flags]:
    """The sets that this pass fits, ties or must bound, and those that some child cannot use."""
    active, barred = np.zeros(len(sums), np.bool_), np.zeros(len(sums), np.bool_)
    width = sums.shape[1]
    for i in range(len(sums)):
        active[i] = (family.fit_pass[i] <= number) & (number <= family.implied_after[i])
        active[i] |= family.fit_pass[i] == number
        if family.nested[i] or family.fit_pass[i] < number:
            people, bars, bounds = zeros(), zeros(), zeros()
            for c in range(0, width, LANES):
                people += get(sums, i * width + c)
            most = min(total(people), UNBOUNDED) if len(family.parent) else UNBOUNDED
            for c in range(0, width, LANES):
                upper = get(family.upper, i * width + c)
                bars += _is_barred(family, number, sums, i, c) * first_lanes(family.children - c)
                bounds += get(family.lower, i * width + c) + (upper > 0) * (upper < most)
            barred[i] = largest(bars) > 0
            active[i] |= largest(bounds) > 0
    return active, barred


@lean_kernel
def _is_barred(family: Family, number: int, sums: Floats, i: int, c: int) -> Lanes:
    place = i * sums.shape[1] + c
    is_empty = (get(sums, place) == 0) * int(family.fit_pass[i] < number)
    return max(get(family.upper, place) == 0, is_empty)


@kernel
def _atoms(family: Family, active: Flags, barred: Flags) -> tuple[Ints32, Ints32]:
    """Cells in the same sets form an atom. Gives each cell's atom and each atom's first cell.

    Cells are compared by the sum of their sets' 64-bit hashes. Equal sums are taken as equal sets.
    """
    cells = len(family.offsets) - 1
    slots = 4
    while slots < _SLOTS_A_CELL * cells:
        slots *= 2
    table, hashes = np.full(slots, -1, np.int32), np.empty(cells, np.uint64)
    atom, leader, atoms = np.empty(cells, np.int32), np.empty(cells, np.int32), 0
    marks = np.empty(len(active), np.uint64)
    for i in range(len(marks)):
        marks[i] = keyed_bits(np.uint64(0), np.uint64((i + 1) * (active[i] | barred[i])))
    for s in range(cells):
        hashed = marks[s]
        for k in range(family.offsets[s], family.offsets[s + 1]):
            hashed += marks[np.uint64(family.sets[np.uint64(k)])]
        slot = np.int64(hashed & np.uint64(slots - 1))
        while table[slot] >= 0 and hashes[table[slot]] != hashed:
            slot = (slot + 1) & (slots - 1)
        if table[slot] < 0:
            table[slot], hashes[atoms], leader[atoms] = atoms, hashed, s
            atoms += 1
        atom[s] = table[slot]
    return atom, leader[:atoms]


@kernel
def _terms(family: Family, number: int, sums: Floats, sets: Ints32, later: bool) -> Terms:
    """The terms of some sets, with a blank one for -1.

    After the first pass, bounds are widened by the solver's tolerance to take in the current
    counts, so that every pass has an exactly feasible point.
    """
    own, width = tables(4, len(sets), family.children), sums.shape[1]
    terms = Terms(own[0], own[1], own[2], own[3])
    for j in range(len(sets)):
        i = sets[j]
        for c in range(0, width, LANES):
            weight = target = lower = zeros()
            upper, place = UNBOUNDED * first_lanes(family.children - c), i * width + c
            if i >= 0 and family.fit_pass[i] < number:
                lower = upper = get(sums, place)
            elif i >= 0:
                lower, upper = get(family.lower, place), get(family.upper, place)
                if later:
                    now, loose = get(sums, place), lower < upper
                    lower = min(lower, now) * loose + now * (1 - loose)
                    upper = max(upper * loose, now)
                if family.fit_pass[i] == number:
                    weight, target = get(family.precision, place), get(family.answer, place)
            put(terms.weight, j * width + c, weight)
            put(terms.target, j * width + c, target)
            put(terms.lower, j * width + c, lower)
            put(terms.upper, j * width + c, upper)
    return terms


@lean_kernel
def _bar(
    family: Family, number: int, sums: Floats, barred: Flags, leader: Ints32, upper: Floats
) -> None:
    """Close each atom of a set that must stay empty."""
    for a in range(len(leader)):
        s = leader[a]
        for k in range(family.offsets[s] - 1, family.offsets[s + 1]):  # the cell, then its sets
            i = s if k < family.offsets[s] else family.sets[k]
            if barred[i]:
                for c in range(0, sums.shape[1], LANES):
                    place, bars = a * sums.shape[1] + c, _is_barred(family, number, sums, i, c)
                    put(upper, place, get(upper, place) * (1 - bars))


@lean_kernel
def _open_rows(terms: Terms) -> None:
    """Drop the rows' bounds of zero. The atoms keep them already, and they slow the solver."""
    for i in range(0, terms.lower.size, LANES):
        lower, upper = get(terms.lower, i), get(terms.upper, i)
        put(terms.lower, i, lower - UNBOUNDED * (lower == 0))
        put(terms.upper, i, upper + UNBOUNDED * (upper == 0))


@lean_kernel
def _state_terms(family: Family, later: bool, counts: Floats, terms: Terms) -> None:
    """Row 0 holds the mean total of the parts of each child's state."""
    for c in range(len(family.state)):
        members, people = 0, 0.0
        for other in range(len(family.state)):
            if family.state[other] == family.state[c]:
                members += 1
                for a in range(len(counts)):
                    people += counts[a, other]
        mean = (people if later else family.state_total[c]) / members
        terms.lower[0, c] = terms.upper[0, c] = mean
