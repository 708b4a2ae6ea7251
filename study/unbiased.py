"""Intervals from noisy measurements: the least-squares estimate and its exact standard error."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from ..core import (
    Flags,
    Floats,
    InputError,
    Membership,
    Routine,
    as_names,
    check_limit,
    fraction,
    validate,
)
from ..geography import Crosswalk
from ..geography.kinds import SPINE
from ..topdown import Measurements
from ..topdown.accuracy import usual_levels
from ..topdown.comparability import require_quarters
from ..topdown.counts import AreaKind
from ..topdown.groups import parse_queries
from .outcomes.counts import CountErrors, cell_names

_MOST_CELLS = 5_000
_METHOD = Routine(
    "These are least-squares estimates from the noisy measurements. They are unbiased, and differ "
    "from post-processed or published counts."
)
_NOT_GAUSSIAN = "The noise is geometric: the standard errors are exact, but the intervals are not."


def least_squares(
    measurements: Measurements,
    levels: AreaKind | Sequence[AreaKind] = (),
    queries: str | Sequence[str] = "total",
    *,
    confidence: float = 0.95,
    progress: bool = False,
) -> pd.DataFrame:
    """Each area's unbiased count, with its exact standard error and an interval for the truth.

    The estimate is the generalized least-squares fit to the measurements of every level, under the
    invariants and the cells that must be empty. No unbiased linear estimate has a smaller variance.
    It may be negative or fractional. Nothing is simulated, and no privacy budget is spent.

    Args:
        measurements: as `topdown.read_measurements` opens them.
        levels: levels, kinds of area such as ``"place"``, or crosswalks. By default, every level
            above the block.
        queries: groups such as ``"total"`` and ``"nh_black*adult"``, or crosses such as ``"race"``.
        confidence: the coverage of the intervals.

    Returns:
        A row for each area and group, with ``outcome``, ``measure``, ``level``, ``area``, any
        ``name`` and the estimated ``people``; then the estimate as ``value``, a ``bias`` of 0, an
        ``rmse`` that equals the standard error ``se``, and the interval ``lower`` to ``upper``.
        ``attrs["notes"]`` lists what was assumed.
    """
    if not isinstance(measurements, Measurements):
        raise InputError(
            "least squares needs noisy measurements, as topdown.read_measurements gives, not "
            f"{type(measurements).__name__}: for privatized counts, use estimate_intervals"
        )
    fraction("confidence", confidence)
    counts, plan = measurements.geography, measurements.prepared.strategy.plan
    outcome = validate({"queries": queries}, CountErrors, "least squares")
    require_quarters(counts, outcome.queries)
    groups: dict[str, Flags] = {}
    drawn = []
    for name, query in parse_queries(counts.schema, outcome.queries).items():
        counts.provenance.check_counted(counts.schema, query)
        drawn.append(counts.provenance.sentences_about(counts.schema, query))
        check_limit(query.size, _MOST_CELLS, "cells", f"the query {name!r}")
        groups |= {own: query.group == cell for cell, own in cell_names(counts.schema, name, query)}
    levels = [levels] if isinstance(levels, str | Crosswalk) else levels
    kinds = [
        own for kind in levels for own in (as_names(kind) if isinstance(kind, str) else [kind])
    ]
    usual = [level for level in usual_levels(counts) if level != "block"] or counts.levels[-1:]
    for kind in kinds:
        measurements.require_level(kind)
    areas = [counts.membership(kind) for kind in kinds or usual]
    cells = np.column_stack([np.ones(counts.schema.size, np.bool_), *groups.values()])
    value, variance = measurements.estimate(areas, csr_array(cells), progress=progress)
    rows = pd.concat(map(_described, areas), ignore_index=True)
    rows["people"] = np.rint(value[:, 0]).clip(0).astype(np.int64)
    rows = rows.astype(dict.fromkeys(rows.columns.drop("people"), "category"))
    rows = rows.iloc[np.tile(np.arange(len(rows)), len(groups))].reset_index(drop=True)
    rows.insert(0, "measure", pd.CategoricalIndex(list(groups), list(groups)).repeat(len(value)))
    rows.insert(0, "outcome", outcome.title)
    is_whole = np.repeat([own.shares is None for own in areas], [len(own) for own in areas])
    ends = _interval(value[:, 1:].T, np.sqrt(variance[:, 1:].T), confidence, is_whole)
    table = rows.assign(**{name: column.ravel() for name, column in ends.items()})
    notes = [note for own in (*drawn, *(own.caveats for own in areas)) for note in own]
    notes += [_METHOD, *[_NOT_GAUSSIAN] * (plan.noise != "gaussian")]
    front = ["outcome", "measure", "level", "area", *["name"] * ("name" in table)]
    table = table[[*front, *table.columns.drop(front)]]
    table.attrs = {"notes": list(dict.fromkeys(notes)), "plan": plan.name}
    return table


def _described(areas: Membership) -> pd.DataFrame:
    named = {} if areas.names is None or areas.name in SPINE else {"name": areas.names}
    return pd.DataFrame({"level": areas.name, "area": areas.geoids, **named})


def _interval(value: Floats, se: Floats, confidence: float, is_whole: Flags) -> dict[str, Floats]:
    """The columns of figures. A true count is whole and not negative, so the ends move in."""
    from scipy.special import ndtri

    reach, nearest = ndtri((1 + confidence) / 2) * se, np.rint(value)
    value = np.where(is_whole & (se == 0), nearest, value) + 0.0
    lower = np.where(is_whole, np.minimum(np.ceil(value - reach), nearest), value - reach)
    upper = np.where(is_whole, np.maximum(np.floor(value + reach), nearest), value + reach)
    ends = {"lower": lower.clip(0) + 0.0, "upper": upper.clip(0) + 0.0}
    return {"value": value, "bias": np.zeros_like(se), "rmse": se, **ends, "se": se}
