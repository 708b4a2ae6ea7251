"""One group of people over another, such as a share, as an outcome."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, field_validator

from ...core import Flags, Floats, InputError, Ints, Names
from ...topdown import Counts, Schema
from ...topdown.comparability import require_quarters
from ...topdown.groups import select
from ...topdown.wording import group_words
from .by_area import AreaEvaluator, AreaOutcome, Wording, over
from .protocol import classes_of
from .sums import AreaSums


class Ratio(NamedTuple):
    """The groups on each side of the ``/``."""

    numerator: str
    denominator: str

    @classmethod
    def parse(cls, text: str) -> Self:
        """The ratio that text such as ``"hispanic/total"`` spells."""
        sides = [side.strip() for side in text.split("/")]
        if len(sides) != 2 or not all(sides):
            raise InputError(f"a ratio is one group over another, as hispanic/total, not {text!r}")
        return cls(*sides)

    def is_share(self, schema: Schema) -> bool:
        """Whether everyone in the numerator is in the denominator too."""
        return not (select(schema, self.numerator) & ~select(schema, self.denominator)).any()


class Ratios(AreaOutcome):
    """Each area's count of one group over its count of another.

    A ratio is undefined in an area where nobody is in its denominator.

    Attributes:
        levels: levels of the spine, or kinds of area such as ``"place"``. By default, every level
            above the block.
        ratios: such as ``"hispanic/total"``. Each side stands by itself, so the Hispanic share of
            adults is ``"hispanic*adult/adult"``.

    Examples:
        >>> from censusdp import topdown
        >>> shares = Ratios(levels="state", ratios="adult/total,total/total")
        >>> shares.gauge(topdown.synth(100, seed=1)).true[1].item()
        1.0
    """

    ratios: Names = Field(min_length=1)

    kind = "ratios"
    tables = ("ratio_errors", "ratio_areas")
    measure_keys = ("levels", "ratios")

    @field_validator("ratios")
    @classmethod
    def _check(cls, ratios: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys("/".join(Ratio.parse(text)) for text in ratios))

    @property
    def title(self) -> str:
        return self.name or "Ratios"

    def gauge(self, truth: Counts) -> "RatioEvaluator":
        return RatioEvaluator(truth, self)


class RatioEvaluator(AreaEvaluator):
    """Its measures are the ratios."""

    def __init__(self, truth: Counts, outcome: Ratios) -> None:
        super().__init__(truth, outcome.levels_in(truth), outcome.ratios)
        self.ratios = {text: Ratio.parse(text) for text in outcome.ratios}
        groups = list(dict.fromkeys(group for ratio in self.ratios.values() for group in ratio))
        self._cells: Flags = np.array([select(truth.schema, group) for group in groups])
        require_quarters(truth, groups)
        self._sums = AreaSums(self.areas.values())
        self._sides = np.array([[*map(groups.index, ratio)] for ratio in self.ratios.values()]).T

    def wording(self, measure: str) -> Wording:
        ratio = self.ratios[measure]
        above, below = map(group_words, ratio)
        if ratio.is_share(self.truth.schema):
            return Wording(f"{above} as a share of {below}", "percentage points", 100)
        return Wording(f"{above} per 100 {below.removeprefix('all ')}", "per 100", 100)

    def sides(self, counts: Counts) -> tuple[Floats, Floats]:
        """Each row's numerator and denominator."""
        by_leaf = (counts.histogram @ cells.astype(np.int32) for cells in self._cells)
        above, below = np.array([*map(self._sums, by_leaf)])[self._sides]
        return above.ravel(), below.ravel()

    def compute(self, counts: Counts) -> Floats:
        return over(*self.sides(counts))

    def limits(self) -> tuple[ArrayLike, ArrayLike, ArrayLike]:
        shares = [text for text, ratio in self.ratios.items() if ratio.is_share(self.truth.schema)]
        return 0, np.where(self.rows["measure"].isin(shares), 1, np.inf), False

    def bases(self) -> ArrayLike:
        return self.sides(self.truth)[1]

    def cell_classes(self) -> Ints:
        return classes_of(self._cells)
