"""Making an atlas: what the counts are, which figures to ask for, and the files to write."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import pandas as pd

from ...core import Seed, as_names, whole
from ...geography.geometry import MapSource
from ...tabular import Outputs
from ...topdown import Counts, Plan
from ...topdown.completion import Completion, CompletionOptions
from ...topdown.counts import as_counts
from ..intervals import estimate_intervals
from ..intervals.extracts import Extract
from ..outcomes.counts import CountErrors
from ..outcomes.protocol import Outcome
from ..outcomes.ratios import Ratios
from .areas import Layer, layers_of
from .measures import Measure, measures_of
from .outlines import outlines, read_maps
from .page import Page
from .wording import RELEASE, Origin

PAGE, TABLE = "atlas.html", "intervals.csv"
CUTOFFS = (1_000, 2_500, 5_000, 10_000, 20_000, 25_000, 50_000, 100_000, 250_000, 500_000, 10**6)


@dataclass(frozen=True, eq=False)
class Atlas:
    """What `make_atlas` gives.

    Attributes:
        intervals: the table of `estimate_intervals`, with a ``name`` for every area.
        notes: what a reader should know, beginning with what the counts are.
        html: the page, which asks the network for nothing.
    """

    intervals: pd.DataFrame
    notes: tuple[str, ...]
    html: str

    def write(self, folder: str | Path, *, inputs: Iterable[object] = ()) -> None:
        """Save ``atlas.html`` and ``intervals.csv`` in a folder: both, or neither."""
        files = outputs(folder, inputs)
        files.write(dict(zip(files.paths, (self.intervals, self.html), strict=True)))

    def __repr__(self) -> str:
        return f"<Atlas: {len(self.intervals.drop_duplicates(['level', 'area'])):,} areas>"


def outputs(folder: str | Path, inputs: Iterable[object] = ()) -> Outputs:
    """An atlas's table and page, checked."""
    return Outputs(inputs, tables=[Path(folder, TABLE)], pages=[Path(folder, PAGE)])


def make_atlas(
    counts: Counts,
    plan: Plan | str | Path | None = None,
    *,
    privatized: bool = False,
    levels: str | Sequence[str] = (),
    shapes: MapSource | Sequence[MapSource] = (),
    cutoffs: Sequence[int] = (),
    title: str | None = None,
    estimator: str | None = None,
    confidence: float = 0.95,
    reruns: int = 30,
    seed: Seed = None,
    workers: int | None = None,
    progress: bool = False,
    **completion: Unpack[CompletionOptions],
) -> Atlas:
    """A page on which anyone can look up an area, and see how far noise could have moved it.

    The page shows the counts as they are given. Those of 2020 are taken for the Bureau's published
    ones. If counts are neither those nor privatized, it shows what the noise would mean for them.

    Args:
        counts: as ``topdown.read`` or ``topdown.run`` gives them. Add districts of your own with
            ``Counts.with_areas``.
        plan: the plan of the noise. By default the counts' own, or else ``2020-production``.
        privatized: the counts had that plan's noise although they do not say so, as those of a
            demonstration file had.
        levels: the kinds of area, besides the state and its counties. By default they are the
            usual named kinds, tracts, and your own.
        shapes: one or several maps, of blocks, of tracts or of the areas themselves. The last also
            names any area that the counts do not.
        cutoffs: the populations at which something is decided. By default they are round numbers
            from 1,000 to a million. A reader can type another.
        title: the page's heading.
        estimator, confidence, reruns, seed, workers, progress: as for `estimate_intervals`.
        **completion: likewise. With ``within``, the atlas has the state's figures for every area
            that the counts touch.
    """
    cutoffs = sorted({whole("a cut-off", cutoff) for cutoff in cutoffs or CUTOFFS})
    state, extract = as_counts(counts), None
    if completion.get("within") is not None:
        completion["within"] = Completion(**completion).read_within(counts)
        extract = Extract.of(counts, as_counts(completion["within"]))
        state = extract.located(extract.state)
    origin = Origin.of(state, counts, plan, estimator, privatized=privatized)
    measures, layers = measures_of(state), layers_of(state, as_names(levels), whole=origin.whole)
    if extract:
        held = (
            layer.only(extract.share_held(state, layer.level).to_numpy() > 0) for layer in layers
        )
        layers = [layer for layer in held if layer.names]
    sources = [shapes] if isinstance(shapes, str | os.PathLike | pd.DataFrame) else list(shapes)
    maps = read_maps(state, layers, sources) if sources else []
    told = {own.level: own.names for own in maps}
    layers = [o.named(told[o.level]) if o.level in told else o for o in layers]
    drawn = outlines(state, layers, maps) if maps else None
    table = estimate_intervals(
        counts,
        _outcomes(measures, layers),
        plan or state.plan or counts.plan or RELEASE,
        estimator=estimator,
        confidence=confidence,
        reruns=reruns,
        seed=seed,
        workers=workers,
        progress=progress,
        **completion,
    )
    table["measure"] = table["measure"].astype("str").replace({m.query: m.name for m in measures})
    page = Page(state, origin, measures, layers, table, drawn)
    html = page.html(title=title, cutoffs=cutoffs, confidence=confidence, reruns=reruns)
    return Atlas(_named(table, layers), page.notes, html)


def _outcomes(measures: Sequence[Measure], layers: Sequence[Layer]) -> list[Outcome]:
    levels = tuple(layer.level for layer in layers)
    counts = CountErrors(levels=levels, places=levels, queries=tuple(m.query for m in measures))
    ratios = tuple(measure.ratio for measure in measures if measure.ratio)
    return [counts, Ratios(levels=levels, ratios=ratios)] if ratios else [counts]


def _named(table: pd.DataFrame, layers: Sequence[Layer]) -> pd.DataFrame:
    names = pd.concat({o.level: pd.Series(o.names, o.areas.geoids, "str") for o in layers})
    own = names.reindex(pd.MultiIndex.from_frame(table[["level", "area"]]))
    table = table.drop(columns="name", errors="ignore")
    table.insert(list(table).index("area") + 1, "name", own.set_axis(table.index))
    return table
