"""The TopDown engine against its targets. Name the parts to run, or run them all.

solver   a whole run of Rhode Island against cvxpy on the block level alone, on one core
plans    every other plan against cvxpy, which solves one family in five below the tracts
command  the whole command, with and without compilation
pooled   the other estimators' time
schema   Rhode Island on the 467,712 cells of 2019
stages   where the time of a run of 600,000 blocks goes, and what its noise alone costs
scale    from file to file, from 60,000 blocks to the nation
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits
from timing import DATA, timed, timed_command

from censusdp import topdown
from censusdp.core.compiled import large_kernel
from censusdp.topdown.engine.descent import Descent
from censusdp.topdown.model.measurement import as_run_key, measure
from censusdp.topdown.solvers.family import pose_family
from censusdp.topdown.solvers.fast import FastSolver
from censusdp.topdown.solvers.fitting import fit
from censusdp.topdown.solvers.reference import ReferenceSolver
from censusdp.topdown.sparse import row_range

RHODE_ISLAND = DATA / "census" / "ri2010.pl.zip"


def reference_seconds(truth, plan, levels, every):
    """cvxpy's time on the last levels, under the parents that the fast solver published."""
    prepared = topdown.Simulation.of(truth, plan, fill=False).prepared
    tree, fast = prepared.tree, Descent(as_run_key(1), FastSolver())
    slow, seconds = Descent(fast.run_key, ReferenceSolver(prepared.counts.schema)), 0.0
    for depth in range(len(tree.levels) - 1 - levels, len(tree.levels) - 1):
        parents = fast.descend((tree.down_to(depth), fast.root(tree).rows)).rows
        pair, families = tree.down_to(depth + 1), len(tree.levels[depth].codes)
        chosen = range(every // 2, families, every)
        tasks = [(pair.branch(depth, f, f + 1), row_range(parents, f, f + 1)) for f in chosen]
        slow.descend(tasks[0])
        taken = timed(lambda tasks=tasks: [slow.descend(task) for task in tasks])
        seconds += taken.cpu * families / len(tasks)
    return seconds


def against_reference(plans, levels, every, target):
    truth = topdown.read(RHODE_ISLAND)
    for plan in plans:
        counts = topdown.read(RHODE_ISLAND, universe="housing") if "housing" in plan else truth
        with threadpool_limits(1):
            ours = timed(lambda c=counts, p=plan: topdown.run(c, p, 1, workers=1, fill=False), 5)
            theirs = reference_seconds(counts, plan, levels, every)
        ratio = f"{theirs / ours.cpu:.0f}x (target {target}x)"
        print(f"{plan:<24}{ours}   cvxpy {theirs:6.1f} s CPU   {ratio}", flush=True)


def solver(_):
    against_reference(["2020-production"], levels=1, every=1, target=100)


def plans(_):
    others = [
        n for n in topdown.plan_names() if n[0] == "2" and n != "2020-production" and "dhc" not in n
    ]
    against_reference(others, levels=2, every=5, target=50)


def completed(_):
    truth = topdown.read(RHODE_ISLAND)
    for plan in ("2020-production", "2020-05", "2019-10"):
        topdown.run(truth, plan, 1, level="state")  # loads the compiled code
        print(f"{plan:<24}{timed(lambda p=plan: topdown.run(truth, p, 1, workers=1))}", flush=True)


def command(folder):
    words = "run", RHODE_ISLAND, "--seed", 1, "--out", folder / "private.parquet"
    cache = {"NUMBA_CACHE_DIR": str(folder / "cache")}
    print("first run, compiling    ", timed_command(*words, **cache))
    print("later runs              ", min(timed_command(*words, **cache) for _ in range(3)))
    print("--help                  ", min(timed_command("--help") for _ in range(3)))


def pooled(_):
    truth, seconds = topdown.read(RHODE_ISLAND), []
    for name in ("bureau", "pooled", "shrunk"):
        taken = timed(lambda n=name: topdown.run(truth, seed=1, estimator=n, workers=1), repeats=3)
        seconds.append(taken.cpu)
        print(f"{name:<24}{taken}   {taken.cpu / seconds[0]:.1f}x (target at most 5x)")


def schema(folder):
    words = "run", RHODE_ISLAND, "--plan", "2019-10", "--fill", "--seed", 1
    taken = timed_command(*words, "--out", folder / "full.parquet")
    print(f"467,712 cells           {taken}   (target 120 s, 4 GB)")


@large_kernel("Compiling the first steps of the solver.")
def first_steps(design, stage, nodes, key, parents, starts, fits):
    """Draw each family's noise and state its problem; and perhaps fit it."""
    offsets, cells, counts = parents
    place, settled = np.full(len(design.slot), -1, np.int32), 0
    for f in range(len(starts) - 1):
        own, first, last = slice(offsets[f], offsets[f + 1]), starts[f], starts[f + 1]
        if last - first > 1 and len(cells[own]):
            parent = counts[own].astype(np.float64)
            family = pose_family(design, stage, nodes, key, first, last, cells[own], parent, place)
            settled += fit(family)[1] if fits else 1
    return settled


def stages(folder):
    file, key, steps = folder / "truth.parquet", as_run_key(1), Counter()
    topdown.write(topdown.synth(600_000, 11), file)
    topdown.write(topdown.run(topdown.synth(50, 1), seed=1), folder / "private.parquet")
    read = timed(lambda: topdown.read(file))
    ready = timed(lambda: topdown.Simulation.of(read.result))
    tree, descent = ready.result.prepared.tree, Descent(key, FastSolver())
    rows, levels, noise = descent.root(tree).rows, {}, 0.0
    for depth, level in enumerate(tree.levels[1:]):
        pair = tree.down_to(depth + 1).branch(depth, 0, len(rows[0]) - 1)
        given = level.design, *level.stages, level.nodes, key, rows, tree.levels[depth].starts
        posed, fitted = (timed(lambda g=given, f=f: first_steps(*g, f), 2).cpu for f in (0, 1))
        whole = timed(lambda task=(pair, rows): descent.descend(task), 2)
        steps.update(
            {"noise and posing": posed, "fitting": fitted - posed, "rounding": whole.cpu - fitted}
        )
        rows, levels[level.name], some = whole.result.rows, whole.cpu, min(len(level.codes), 5000)
        every = np.arange(len(level.design.salt), dtype=np.int32)
        drawn = level.design, level.nodes, key, 0, some, every, every
        noise += timed(lambda d=drawn: measure(*d), 2).cpu * len(level.codes) / some
    run = timed(lambda: ready.result.run(1, workers=1))
    written = timed(lambda: topdown.write(run.result, folder / "private.parquet"))
    rest = max(run.cpu - sum(levels.values()), 0)
    steps = {"reading": read.cpu, "preparing": ready.cpu, **steps, "joining": rest}
    steps["writing"] = written.cpu
    seconds = sum(steps.values())
    for name, own in (steps | levels).items():
        print(f"{name:<24}{own:8.3f} s CPU {own / seconds:5.0%}")
    print(f"all of it: {seconds:.2f} s. Drawing every cell's noise and no more: {noise:.2f} s")


def scale(folder):
    """The command's time includes starting Python, and the call's does not."""
    truth, private = folder / "truth.parquet", folder / "private.parquet"
    each = []
    for blocks, repeats in [(60_000, 3), (600_000, 1), (5_900_000, 1)]:
        timed_command("synth", "--blocks", blocks, "--seed", 11, "--out", truth)
        taken = timed_command("run", truth, "--seed", 1, "--out", private)
        call = timed(lambda: topdown.write(topdown.run(topdown.read(truth)), private), repeats)
        each.append(1e6 * np.array([taken.wall, call.wall]) / blocks)
        rates = "us a block: {:.1f} by command, {:.1f} by call".format(*each[-1])
        print(f"{blocks:>9,} blocks        {taken}   {rates}", flush=True)
    spreads = np.max(each, axis=0) / np.min(each, axis=0) - 1
    print("spread of time a block: {:.0%} by command, {:.0%} by call".format(*spreads))
    print("targets: the nation in 300 s and 8 GB; a spread within 30%")


if __name__ == "__main__":
    every = solver, plans, completed, command, pooled, schema, stages, scale
    parts = {part.__name__: part for part in every}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            print(f"--- {name}", flush=True)
            parts[name](Path(scratch))
