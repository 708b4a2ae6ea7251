"""Putting histograms in order, and joining those of several pieces or inputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype, union_categoricals
from scipy.sparse import csr_array, vstack

from ...core import Codes, InputError, check_limit
from ...geography import Spine
from ...geography.spine import run_starts
from ..areas import text_codes
from ..counts import MAX_PEOPLE, Counts

_CROSSING = (
    ". Only Census tables with the Bureau's names of lines, such as P12_003N, are crossed from "
    "several files. Read these one at a time, or put their columns in one table and list them "
    "under 'margins' in a mapping (mapping, --mapping)"
)
_LISTS = (
    "assumed",
    "inferred",
    "filled",
    "whole_states",
    "partial_states",
    "cut_areas",
    "extracts",
    "attached",
)


def checked_histogram(table: Any, source: str) -> csr_array:
    """A dense or sparse table of counts as ``Counts`` holds it."""
    sparse = csr_array(table)
    check_limit(int(sparse.data.sum(dtype=np.float64)), MAX_PEOPLE, "people", source)
    sparse.sum_duplicates()
    sparse.eliminate_zeros()
    arrays = (a.astype(np.int32, copy=False) for a in (sparse.data, sparse.indices, sparse.indptr))
    return csr_array(tuple(arrays), sparse.shape)


def stack(
    leaves: Sequence[Codes], parts: Sequence[csr_array], source: str
) -> tuple[Codes, csr_array]:
    """Histograms one below another, in order of their leaves; the rows of one leaf are added."""
    codes, table = np.concatenate(leaves), csr_array(vstack(parts, format="csr"))
    if (codes[1:] < codes[:-1]).any():
        order = np.argsort(codes, kind="stable")
        codes, table = codes[order], table[order]
    starts = run_starts(codes)
    shape = (len(starts) - 1, table.shape[1])
    joined = csr_array((table.data, table.indices, table.indptr[starts]), shape)
    return codes[starts[:-1]], checked_histogram(joined, source)


def merge(parts: Sequence[Counts], sources: Sequence[str]) -> Counts:
    """The counts of several inputs, such as states, which must not share a unit."""
    first = parts[0]
    if len(parts) == 1:
        return first
    for part, source in zip(parts, sources, strict=True):
        for what, differs in [
            ("attributes", part.schema != first.schema),
            ("geographic levels", part.spine.levels != first.spine.levels),
            ("plans", part.plan != first.plan),
            ("swaps", part.provenance.swap != first.provenance.swap),
            ("estimators", part.provenance.estimator != first.provenance.estimator),
        ]:
            if differs:
                advice = _CROSSING if what == "attributes" else ". Read them one at a time"
                raise InputError(
                    f"{sources[0]} and {source} cannot be joined: their {what} differ{advice}"
                )
    all_leaves = [part.spine.leaves for part in parts]
    leaves, histogram = stack(all_leaves, [part.histogram for part in parts], sources[0])
    codes = np.concatenate(all_leaves)
    order = np.argsort(codes, kind="stable")
    if len(leaves) < len(codes):
        twice = codes[order[np.argmax(codes[order[1:]] == codes[order[:-1]])]]
        holders = [s for s, own in zip(sources, all_leaves, strict=True) if twice in own]
        raise InputError(f"{holders[0]} and {holders[1]} both hold {twice.decode()}")
    units = [part.units for part in parts if part.units is not None]
    tables = [pd.DataFrame(part.areas, pd.RangeIndex(len(part.spine.leaves))) for part in parts]
    areas = join_areas(tables).iloc[order].reset_index(drop=True)
    facts = {
        field: tuple(dict.fromkeys(x for part in parts for x in getattr(part.provenance, field)))
        for field in _LISTS
    }
    public = tuple(
        name
        for name in facts["attached"]
        if all(name in p.provenance.public for p, t in zip(parts, tables, strict=True) if name in t)
    )
    epsilons = [e for part in parts if (e := part.provenance.swap_epsilon) is not None]
    counts = Counts(
        first.schema,
        Spine.from_geoids(leaves, first.spine.levels),
        histogram,
        np.concatenate(units)[order] if len(units) == len(parts) else None,
        areas if len(areas.columns) else None,
        provenance=first.provenance,
    ).with_provenance(**facts, public=public, swap_epsilon=max(epsilons, default=None))
    counts = counts.with_provenance(
        listed=all(part.provenance.listed for part in parts),
        sealed=any(part.provenance.sealed for part in parts),
    )
    lacking = [kind for kind in counts.area_kinds if not all(kind in table for table in tables)]
    return counts.assuming(
        *(
            f"Only some inputs say which {kind} holds each unit, so the others' people are in none."
            for kind in lacking
        )
    )


def join_areas(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Tables of areas one below another. A column is missing in the rows of those that lack it."""
    columns: dict[str, Any] = {}
    for name in dict.fromkeys(name for part in parts for name in part.columns):
        if all(is_numeric_dtype(part[name]) for part in parts if name in part):
            pieces = [part.get(name, pd.Series(np.nan, part.index)) for part in parts]
            columns[name] = pd.concat(pieces, ignore_index=True)
        else:
            blank = pd.Series(pd.Categorical([]))
            coded = [text_codes(p[name] if name in p else blank.reindex(p.index)) for p in parts]
            columns[name] = union_categoricals(coded, sort_categories=True)
    return pd.DataFrame(columns, index=pd.RangeIndex(sum(map(len, parts))), copy=False)
