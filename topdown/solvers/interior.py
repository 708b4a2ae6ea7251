"""Programs that go to the interior-point library PIQP.

See "When PIQP takes over" in docs/mathematics.md.
"""

import numba
import numpy as np
from scipy.sparse import csc_matrix, diags

from ...core import Floats
from ...core.compiled import lean_kernel, locked_kernel
from ..model.tree import UNBOUNDED
from .program import Program

# A wide program has so many children, so many tied rows, and so many of the two multiplied.
_LEAST_CHILDREN, _LEAST_TIES, _LEAST_TIED = 128, 4, 8_000
_MOST_MEASURED = 0.5  # with weights on more of its movable counts than this, it is far from linear
_QUICK_ATOMS, _MOST_ATOMS = 1_000, 3_000  # beyond these the factors are slow, or may not fit
_STEPS = 60  # a cap; about twenty are needed at any size
_NOBODY = 1e-4  # people: PIQP's absolute tolerance, below which a count is taken as 0
_RELATIVE = 1e-12  # its relative tolerance, so small that the absolute one decides


@lean_kernel
def suits_interior_point(program: Program) -> bool:
    """Whether a program is wide and nearly linear, and has factors small enough to repay it."""
    terms, atoms, children = program.atoms, len(program.atoms.weight), program.children
    if children < _LEAST_CHILDREN or atoms > _QUICK_ATOMS:
        return False
    ties, movable, measured = 0, 0, 0
    for j in range(len(program.rows.lower)):
        tied = False
        for c in range(children):
            tied |= program.rows.lower[j, c] == program.rows.upper[j, c]
        ties += tied
    for a in range(atoms):
        for c in range(children):
            if terms.lower[a, c] < terms.upper[a, c]:
                movable, measured = movable + 1, measured + (terms.weight[a, c] > 0)
    return ties >= max(_LEAST_TIES, _LEAST_TIED / children) and measured < _MOST_MEASURED * movable


@locked_kernel
def minimise_outside(program: Program, counts: Floats) -> bool:
    """``minimise_by_piqp``, for compiled callers."""
    with numba.objmode(solved="boolean"):
        solved = minimise_by_piqp(program, counts)
    return bool(solved)


def minimise_by_piqp(program: Program, counts: Floats) -> bool:
    """Replace ``counts`` by the solution. If PIQP finds none, leave them and return False.

    The variables are the steps from the current values of the atoms and rows that can move.
    """
    import piqp

    if len(counts) > _MOST_ATOMS or len(program.state) or not len(program.parent):
        return False
    equations, counts = _equations(program), counts[:, : program.children]
    weight, target, lower, upper = (
        np.concatenate([atoms, rows])[:, : counts.shape[1]].ravel()
        for atoms, rows in zip(program.atoms, program.rows, strict=True)
    )
    size, row_count = counts.size, len(program.rows.weight) * program.children
    sums = (equations[:, :size] @ counts.ravel())[:row_count]
    values = np.clip(np.concatenate([counts.ravel(), sums]), lower, upper)
    moving, idle = lower < upper, (weight == 0) & (lower < 0) & (upper >= UNBOUNDED)
    needed = equations[:, :size] @ moving[:size] > 0
    needed[:row_count] &= ~idle[size:]
    moving[size:] &= needed[:row_count]
    if not moving.any():
        return False
    # The ties agree with these sums, which may miss the parent's by enough to leave no solution.
    shortfall = np.concatenate([np.zeros(row_count), counts.sum(axis=1)]) - equations @ values
    weight = weight[moving] / weight[moving].min(initial=np.inf, where=weight[moving] > 0)
    solver = piqp.SparseSolver()
    solver.settings.max_iter = _STEPS
    solver.settings.eps_abs = solver.settings.eps_duality_gap_abs = _NOBODY
    solver.settings.eps_rel = solver.settings.eps_duality_gap_rel = _RELATIVE
    solver.setup(
        P=diags(weight, format="csc"),
        c=weight * (values - target)[moving],
        A=equations[:, moving][needed],
        b=shortfall[needed],
        x_l=np.where(lower < 0, -np.inf, lower - values)[moving],
        x_u=np.where(upper >= UNBOUNDED, np.inf, upper - values)[moving],
    )
    if solver.solve() != piqp.PIQP_SOLVED:
        return False
    values[moving] += solver.result.x
    found = np.where(values[:size] < _NOBODY, 0, values[:size]).reshape(counts.shape)
    counts[:] = found * (program.parent / found.sum(axis=1))[:, None]
    return True


def _equations(program: Program) -> csc_matrix:
    """Each row less its atoms, for each child, and then each atom's sum over the children."""
    atoms, children = len(program.atoms.weight), program.children
    rows = len(program.rows.weight) * children
    child, size = np.arange(children), atoms * children
    atom = np.repeat(np.arange(atoms), np.diff(program.offsets))[:, None] * children + child
    row = program.entries[: program.offsets[-1], None] * children + child
    equation = np.concatenate([row.ravel(), rows + np.arange(size) // children, np.arange(rows)])
    variable = np.concatenate([atom.ravel(), np.arange(size + rows)])
    signs = np.where(variable < size, 1.0, -1.0)
    return csc_matrix((signs, (equation, variable)), (rows + atoms, size + rows))
