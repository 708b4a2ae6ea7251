"""Plans as GerryChain, redist and mapping programs give them."""

import json
import zipfile
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from censusdp.core import InputError
from censusdp.geography import read_ensemble

BLOCKS = [f"01001020100100{k}" for k in range(5)]
PLANS = np.array([[1, 1, 2, 2, 2], [1, 2, 2, 2, 1], [2, 1, 1, 2, 2]])
WIDE = pd.DataFrame(PLANS.T, pd.Index(BLOCKS, name="GEOID20"), ["V1", "V2", "V3"])


def held(ensemble):
    assert ensemble.level == "block"
    table = ensemble.table().drop(columns="kind").loc[BLOCKS]
    return table.astype(int).T.to_numpy().tolist()


def partitions(**attributes):
    """What GerryChain gave before version 1: a networkx graph, and a mapping from its nodes."""
    graph = nx.path_graph(5)
    for name, values in attributes.items():
        nx.set_node_attributes(graph, dict(enumerate(values)), name)
    return (SimpleNamespace(graph=graph, assignment=dict(enumerate(plan))) for plan in PLANS)


@pytest.mark.parametrize(
    ("plans", "units"),
    [
        (lambda: WIDE, None),
        (lambda: WIDE.rename_axis(None), None),
        (lambda: WIDE.astype(float).iloc[::-1].reset_index(), None),
        (lambda: WIDE.T, None),
        (lambda: WIDE.assign(TOTPOP=7, county="Autauga", NAME="a block", note="checked"), None),
        (lambda: WIDE.set_axis([10000, 20000, 30000], axis=1), None),
        (lambda: WIDE.reset_index().melt("GEOID20", var_name="draw", value_name="district"), None),
        (lambda: [WIDE[name] for name in WIDE], None),
        (lambda: [WIDE[["V1"]], WIDE[["V2", "V3"]].iloc[::-1]], None),
        (lambda: (WIDE[name].iloc[::-1].to_dict() for name in WIDE), None),
        (lambda: PLANS, BLOCKS),
        (lambda: PLANS.T, pd.Series(BLOCKS).astype(int)),
        (lambda: PLANS.tolist(), WIDE.reset_index()),
        (lambda: [dict(reversed(list(enumerate(plan)))) for plan in PLANS], BLOCKS),
        (lambda: partitions(GEOID20=BLOCKS), None),
        (lambda: partitions(code=BLOCKS), "code"),
    ],
)
def test_plans_in_memory(plans, units):
    assert held(read_ensemble(plans(), units=units)) == PLANS.tolist()


def test_a_gerrychain_partition_whose_nodes_were_renumbered():
    graph = SimpleNamespace(node_data=lambda node: {"GEOID10": BLOCKS[4 - node]})

    class Partition(SimpleNamespace):
        assignment = None
        assignment_vector = property(lambda self: self.plan[::-1])

    chain = [Partition(graph=graph, plan=plan) for plan in PLANS]
    assert held(read_ensemble(chain)) == PLANS.tolist()


def lines(path):
    path.write_text(
        "".join(json.dumps({"assignment": p, "sample": 1}) + "\n" for p in PLANS.tolist())
    )


def as_r_writes(path):
    WIDE.set_axis(range(1, 6)).to_csv(path, quoting=2)


@pytest.mark.parametrize(
    ("name", "write", "needs_units"),
    [
        ("wide.csv", lambda path: WIDE.to_csv(path, sep=";"), False),
        ("zeros.csv", lambda path: WIDE.rename(index=int).to_csv(path), False),
        ("index.csv", lambda path: WIDE.rename_axis(None).to_csv(path), False),
        ("numbered.csv", lambda path: WIDE.reset_index().to_csv(path), False),
        ("wide.parquet", lambda path: WIDE.to_parquet(path), False),
        ("rows.csv.gz", lambda path: WIDE.T.to_csv(path), False),
        ("redist.csv", as_r_writes, True),
        ("pandas.csv", lambda path: pd.DataFrame(PLANS).to_csv(path), True),
        ("bare.csv", lambda path: pd.DataFrame(PLANS).to_csv(path, index=False), True),
        ("savetxt.txt", lambda path: np.savetxt(path, PLANS), True),
        ("array.npy", lambda path: np.save(path, PLANS), True),
        ("chain.jsonl", lines, True),
    ],
)
def test_plans_in_files(tmp_path, name, write, needs_units):
    write(path := tmp_path / name)
    nodes = [{"id": k, "GEOID20": BLOCKS[k]} for k in (4, 0, 1, 2, 3)]
    (graph := tmp_path / "graph.json").write_text(json.dumps({"nodes": nodes}))
    assert held(read_ensemble(path, units=graph if needs_units else None)) == PLANS.tolist()
    if needs_units:
        with pytest.raises(InputError):
            read_ensemble(path)


def test_a_zip_of_block_assignments_in_any_spelling(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "plans.zip", "w") as archive:
        districtr = {"assignment": {b: [d] for b, d in WIDE["V3"].items()}}
        archive.writestr("plan10.json", json.dumps(districtr, indent=1))
        archive.writestr("plan2.txt", WIDE["V2"].map("0{}".format).to_csv(sep="|"))
        archive.writestr("plan1.csv", WIDE["V1"].iloc[::-1].to_csv(header=False))
    ensemble = read_ensemble(path)
    assert held(ensemble) == PLANS.tolist()
    assert list(ensemble.names) == ["plan1", "plan2", "plan10"]


def test_blanks_and_water_are_in_no_district():
    table = pd.DataFrame({"geoid": BLOCKS, "a": ["N", "S", "ZZZ", "", "n"], "b": [0, 0, 1, -1, 1]})
    ensemble = read_ensemble(table)
    labels = np.append(ensemble.labels, "none")[ensemble.districts]
    assert labels.tolist() == [["N", "S", "none", "none", "N"], ["0", "0", "1", "none", "1"]]
    assert read_ensemble(ensemble.table()).table().equals(ensemble.table())


@pytest.mark.parametrize(
    ("plans", "units", "message"),
    [
        (PLANS, None, "does not say which unit"),
        (PLANS, BLOCKS[:4], "3 rows and 5 columns of districts, but 4 units"),
        (PLANS[None], BLOCKS, "3 dimensions"),
        (pd.concat([WIDE, WIDE[:1]]), None, "given twice"),
        (WIDE.assign(share=0.25), None, "0.25' is no district's number"),
        (WIDE.assign(V1=[1, 1, 2, 2, "#REF!"]), None, "is no district's number"),
        ([WIDE["V1"], WIDE["V2"][1:]], None, "plan 2 is not of the same units"),
        (pd.DataFrame({"draw": 1, "district": [1, 2], "pop": 5, "vap": 4}), None, "get_plans"),
        (list(partitions(TOTPOP=range(5))), None, "no GEOID.*TOTPOP"),
        ("plans.rds", None, "get_plans_matrix"),
        ([], None, "no plan"),
        (7, None, "plans are a table"),
    ],
)
def test_what_is_no_ensemble_is_refused(plans, units, message):
    with pytest.raises(InputError, match=message):
        read_ensemble(plans, units=units)


def test_a_numbered_plan_is_never_taken_for_the_total_of_a_census_table(tmp_path):
    names = ["plan001", "plan1001", "plan_2001"]
    table = WIDE.set_axis(names, axis="columns").assign(P0010001=[5, 6, 7, 8, 9])
    table.to_csv(tmp_path / "plans.csv")
    ensemble = read_ensemble(tmp_path / "plans.csv")
    assert (list(ensemble.names), ensemble.unused) == (names, ("P0010001",))
    assert held(ensemble) == PLANS.tolist()
