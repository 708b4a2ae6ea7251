"""Sums by the areas of several kinds at once."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ...core import Floats, Ints, Membership
from ...geography.spine import run_starts


class AreaSums:
    """Adds up people by leaf in each area of each kind.

    Consecutive leaves mostly lie in all the same areas, so each such run is added up only once.
    """

    def __init__(self, kinds: Iterable[Membership]) -> None:
        kinds = list(kinds)
        self._starts = run_starts(*(areas.holders for areas in kinds))[:-1] if kinds else [0]
        self._kinds = [replace(areas, holders=areas.holders[self._starts]) for areas in kinds]

    def __call__(self, by_leaf: Ints) -> Floats:
        """The areas of one kind after another."""
        by_run = np.add.reduceat(by_leaf, self._starts, dtype=np.int64).astype(np.float64)
        return np.concatenate([[], *(areas.sums(by_run, whole=False) for areas in self._kinds)])
