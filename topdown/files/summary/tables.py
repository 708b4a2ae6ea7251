"""From lines of Census tables, of people and of housing, to counts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ....core import Flags, InputError, Routine
from ...attachments import HOUSING_COLUMNS
from ...counts import Counts
from ...margins import Margins, impute
from ...provenance import HOUSEHOLDS, Inferred
from ...quarters import ONE_HOUSING_UNIT
from ...schema import HHGQ, OCCUPANCY

_FACILITIES = Routine(
    "Each type of group quarters that has residents is taken to have one facility."
)
_NO_PEOPLE = "The input has no table of people, so these are counts of housing units."


def census_counts(
    margins: Margins, universe: str | None, rng: np.random.Generator, larger: Sequence[Margins] = ()
) -> Counts:
    """Counts from lines of people and of housing. By default they are of people, if there are any.

    People get their housing units and group-quarters facilities where the lines tell all housing.
    Occupied and vacant units are attached, to impute group quarters and to draw households from.
    The lines of ``larger`` units hold too.
    """
    is_housing = _is_housing(margins)

    def counts_of(housing: bool) -> Counts:
        above = [(own, _is_housing(own) == housing) for own in larger]
        kept = [_only(own, chosen) for own, chosen in above if chosen.any()]
        return impute(_only(margins, is_housing == housing), rng, larger=kept)

    for above in larger:
        if universe is None and not set(_is_housing(above)) <= set(is_housing):
            raise InputError(
                f"{above.source} is by {above.spine.levels[-1]}, and {margins.source} does not "
                f"count the same people or housing by {margins.spine.levels[-1]}; give the files "
                "of one level"
            )
    if not (is_housing.any() if universe == "housing" else universe is None or ~is_housing.all()):
        raise InputError(f"{margins.source}: there is no table that counts {universe}")
    if universe == "housing" or is_housing.all():
        housing = counts_of(housing=True)
        return housing if universe else housing.assuming(_NO_PEOPLE)
    counts = counts_of(housing=False)
    if not is_housing.any():
        return counts
    housing = counts_of(housing=True)
    if housing.provenance.universe:
        return counts
    units = (counts.matrix(by=HHGQ.name).toarray() > 0).astype(np.int32)
    units[:, 0] = np.maximum(units[:, 0], housing.histogram.sum(axis=1))
    level = counts.levels[-1]
    counts = replace(counts, units=units).inferring(Inferred(what="unhoused", of=level))
    if HOUSEHOLDS not in counts.provenance.assumed:
        counts = counts.inferring(Inferred(what="quarters", of=level))
    if housing.provenance.settles(housing.schema, housing.schema.query([OCCUPANCY.name])):
        vacant, occupied = housing.histogram.toarray().T
        columns = pd.DataFrame(dict(zip(HOUSING_COLUMNS, (occupied, vacant), strict=True)))
        counts = counts.attach(columns, in_order=True)
    return counts.assuming(
        ONE_HOUSING_UNIT if HOUSEHOLDS in counts.provenance.assumed else _FACILITIES
    )


def with_geography(counts: Counts, areas: pd.DataFrame) -> Counts:
    """Counts from `census_counts` with these areas, beside any housing that is attached."""
    areas = pd.concat([areas, counts.areas], axis=1)
    return replace(counts, areas=areas if len(areas.columns) else None)


def _is_housing(margins: Margins) -> Flags:
    return np.array([OCCUPANCY.name in line.cells for line in margins.lines])


def _only(margins: Margins, chosen: Flags) -> Margins:
    if chosen.all():
        return margins
    at = np.flatnonzero(chosen)
    blank = None if margins.blank is None else margins.blank[:, at]
    lines = tuple(margins.lines[i] for i in at)
    return replace(margins, lines=lines, values=margins.values[:, at], blank=blank)
