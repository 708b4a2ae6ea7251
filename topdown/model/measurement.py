"""Noisy measurements, drawn only for the rows that are asked for.

A draw depends on the seed, the node, the query and the cell, and on nothing else. So it is the
same whether it is made lazily, in full for export, or on another machine.
"""

import numpy as np
from numpy.typing import NDArray

from ...core import Floats, Ints, Ints32, Seed, as_generator, kernel
from ...core.compiled import lean_kernel
from ...mechanisms.noise import keyed_bits, quantile
from ..sparse import Rows
from .strategy import Design
from .tree import Nodes

RunKey = tuple[np.uint64, np.uint64]
"""The 128 bits from which all of a run's random streams are keyed."""


def as_run_key(seed: Seed) -> RunKey:
    """The key of a user's seed, or one from the operating system if there is no seed."""
    first, second = as_generator(seed).integers(0, 2**64, 2, dtype=np.uint64)
    return first, second


@lean_kernel
def stream(run_key: RunKey, key: np.uint64) -> np.uint64:
    """The key of a node's random stream in a run."""
    return keyed_bits(keyed_bits(key, run_key[0]), run_key[1])


@kernel
def measure(
    design: Design,
    nodes: Nodes,
    run_key: RunKey,
    first: int,
    last: int,
    rows: Ints32,
    place: Ints32,
) -> Floats:
    """The noisy answers [node, row] of some nodes to some measured rows.

    ``place[row]`` is the position of a row in ``rows``, or negative for every other row.
    """
    answers = np.empty((last - first, len(rows)))
    kinds, salts = np.empty(len(rows), np.uint32), np.empty(len(rows), np.uint64)
    for i in range(len(rows)):
        kinds[i], salts[i] = design.kind[rows[i]], design.salt[rows[i]]
    for node in range(first, last):
        own = answers[node - first]
        if len(nodes.values):
            for i in range(len(rows)):
                own[i] = nodes.values[node, rows[i]]
        else:
            starts = design.table[nodes.noise_class[node]]
            _draw(stream(run_key, nodes.key[node]), design.tables, starts, kinds, salts, own)
            _add_truth(design.row, len(design.salt), nodes.truth, node, place, own)
    return answers


@lean_kernel
def _draw(
    key: np.uint64,
    tables: Floats,
    starts: Ints,
    kinds: NDArray[np.uint32],
    salts: NDArray[np.uint64],
    answers: Floats,
) -> None:
    for i in range(len(answers)):
        start = starts[kinds[i]]
        answers[i] = quantile(keyed_bits(key, salts[i]), tables, start) if start >= 0 else 0


@lean_kernel
def _add_truth(
    table: Ints32, measured: int, truth: Rows, node: int, place: Ints32, answers: Floats
) -> None:
    offsets, cells, counts = truth
    for entry in range(offsets[node], offsets[node + 1]):
        for row in table[cells[entry]]:
            if row >= measured:
                break
            if row >= 0 and place[np.uint32(row)] >= 0:
                answers[np.uint32(place[np.uint32(row)])] += counts[entry]
