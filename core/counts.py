"""What rules and indices need of counts, so that they can take them without importing TopDown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, Self, runtime_checkable

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from .arrays import Codes, Ints
from .errors import InputError

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Group = str | Mapping[str, Sequence[str]]
"""Some people: a name such as ``"nh_black+hispanic"``, or labels for each of some attributes."""


@dataclass(frozen=True, eq=False)
class Membership:
    """Which area of one kind holds each leaf, the smallest unit that some counts have.

    Attributes:
        name: the level or kind of area, as the counts spell it.
        codes: each area's code, as UTF-8 bytes. No two areas share one.
        holders: ``of_leaf``; or with ``shares``, each leaf's row of those, or -1.
        made_of: the coarsest level of the spine whose units add up to these areas.
        names: each area's name, if the input gave names. An area may lack one.
        shares: if a crosswalk splits leaves among areas, the ways in which it does so x the areas.
        extract: whether the areas are from a crosswalk of more of a state than the counts cover.
        caveats: a sentence, if the counts may hold only a part of some of the areas.
    """

    name: str
    codes: Codes
    holders: Ints
    made_of: str
    names: "pd.Index[str] | None" = None
    shares: "csr_array | None" = None
    extract: bool = False
    caveats: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def geoids(self) -> "pd.Index[str]":
        """Each area's code, as text."""
        return as_text(self.codes)

    @property
    def of_leaf(self) -> Ints:
        """For each leaf, the position of its area, or -1 outside every area."""
        return self.unsplit().holders

    @property
    def labels(self) -> "pd.Categorical[Any]":
        """For each leaf, the code of its area, which is missing outside every area."""
        return pd.Categorical.from_codes(self.of_leaf, self.geoids.rename(None))

    def unsplit(self) -> Self:
        """These areas, for work that needs whole people. Areas that split leaves are refused."""
        if self.shares is not None:
            raise InputError(
                f"the crosswalk to {self.name} splits units by shares, and this needs whole "
                "people: use a crosswalk of smaller units, such as blocks, or keep to "
                f"{self.made_of} here and then tabulate or compare by {self.name}. For indices of "
                "segregation, give the crosswalk itself as the regions (crosswalk, --crosswalk)"
            )
        return self

    def within(self, larger: "Membership") -> tuple[Ints, Ints]:
        """The one of ``larger.holders`` that has each area, and the leaves that show any cut."""
        holder = np.full(len(self) + 1, -1)
        holder[self.of_leaf] = larger.holders
        is_cut = (holder[self.of_leaf] != larger.holders) & (self.of_leaf >= 0)
        return holder[:-1], np.flatnonzero(is_cut)

    def sums(self, by_leaf: NDArray[Any], *, whole: bool = True) -> NDArray[Any]:
        """Numbers by leaf, added up by area: as integers if ``whole`` and no leaf is split."""
        size = len(self) if self.shares is None else self.shares.shape[0]
        sums = np.bincount(self.holders + 1, by_leaf, size + 1)[1:]
        if self.shares is not None:
            return np.asarray(sums @ self.shares)
        return sums.astype(np.int64) if whole else sums


@runtime_checkable
class CountsLike(Protocol):
    """Counts of people by area and attribute. `topdown.Counts` explains each member."""

    @property
    def levels(self) -> tuple[str, ...]: ...

    @property
    def area_kinds(self) -> tuple[str, ...]: ...

    @property
    def assumptions(self) -> tuple[str, ...]: ...

    @property
    def housing_units(self) -> NDArray[np.int32] | None: ...

    def membership(self, level: str | None = None) -> Membership: ...

    def labels(self, attribute: str) -> tuple[str, ...]: ...

    def includes_hispanics(self, group: str) -> bool: ...

    def drawn(self, groups: Mapping[str, Sequence[str]]) -> dict[str, str]: ...

    def people(self, *groups: Group) -> Ints: ...

    def group_table(
        self, groups: str | Sequence[str], level: str | None = None
    ) -> pd.DataFrame: ...


def as_text(codes: Codes) -> "pd.Index[str]":
    """An array of UTF-8 bytes as an index of text."""
    text = pa.chunked_array(pa.array(codes, pa.binary())).cast(pa.large_string())
    index: pd.Index[str] = pd.Index(text.to_pandas(), dtype="str", name="geoid")
    return index
