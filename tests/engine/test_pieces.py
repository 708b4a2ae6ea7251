"""Large inputs are read, prepared, joined and written in pieces, which must change nothing."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.sparse import random_array

from censusdp import topdown
from censusdp.core import InputError
from censusdp.core.workers import meanwhile
from censusdp.geography.spine import as_codes
from censusdp.topdown import sparse
from censusdp.topdown.files import store
from censusdp.topdown.model import constraints, preparation
from censusdp.topdown.model.strategy import query_strategy


@pytest.fixture(scope="module")
def truth():
    return topdown.synth(1500, seed=3)


def in_small_pieces(monkeypatch):
    monkeypatch.setattr(sparse, "_ENTRIES_A_PIECE", 300)
    monkeypatch.setattr(constraints, "_LEAVES_A_PIECE", 70)
    monkeypatch.setattr(constraints, "_MANY_LEAVES", 70)
    monkeypatch.setattr(preparation, "_LEAVES_A_PIECE", 70)
    for name, size in (("_BATCH_ROWS", 700), ("_PART_LEAVES", 400), ("_ROWS_AT_ONCE", 90)):
        monkeypatch.setattr(store, name, size)


@pytest.mark.parametrize("level", [None, "place"])
def test_a_run_in_pieces_gives_the_same_counts_and_resumes(truth, tmp_path, monkeypatch, level):
    whole = topdown.run(truth, seed=1, level=level, parts=tmp_path / "parts")
    in_small_pieces(monkeypatch)
    simulation = topdown.Simulation.of(truth, level=level)
    assert simulation.prepared.tree.levels[-1].nodes.lower.dtype == np.int16
    for options in ({"workers": 1}, {"workers": 2}, {"parts": tmp_path / "parts"}):
        assert (simulation.run(1, **options).histogram != whole.histogram).nnz == 0


def test_lower_bounds_that_need_four_bytes_keep_them(monkeypatch):
    in_small_pieces(monkeypatch)
    blocks = [f"44001030100{1000 + n}" for n in range(80)]
    prisoner = 252 + 126
    counts = topdown.Counts.from_entries(
        topdown.REDISTRICTING, blocks, [prisoner] * 80, [40_000] * 80
    )
    units = np.tile(np.array([0, 40_000, 0, 0, 0, 0, 0, 0], np.int32), (80, 1))
    prepared = preparation.prepare(
        replace(counts, units=units), topdown.load_plan("2020-production")
    )
    assert (prepared.tree.levels[-1].nodes.lower[:, 1] == 40_000).all()


def test_a_broken_bound_in_a_late_piece_names_its_leaf(truth, monkeypatch):
    in_small_pieces(monkeypatch)
    leaf = np.flatnonzero(truth.people())[-1]
    units = truth.units.copy()
    units[leaf] = 0
    with pytest.raises(InputError, match=f"block {truth.spine.geoids()[leaf]} has .* in 0 units"):
        topdown.run(replace(truth, units=units))


def test_a_file_in_pieces_reads_back_in_any_order_of_rows(truth, tmp_path, monkeypatch):
    in_small_pieces(monkeypatch)
    path = tmp_path / "c.parquet"
    topdown.write(truth, path)
    footer, table = pq.read_metadata(path).metadata, pq.read_table(path)
    del footer[b"ARROW:schema"]

    def stored(rows):
        pq.write_table(rows.replace_schema_metadata(footer), path, row_group_size=500)
        return topdown.read(path)

    shuffled = table.take(np.random.default_rng(0).permutation(len(table)))
    for back in (topdown.read(path), stored(shuffled)):
        assert (back.histogram != truth.histogram).nnz == 0
        np.testing.assert_array_equal(back.units, truth.units)
    geoids = table["geoid"].to_pylist()
    for stranger in ("0" * 15, geoids[900][:-1] + "x", "9" * 15):
        column = pa.array([*geoids[:900], stranger, *geoids[901:]])
        with pytest.raises(InputError, match=f"{stranger} is not among its units"):
            stored(table.set_column(0, "geoid", column))


def test_narrowed_parts_are_placed_whole(monkeypatch):
    in_small_pieces(monkeypatch)
    rng = np.random.default_rng(0)
    table = (random_array((200, 70_000), density=1e-4, rng=rng) * 2**31).tocsr().astype(np.int32)
    rows, places = sparse.as_rows(table), rng.permutation(200).astype(np.int32)
    parts = [sparse.narrowed(sparse.row_range(rows, a, a + 10)) for a in range(0, 200, 10)]
    found = sparse.as_histogram(sparse.placed(parts, places), 70_000)
    assert (found[places] != table).nnz == 0


def test_codes_come_from_chunks_and_go_back_to_text():
    for texts in (["01", "02", "03"], ["a", "bé", "ccc"]):
        codes = as_codes(pa.chunked_array([texts[:1], texts[1:]]))
        assert store.text_array(codes).to_pylist() == texts


@pytest.mark.parametrize("worthwhile", [False, True])
def test_the_error_of_a_job_goes_before_that_of_its_block(worthwhile):
    with pytest.raises(ZeroDivisionError), meanwhile(lambda: 1 / 0, worthwhile):
        raise KeyError


def test_plans_of_one_name_share_a_strategy_only_if_they_are_equal():
    plan = topdown.load_plan("2020-production")
    strategy = query_strategy(plan, plan.schema)
    assert query_strategy(plan.replace(), plan.schema) is strategy
    assert query_strategy(plan.with_budget(1), plan.schema).plan.rho == 1
