"""The default solver: one compiled loop over the families of a level."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...core import Floats, Ints, kernel
from ...core.compiled import large_kernel
from ...mechanisms.noise import keyed_bits
from ..model.measurement import RunKey, stream
from ..model.stages import StageDesign
from ..model.strategy import Design
from ..model.tree import Nodes, TreeLevel
from ..sparse import Rows
from .family import Family, open_cells, pose_family
from .fitting import fit
from .lanes import blank_table
from .parts import find_parts, pack, put_back, take
from .rounding import round_family
from .shrinking import add_guesses
from .staging import in_stages

SOLVED, UNSETTLED, INFEASIBLE = range(3)
_NOTICE = "Compiling censusdp's solver. This is done once, and takes about 20 seconds."


@dataclass(frozen=True)
class FastSolver:
    """Solves the families of a level. At the level ``shrink``, it shrinks the fit."""

    shrink: str | None = None

    def __call__(
        self, level: TreeLevel, run_key: RunKey, parents: Rows, starts: Ints, free: bool
    ) -> tuple[Rows, NDArray[np.int8]]:
        return in_stages(self._solve_stage, level, run_key, parents, starts, free)

    def _solve_stage(
        self, level: TreeLevel, run_key: RunKey, parents: Rows, starts: Ints, free: bool
    ) -> tuple[Rows, NDArray[np.int8]]:
        (stage,), shrink = level.stages, level.name == self.shrink
        held = None if stage.held < 0 else stage.held
        return solve_families(
            level.design, stage, level.nodes, run_key, parents, starts, free, shrink, held
        )


@large_kernel(_NOTICE)
def solve_families(
    design: Design,
    stage: StageDesign,
    nodes: Nodes,
    run_key: RunKey,
    parents: Rows,
    starts: Ints,
    free: bool,
    shrink: bool,
    held: int | None,
) -> tuple[Rows, NDArray[np.int8]]:
    """The children's counts, and each family's status. An infeasible family's rows are empty.

    Family ``f`` has the parent ``parents[f]`` and the children ``starts[f]:starts[f + 1]``.
    If ``free``, the children need not add to the parent, which only lists the cells to use.
    ``held`` is the stage's, or ``None``, and then nothing is compiled for held counts.
    """
    parent_offsets, parent_cells, parent_counts = parents
    room = 1  # one spare, since an entry is written before it is known to count
    for f in range(len(starts) - 1):
        children = starts[f + 1] - starts[f]
        for entry in range(parent_offsets[f], parent_offsets[f + 1]):
            room += children if free else min(children, parent_counts[entry])
    offsets = np.zeros(starts[-1] - starts[0] + 1, np.int64)
    cells, counts = np.empty(room, np.int32), np.empty(room, np.int32)
    status = np.zeros(len(starts) - 1, np.int8)
    place, end = np.full(len(design.slot), -1, np.int32), 0
    for f in range(len(starts) - 1):
        first, last = starts[f], starts[f + 1]
        support = parent_cells[parent_offsets[f] : parent_offsets[f + 1]]
        if held is not None and free:
            known = nodes.held[1][nodes.held[0][first] : nodes.held[0][last]]
            support = open_cells(design.row, held, known, support, place)
        parent = np.empty(0 if free else len(support))
        solution = blank_table(len(support), last - first)
        for s in range(len(parent)):
            parent[s] = solution[s, 0] = parent_counts[parent_offsets[f] + s]
        if len(support) and (free or last - first > 1):
            family = pose_family(design, stage, nodes, run_key, first, last, support, parent, place)
            key = stream(run_key, ~nodes.key[first] + np.uint64(stage.number))
            if held is None:
                for is_last in (not shrink, True):
                    fitted, converged = fit(family)
                    if is_last:
                        break
                    add_guesses(family, fitted)
                solution, feasible = round_family(family, fitted, stage.grid, stage.excess, key)
            else:
                solution, converged, feasible = solve_parts(family, stage, key)
            status[f] = (SOLVED if converged else UNSETTLED) if feasible else INFEASIBLE
        for c in range(last - first):
            for s in range(len(support) if status[f] != INFEASIBLE else 0):
                cells[np.uint64(end)], counts[np.uint64(end)] = support[s], solution[s, c]
                end += solution[s, c] > 0
            offsets[first - starts[0] + c + 1] = end
    return (offsets, cells[:end].copy(), counts[:end].copy()), status


@kernel
def solve_parts(family: Family, stage: StageDesign, key: np.uint64) -> tuple[Floats, bool, bool]:
    """A held family's counts [cell, child], whether it converged, and whether it is feasible."""
    solution = blank_table(len(family.part), family.children)
    parts, converged, feasible = find_parts(family, solution), True, True
    whole = solution
    if stage.coupled and len(parts.cells):
        whole, converged = fit(family)
    for number in range(len(parts.starts) - 1):
        cells = parts.cells[parts.starts[number] : parts.starts[number + 1]]
        packed = pack(family, parts, cells)
        if stage.coupled:
            fitted, settled = blank_table(len(cells), packed.children), True
            take(whole, parts, cells, packed.children, fitted)
        else:
            fitted, settled = fit(packed)
        own = keyed_bits(key, np.uint64(number))
        counts, met = round_family(packed, fitted, stage.grid, stage.excess, own)
        put_back(counts, parts, cells, packed.children, solution)
        converged, feasible = converged & settled, feasible & met
    return solution, converged, feasible
