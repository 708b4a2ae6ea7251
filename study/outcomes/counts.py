"""Errors in counts, as an outcome."""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import BeforeValidator, Field

from ...core import Floats, Ints, Names
from ...core.statistics import BUREAU, SIZES, as_sizes
from ...topdown import Counts, Schema
from ...topdown.accuracy import UnitErrors, columns, error_table, indicator, usual_levels
from ...topdown.aggregation import add_histograms
from ...topdown.comparability import require_quarters
from ...topdown.counts import as_counts
from ...topdown.groups import is_crossed, parse_queries, query_terms
from ...topdown.metrics import Layout
from ...topdown.schema import Query
from .protocol import Compared, Errors, Evaluation, Evaluator, Outcome, Protected, level_needed
from .sums import AreaSums

_KEYS = ["level", "query", "size"]


class CountErrors(Outcome):
    """Errors in counts by level, query and size of area, as ``topdown.compare`` gives them.

    Attributes:
        levels: levels of the spine, or kinds of area such as ``"place"``. By default, every level.
        queries: such as ``"total"``, ``"hispanic*cenrace"``, or one group, such as ``"nh_black"``.
        places: the levels whose areas are also followed one by one, for the total and for each
            query of one group. By default these are ``levels``, less blocks if there are others.
        sizes: the true totals at which a new size class begins; or ``"bureau"`` for the size
            classes and percent errors of the Bureau's Detailed Summary Metrics.
    """

    levels: Names = ()
    queries: Names = Field(("total",), min_length=1)
    places: Names | None = None
    sizes: Annotated[tuple[int, ...] | Literal["bureau"], BeforeValidator(as_sizes)] = SIZES

    kind = "counts"
    tables = ("count_errors", "count_places")
    measure_column = "query"
    measure_keys = ("levels", "queries", "places", "sizes")

    @property
    def title(self) -> str:
        return self.name or "Counts"

    def finest_level(self, truth: Counts) -> str:
        return level_needed(truth, *(self.levels or truth.levels[-1:]), *(self.places or ()))

    def gauge(self, truth: Counts) -> "CountEvaluator":
        require_quarters(truth, self.queries)
        return CountEvaluator(truth, self)

    def for_areas(self, level: str) -> Self:
        return self.model_copy(update={"levels": self.levels or (level,)})

    def cell_by_cell(self, counts: Counts) -> Outcome:
        require_quarters(counts, self.queries)
        return _EachCell.model_validate(dict(self) | {"places": self.places or self.levels or None})


class _EachCell(CountErrors):
    def gauge(self, truth: Counts) -> "CellEvaluator":
        return CellEvaluator(truth, self)


class CountEvaluator(Evaluator):
    """Its figures are each area's count in the queries of one cell. Its errors cover them all."""

    def __init__(self, truth: Counts, outcome: CountErrors) -> None:
        super().__init__(truth)
        self._sizes, self.statistics = outcome.sizes, columns(outcome.sizes)[len(_KEYS) :]
        judged = map(truth.membership, outcome.levels or usual_levels(truth))
        self._judged = {areas.name: truth.provenance.require_unsealed(areas) for areas in judged}
        if outcome.places is None:
            above_blocks = {name: areas for name, areas in self._judged.items() if name != "block"}
            self._listed = above_blocks or self._judged
        else:
            self._listed = {areas.name: areas for areas in map(truth.membership, outcome.places)}
        self._sums = AreaSums(self._listed.values())
        self._cells = {n: q.group for n, q in parse_queries(truth.schema, outcome.queries).items()}
        self._groups = {q: (c == 0).astype(np.int32) for q, c in self._cells.items() if c.max() < 1}
        self._adders = {query: indicator(cells) for query, cells in self._cells.items()}
        self._is_split = bool(outcome.against)
        if outcome.sizes == BUREAU:
            layouts = (Layout.of(truth, areas) for areas in self._judged.values())
            self.notes = tuple(note for layout in layouts for note in layout.notes)

    @cached_property
    def rows(self) -> pd.DataFrame:  # type: ignore[override]
        tables = {name: self.describe(areas) for name, areas in self._listed.items()}
        parts = [tables[n].assign(measure=query, level=n) for query in self._groups for n in tables]
        empty = pd.DataFrame(columns=["area", "people", "measure", "level"])
        return pd.concat(parts or [empty], ignore_index=True)

    def compute(self, counts: Counts) -> Floats:
        by_leaf = (counts.histogram @ chosen for chosen in self._groups.values())
        return np.concatenate([np.empty(0), *map(self._sums, by_leaf)])

    def errors(self, private: Protected) -> Iterator[tuple[str, str, Errors]]:
        leaves = UnitErrors.leaves(self.truth, as_counts(private), self._adders)
        for level, areas in self._judged.items():
            units = leaves.in_areas(areas)
            for query in self._adders:
                yield query, level, units.in_query(query).of(units.live)

    def compared(self) -> Iterator[Compared]:
        exact = iter(self._in_every_area(self.truth))
        for level, areas in self._judged.items():
            for query in self._adders:
                yield Compared(query, level, areas.geoids, next(exact).true.astype(np.float64))

    def compared_errors(self, evaluation: Evaluation) -> Iterator[Errors]:
        return iter(evaluation.errors)

    def _in_every_area(self, private: Counts) -> tuple[Errors, ...]:
        """The errors of every level and query, which for blocks and tables are not in ``rows``."""
        leaves = UnitErrors.leaves(self.truth, private, self._adders)
        levels = map(leaves.in_areas, self._judged.values())
        return tuple(units.in_query(query) for units in levels for query in self._adders)

    def limits(self) -> tuple[ArrayLike, ArrayLike, ArrayLike]:
        split = [name for name, areas in self._listed.items() if areas.shares is not None]
        return 0, np.inf, ~self.rows["level"].isin(split)

    def bases(self) -> ArrayLike:
        return 1

    def cell_classes(self) -> Ints:
        return np.unique(list(self._cells.values()), axis=1, return_inverse=True)[1].ravel()

    def _table(self, private: Counts) -> pd.DataFrame:
        """The table of ``topdown.compare`` for this outcome's levels and queries."""
        return error_table(self.truth, private, self._judged, self._adders, self._sizes)

    def evaluate(self, private: Protected) -> Evaluation:
        values = self.values(private)
        table = self.keys.merge(self._table(as_counts(private)), "left", _KEYS)
        errors = self._in_every_area(as_counts(private)) if self._is_split else ()
        return Evaluation(values, table[list(self.statistics)].to_numpy(np.float64), errors)

    @cached_property
    def keys(self) -> pd.DataFrame:
        exact = self._table(self.truth)[_KEYS]
        if self._sizes == BUREAU:
            return exact
        # An area with nobody in it may count only in the replicates that put someone there.
        empty = exact[exact["size"] == "1 or more"].assign(size="0")
        keys = pd.concat([exact, empty]).sort_index(kind="stable")
        return keys.drop_duplicates(ignore_index=True)


class CellEvaluator(CountEvaluator):
    """Its figures are each area's count in every cell of every query, one cell after another.

    There may be tens of millions, so the labels in ``rows`` are categories.
    """

    def __init__(self, truth: Counts, outcome: CountErrors) -> None:
        super().__init__(truth, outcome)
        self._measured: dict[str, None] = {}  # in order, and each once
        self._queries: list[tuple[Query, Ints]] = []  # with each cell's measure, or -1
        for name, query in parse_queries(truth.schema, outcome.queries).items():
            truth.provenance.check_counted(truth.schema, query)
            number = np.full(query.size, -1)
            for cell, label in cell_names(truth.schema, name, query):
                if label not in self._measured:
                    number[cell] = len(self._measured)
                    self._measured[label] = None
            self._queries.append((query, number))
        self._starts = np.cumsum([0, *map(len, self._listed.values())])

    @property
    def size(self) -> int:
        return len(self._measured) * int(self._starts[-1])

    @cached_property
    def rows(self) -> pd.DataFrame:  # type: ignore[override]
        tables = [self.describe(areas).assign(level=name) for name, areas in self._listed.items()]
        areas = pd.concat(tables, ignore_index=True).drop(columns=["lat", "lon"], errors="ignore")
        areas = areas.astype(dict.fromkeys(areas.columns.drop("people"), "category"))
        measures = pd.Categorical([*self._measured], [*self._measured]).repeat(len(areas))
        rows = areas.take(np.tile(np.arange(len(areas)), len(self._measured)))
        return rows.reset_index(drop=True).assign(measure=measures)

    def compute(self, counts: Counts) -> Floats:
        figures = np.zeros((len(self._measured), self._starts[-1]))
        for query, number in self._queries:
            if query.size == 1 and number[0] >= 0:
                figures[number[0]] = self._sums(counts.histogram @ (query.group + 1))
                continue
            for start, areas in zip(self._starts, self._listed.values(), strict=False):
                table = add_histograms(counts.histogram, areas, query).tocoo()
                kept = number[table.col] >= 0
                figures[number[table.col[kept]], start + table.row[kept]] = table.data[kept]
        return figures.ravel()


def cell_names(schema: Schema, name: str, query: Query) -> Iterator[tuple[int, str]]:
    """Each possible cell of a query such as ``race``, and its own query: ``race=white``."""
    cells = np.flatnonzero(np.bincount(query.group + 1)[1:])
    if not query.axes:
        return iter([(0, name)])
    chosen = [[f"{axis}={label}" for label in own] for axis, own in query.labels(cells).items()]
    groups = [term for term in query_terms(name) if not is_crossed(schema, term)]
    return (
        (cell, "*".join([*groups, *terms])) for cell, *terms in zip(cells, *chosen, strict=True)
    )
