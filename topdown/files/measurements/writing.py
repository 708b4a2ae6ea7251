"""Writing a run's noisy measurements."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ....core import Codes, InputError, Seed, as_text, check_new_folder, whole_file
from ....geography.spine import is_census
from ....tabular import write_batches, write_table
from ...completion import Completion, CompletionOptions
from ...counts import Counts, as_truth
from ...engine.territories import separate_runs
from ...model.measurement import RunKey, as_run_key, measure
from ...model.preparation import Prepared
from ...model.spine import require_runnable
from ...model.strategy import QueryStrategy
from ...model.tree import TreeLevel
from ...plan import PlanLike, load_plan
from ...schema import Query, Schema
from ..store import text_array, write_counts
from ..writing import free_disk
from . import layout
from .rows import VALUES_A_BATCH

MAX_MEASUREMENTS = 50_000_000_000
_BYTES_A_VALUE = 1.5
_NURSING_MINORS = {"hhgq": ("nursing",), "votingage": ("under_18",)}
_NURSING_WORDS = {"hhgq": "gqNursingTotal", "votingage": "nonvoting"}


def write_measurements(
    truth: Counts,
    folder: str | Path,
    plan: PlanLike = "2020-production",
    seed: Seed = None,
    **completion: Unpack[CompletionOptions],
) -> int:
    """Write the noisy measurements to a new folder in the Bureau's layout, and give their number.

    They are the ones that ``run`` post-processes under the same seed and the same ``fill``,
    ``fill_seed``, ``within`` and ``whole``, so they cover any imputed detail and siblings.
    """
    folder, key = Path(folder).expanduser(), as_run_key(seed)
    check_new_folder(folder)
    plan = layout.require_untied(load_plan(plan))
    runs = separate_runs(require_runnable(as_truth(truth), plan), plan)
    if len(runs) > 1:
        raise InputError(
            f"under plan {plan.name!r} Puerto Rico is a separate run, and a folder holds the "
            "measurements of one: measure its units, whose GEOIDs start with 72, on their own"
        )
    prepared = Completion(**completion).prepare(*runs[0])
    count = _require_room(prepared, folder)
    spine, census = prepared.optimized.spine, is_census(prepared.counts.levels)
    codes = layout.geocodes(spine) if census else spine.codes
    with whole_file(folder) as draft:
        draft.mkdir()
        for depth, level in enumerate(prepared.tree.levels):
            place = layout.level_folder(draft, level.name, depth, census)
            _write_level(prepared.strategy, replace(level, codes=codes[depth]), key, place, census)
        _write_ours(prepared, codes, draft)
    return count


def _require_room(prepared: Prepared, folder: Path) -> int:
    count = 0
    for level in prepared.tree.levels:
        by_class = np.isfinite(level.design.variance)[:, level.design.kind].sum(axis=1)
        count += int(by_class[level.nodes.noise_class].sum())
    free = free_disk(folder)
    if count > MAX_MEASUREMENTS or count * _BYTES_A_VALUE > free:
        raise InputError(
            f"{folder}: the {count:,} measurements would take about "
            f"{count * _BYTES_A_VALUE / 1e9:,.1f} GB, with {free / 1e9:,.1f} GB free and a limit "
            f"of {MAX_MEASUREMENTS:,}: export fewer states, a coarser level or a smaller schema"
        )
    return count


def _write_ours(prepared: Prepared, codes: Sequence[Codes], folder: Path) -> None:
    """What the Bureau's layout has no place for."""
    files = {layout.GEOGRAPHY_FILE: prepared.counts}
    if prepared.given is not None:
        files = {layout.GEOGRAPHY_FILE: prepared.given, layout.COMPLETED_FILE: prepared.counts}
    for name, counts in files.items():
        nobody = csr_array(counts.histogram.shape, dtype=np.int32)
        public = replace(counts, histogram=nobody).with_provenance(
            plan=prepared.strategy.plan, measured_levels=prepared.optimized.spine.levels
        )
        write_counts(public, folder / name)
    depth = int(prepared.tree.levels[0].name == "nation")
    if is_census(prepared.counts.levels) and depth < len(codes):
        top = prepared.tree.levels[depth]
        parts = pd.DataFrame({"part": as_text(codes[depth]).str[:3]})
        totals = top.nodes.state_total if len(top.nodes.state) else [None] * len(parts)
        parts["state_total"] = pd.array(totals, "Int64")
        write_table(parts.drop_duplicates(), folder / layout.PARTS_FILE)


def _write_level(
    strategy: QueryStrategy, level: TreeLevel, key: RunKey, folder: Path, census: bool
) -> None:
    step, columns = 1 + VALUES_A_BATCH // len(level.design.salt), _columns(strategy.schema)
    is_measured = np.isfinite(level.design.variance.min(axis=1))[level.nodes.noise_class]
    for state, units in layout.partitions(level.name, level.codes, census):
        runs = [slice(i, min(i + step, units.stop)) for i in range(units.start, units.stop, step)]
        tables = {layout.CONSTRAINTS: (_constraint_rows(strategy, level, run) for run in runs)}
        # Google's reader skips a bypassed level only if its folder is there, and empty.
        (folder / layout.QUERIES / state).mkdir(parents=True)
        if np.any(is_measured[units]):
            tables[layout.QUERIES] = (_query_rows(strategy, level, run, key) for run in runs)
        for kind, batches in tables.items():
            pieces = (pa.Table.from_batches(rows).combine_chunks() for rows in batches)
            joined = (batch for piece in pieces for batch in piece.cast(columns).to_batches())
            write_batches(joined, columns, folder / kind / state / "part-0.parquet")


def _columns(schema: Schema) -> pa.Schema:
    """Queries and constraints have the same columns, since some readers open a level as one."""
    whole, words = pa.list_(pa.int64()), layout.attribute_columns(schema).values()
    texts = [(name, pa.string()) for name in ("geocode", "query_name", "sign", *words)]
    return pa.schema([*texts, ("query_shape", whole), ("value", whole), ("variance", pa.float64())])


def _query_rows(
    strategy: QueryStrategy, level: TreeLevel, run: slice, key: RunKey
) -> Iterator[pa.RecordBatch]:
    every = np.arange(len(level.design.salt), dtype=np.int32)
    values = measure(level.design, level.nodes, key, run.start, run.stop, every, every)
    variances = level.design.variance[level.nodes.noise_class[run]]
    for name, query in strategy.measured.items():
        rows = strategy.rows_of(name)
        variance = variances[:, np.unique(strategy.kind[rows])].max(axis=1)
        kept, axes = np.isfinite(variance), _axes(query)
        if name == "detailed":
            axes = {a: (name if own == a else own, size) for a, (own, size) in axes.items()}
        about = layout.query_name(name), None, axes
        yield _rows(strategy, level.codes[run][kept], *about, values[kept, rows], variance[kept])


def _constraint_rows(
    strategy: QueryStrategy, level: TreeLevel, run: slice
) -> Iterator[pa.RecordBatch]:
    lower, upper, codes = level.nodes.lower[run], level.nodes.upper[run], level.codes[run]
    nobody, schema = np.zeros((len(codes), 1)), strategy.schema
    rules = layout.constraints_at(strategy, level.name)
    for rule in {rule.name: rule for rule in sorted(rules, key=lambda r: -r.is_by_state)}.values():
        low, high = lower[:, rule.slots], upper[:, rule.slots]
        kept = (low == high).all(axis=1) if rule.sign == "=" else slice(None)
        values = (high if rule.sign == "<=" else low)[kept]
        yield _rows(strategy, codes[kept], rule.name, rule.sign, _axes(rule.query), values)
    zeros = [zero for zero in strategy.plan.zeros if set(zero) <= set(schema.axis_names)]
    for number, zero in enumerate(zeros, 1):
        name, words = f"zero_{number}_con", {axis: "+".join(own) for axis, own in zero.items()}
        if zero == _NURSING_MINORS:
            name, words = "nurse_nva_0_con", _NURSING_WORDS
        axes = {schema.axis(axis).attribute: (word, 1) for axis, word in words.items()}
        yield _rows(strategy, codes, name, "=", axes, nobody)
    if not zeros and all(rule.is_by_state for rule in rules):  # Readers list units by these rows.
        yield _rows(strategy, codes, "total_lb_con", ">=", {}, nobody)


def _axes(query: Query) -> dict[str, tuple[str, int]]:
    return {axis.attribute: (axis.name, len(axis.labels)) for axis in query.axes}


def _rows(
    strategy: QueryStrategy,
    codes: Codes,
    name: str,
    sign: str | None,
    axes: dict[str, tuple[str, int]],
    values: NDArray[Any],
    variance: NDArray[Any] | None = None,
) -> pa.RecordBatch:
    """One row a unit. ``axes`` has the word and size of each attribute that is not summed out."""

    def lists(matrix: NDArray[Any]) -> pa.Array:
        offsets = np.arange(len(matrix) + 1, dtype=np.int32) * matrix.shape[1]
        return pa.ListArray.from_arrays(offsets, matrix.astype(np.int64).ravel())

    axes = dict.fromkeys(strategy.schema.names, ("*", 1)) | axes
    columns = layout.attribute_columns(strategy.schema)
    texts = {"query_name": name, "sign": sign, **{c: axes[a][0] for a, c in columns.items()}}
    return pa.record_batch(
        {
            "geocode": text_array(codes),
            **{c: pa.repeat(pa.scalar(text, pa.string()), len(codes)) for c, text in texts.items()},
            "query_shape": lists(np.tile([size for _, size in axes.values()], (len(codes), 1))),
            "value": lists(values),
            "variance": np.zeros(len(codes)) if variance is None else variance,
        }
    )
