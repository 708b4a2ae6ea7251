"""Puerto Rico, which the Bureau ran apart from the states and with shares of its own."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, vstack

from ...core import Routine
from ...geography import Spine
from ...geography.spine import is_census
from ...geography.states import PUERTO_RICO
from ..counts import Counts
from ..plan import Plan
from ..provenance import COLUMN_LISTS
from ..selection import only_leaves


def separate_runs(counts: Counts, plan: Plan) -> list[tuple[Counts, Plan]]:
    """The counts and the plan of each run. There are two for the states with Puerto Rico."""
    own = _puerto_ricos_plan(counts.spine, plan)
    if own is None:
        return [(counts, plan)]
    note = Routine(
        f"Puerto Rico is a separate run, as it was for the Bureau, under plan {own.name}."
    )
    counts, inside = counts.assuming(note), counts.spine.leaves.astype("S2") == PUERTO_RICO.encode()
    if inside.all():
        return [(counts, own)]
    return [(only_leaves(counts, ~inside), plan), (only_leaves(counts, inside), own)]


def plan_for(counts: Counts, plan: Plan) -> Plan:
    """The plan that a run on these counts records: Puerto Rico's if they are all of it."""
    own = _puerto_ricos_plan(counts.spine, plan)
    return own if own and len(counts.spine.geoids("state")) == 1 else plan


def joined(whole: Counts, states: Counts, puerto_rico: Counts) -> Counts:
    """The counts of the two runs, on the units and areas of the input that they were cut from."""
    order = np.argsort(np.concatenate([states.spine.leaves, puerto_rico.spine.leaves]))
    histogram = csr_array(vstack([states.histogram, puerto_rico.histogram], format="csr"))[order]
    units = None
    if states.units is not None and puerto_rico.units is not None:
        units = np.concatenate([states.units, puerto_rico.units])[order]
    counts = replace(states, spine=whole.spine, histogram=histogram, units=units, areas=whole.areas)
    lists = whole.provenance.model_dump(include=set(COLUMN_LISTS))
    for name in ("whole_states", "partial_states"):
        lists[name] = getattr(states.provenance, name) + getattr(puerto_rico.provenance, name)
    return (
        counts.with_provenance(**lists)
        .assuming(*puerto_rico.provenance.assumed)
        .inferring(*puerto_rico.provenance.inferred)
    )


def _puerto_ricos_plan(spine: Spine, plan: Plan) -> Plan | None:
    has_states = is_census(spine.levels) and "state" in spine.levels
    holds = has_states and PUERTO_RICO.encode() in spine.codes[spine.depth("state")]
    return plan.for_puerto_rico() if holds else None
