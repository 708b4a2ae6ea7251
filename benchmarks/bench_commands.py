"""Every command and its Python call, at a usual size and at ten times that.

The usual size is 20,000 blocks (a small state) or 20,000 records, drawn with a seed that nothing
was tuned on. Both clocks include reading the input. Give words to time only the jobs that hold them.
`fetch` is left out, since it times the network.
"""

# ruff: noqa: E501  (a command reads best on one line)

import shlex
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
from timing import timed, timed_command

from censusdp import assignment, mechanisms, microdata, segregation, study, topdown
from censusdp.topdown import read

USUAL, SEED = 20_000, 20270102
RACES, KEYS, MONEY = ["white", "black"], ["area", "sex", "race", "age"], (0, 200_000)
TRACTS = study.CountErrors(levels=["tract"], queries=["total"])
STUDY = """
replicates = 5
truth = "truth.parquet"
scenarios = [{ plan = "2020-production" }]
counts = [{ levels = ["tract"], queries = ["total", "race=black"] }]
segregation = [{ groups = ["white", "black"], by = "cbsa" }]
"""
OUTCOMES = """
replicates = 5
truth = "truth.parquet"
scenarios = [{ plan = "2020-production" }]
counts = [{ levels = ["block_group"], queries = ["total"], against = ["diversity"] }]
ratios = [{ levels = ["tract"], ratios = ["black/total"] }]
rates = [{ events = "events.csv", count = "deaths" }]
regression = [{ level = "block_group", columns = "events.csv", votes = "yes/yes+no", groups = "black" }]
"""
PLANS = """
replicates = 5
truth = "tenth.parquet"
scenarios = [{ plan = "2020-production" }]
districts = [{ random = 100, seats = 8 }]
"""
RULES = """
rule = [{ name = "rare", when = { fewer_than = 10, same = ["area", "race"] }, remove = ["race"] }]
"""
DISPARITY = """
replicates = 10
model = { outcome = "income", group = "race", reference = "White", controls = ["age", "sex"] }
protection = [{ method = "rules", rules = "rules.toml" }]
"""
TEXTS = {"study": STUDY, "outcomes": OUTCOMES, "plans": PLANS}
TEXTS |= {"rules": RULES, "disparity": DISPARITY}


def write_inputs(size):
    rng, truth = np.random.default_rng(SEED), topdown.synth(size, SEED)
    private = topdown.run(truth, seed=1)
    topdown.write(truth, "truth.parquet")
    topdown.write(private, "private.parquet")
    topdown.write(truth, "records.csv", "ppmf")
    topdown.write(topdown.synth(size // 10, SEED), "tenth.parquet")
    topdown.write_measurements(read("tenth.parquet"), "noisy", seed=1)
    blocks = study.race_table(truth, RACES, "block")[["geoid", *RACES]]
    blocks = blocks.assign(population=truth.tabulate()["count"], **truth.areas[["lat", "lon"]])
    blocks.assign(housing_units=truth.units[:, 0]).to_csv("blocks.csv", index=False)
    chances = {"deaths": 0.01, "yes": 0.3, "no": 0.3}
    events = {name: rng.binomial(blocks["population"], p) for name, p in chances.items()}
    blocks[["geoid"]].assign(**events).to_csv("events.csv", index=False)
    plan = {"geoid": blocks["geoid"], "district": blocks["geoid"].str[:5]}
    one_state = blocks["geoid"].str[:2] == blocks["geoid"][0][:2]
    pd.DataFrame(plan).assign(population=blocks["population"])[one_state].to_csv(
        "plan.csv", index=False
    )
    topdown.write(topdown.synth(size, SEED, schema="section203"), "section203.parquet")
    children = rng.integers(20, 20_000, size // 2)
    geoids = [f"{state}{n:05}" for state in ("06", "48") for n in range(size // 4)]
    districts = {"geoid": geoids, "children": children, "poor": rng.binomial(children, 0.15)}
    pd.DataFrame(districts).to_csv("schools.csv", index=False)
    states = {"state": [f"S{n}" for n in range(size // 400)]}
    pd.DataFrame(states).assign(population=rng.integers(10**5, 10**7, size // 400)).to_csv(
        "states.csv", index=False
    )
    people = microdata.example_records(size, SEED)
    people.to_csv("people.csv", index=False)
    words = "microdata synthesize people.csv --columns income --size 3 --copies 2 --out copies.csv"
    timed_command(*words.split())
    for name, text in TEXTS.items():
        Path(f"{name}.toml").write_text(text)


def on_people(function, *arguments, **options):
    return lambda: function(microdata.read_records("people.csv"), *arguments, **options)


def jobs(size):
    """Each command's words, without its output, and the Python that does the same."""
    spatial = {"by": "county", "bandwidth": 1000, "lat": "lat", "lon": "lon"}
    income = "people.csv --column income --bounds 0,200000 --epsilon 1"
    regression = {"bounds": {"income": MONEY, "age": (18, 70)}, "epsilon": 1}
    return {
        f"synth --blocks {size}": lambda: topdown.write(topdown.synth(size), "out.parquet"),
        "run truth.parquet": lambda: topdown.write(
            topdown.run(read("truth.parquet")), "out.parquet"
        ),
        "run records.csv --format ppmf": lambda: topdown.write(
            topdown.run(read("records.csv")), "out.csv", "ppmf"
        ),
        "run tenth.parquet --plan 2020-dhc": lambda: topdown.write(
            topdown.run(read("tenth.parquet"), "2020-dhc"), "out.parquet"
        ),
        "run truth.parquet --swap 0.02": lambda: topdown.write(
            topdown.swap(read("truth.parquet"), 0.02), "out.parquet"
        ),
        "measure tenth.parquet": lambda: topdown.write_measurements(read("tenth.parquet"), "out"),
        "postprocess noisy": lambda: topdown.read_measurements("noisy").post_process(),
        "tabulate private.parquet --level tract --by hispanic,race": lambda: read(
            "private.parquet"
        ).tabulate("tract", ["hispanic", "race"]),
        "compare truth.parquet private.parquet": lambda: topdown.compare(
            read("truth.parquet"), read("private.parquet")
        ),
        "plan show 2020-production": lambda: topdown.noise_table(
            topdown.load_plan("2020-production")
        ),
        "segregation blocks.csv --groups white,black --by county": lambda: segregation.measure(
            "blocks.csv", RACES, by="county"
        ),
        "segregation blocks.csv --groups white,black --by county --bandwidth 1000 --lat lat --lon lon": lambda: (
            segregation.measure("blocks.csv", RACES, **spatial)
        ),
        "segregation blocks.csv --groups white,black --by county --bootstrap --draws 200": lambda: (
            segregation.bootstrap("blocks.csv", RACES, by="county", draws=200)
        ),
        "segregation blocks.csv --groups white,black --by county --test evenness --draws 200": lambda: (
            segregation.null_test("blocks.csv", RACES, by="county", null="evenness", draws=200)
        ),
        "assign title1 schools.csv --epsilon 1": lambda: assignment.simulate(
            assignment.title1("schools.csv"), mechanisms.Laplace(1)
        ).table(),
        "assign urban blocks.csv --epsilon 1": lambda: assignment.simulate(
            assignment.urban_status("blocks.csv"), mechanisms.Laplace(1)
        ).table(),
        "assign districts plan.csv --epsilon 1": lambda: assignment.simulate(
            assignment.district_tests("plan.csv"), mechanisms.Laplace(1)
        ).table(),
        f"assign apportionment states.csv --seats {size // 46} --epsilon 1": lambda: (
            assignment.simulate(
                assignment.apportionment("states.csv", seats=size // 46), mechanisms.Laplace(1)
            ).table()
        ),
        "assign section203 section203.parquet --topdown section203 --replicates 2": lambda: (
            study.topdown_disparity(
                read("section203.parquet"), "section203", "section203", replicates=2
            )
        ),
        "study study.toml": lambda: study.run_study("study.toml", "out"),
        "study outcomes.toml": lambda: study.run_study("outcomes.toml", "out"),
        "study plans.toml": lambda: study.run_study("plans.toml", "out"),
        "budget noise": lambda: study.noise_errors("2020-production"),
        "budget sweep truth.parquet --level tract --query total --rho 1,2 --replicates 2": lambda: (
            study.compare_plans(
                read("truth.parquet"), ["2020-production"], [TRACTS], budgets=[1, 2], replicates=2
            )
        ),
        "budget smallest tenth.parquet --target '90% of tracts within 5' --replicates 3": lambda: (
            study.smallest_budget(read("tenth.parquet"), "90% of tracts within 5", replicates=3)
        ),
        "budget search tenth.parquet --level tract --query total --evaluations 10 --replicates 2": lambda: (
            study.search_allocation(read("tenth.parquet"), [TRACTS], evaluations=10, replicates=2)
        ),
        "intervals private.parquet --level tract --query total --reruns 5": lambda: (
            study.estimate_intervals(read("private.parquet"), [TRACTS], reruns=5)
        ),
        "intervals noisy --level tract --query total": lambda: study.least_squares(
            topdown.read_measurements("noisy"), "tract", "total"
        ),
        "atlas private.parquet --reruns 5": lambda: study.make_atlas(
            read("private.parquet"), reruns=5
        ).write("out"),
        f"microdata mean {income}": on_people(
            microdata.private_mean, "income", bounds=MONEY, epsilon=1
        ),
        f"microdata median {income}": on_people(
            microdata.private_median, "income", bounds=MONEY, epsilon=1
        ),
        f"microdata histogram {income}": on_people(
            microdata.private_histogram, "income", bounds=MONEY, epsilon=1
        ),
        "microdata linear people.csv --outcome income --predictors age --bounds income=0,200000 --bounds age=18,70 --epsilon 1": on_people(
            microdata.private_linear_regression, "income", ["age"], **regression
        ),
        "microdata logistic people.csv --outcome sex --event Female --predictors age --bounds age=18,70 --epsilon 1": on_people(
            microdata.private_logistic_regression,
            "sex",
            ["age"],
            event="Female",
            bounds={"age": (18, 70)},
            epsilon=1,
        ),
        "microdata subsets people.csv --outcome income": on_people(
            microdata.best_subsets, "income"
        ),
        "microdata synthesize people.csv --columns income --size 3 --copies 2": on_people(
            microdata.synthesize, ["income"], size=3, copies=2
        ),
        "microdata utility people.csv copies.csv --synthesized income": on_people(
            microdata.utility_measures, "copies.csv", synthesized=["income"]
        ),
        "microdata risk people.csv copies.csv --known sex,age,area --synthesized income": on_people(
            microdata.risk_measures,
            "copies.csv",
            known=["sex", "age", "area"],
            synthesized=["income"],
        ),
        "microdata suppress people.csv --keys area,sex,race,age --k 5": on_people(
            microdata.local_suppression, KEYS, k=5
        ),
        "microdata aggregate people.csv --columns age,income --k 5": on_people(
            microdata.microaggregate, ["age", "income"], k=5
        ),
        "microdata rules people.csv --rules rules.toml": on_people(
            microdata.apply_rules, "rules.toml"
        ),
        "microdata disparity people.csv disparity.toml": lambda: study.disparity_study_from_file(
            "people.csv", "disparity.toml"
        ),
    }


def output_of(words):
    if words[0] == "plan":
        return []
    if words[0] in ("measure", "study", "atlas") or words[1] == "disparity":
        return ["--out", "out"]
    counts = words[0] in ("synth", "run", "postprocess") and "ppmf" not in words
    suffix = "toml" if words[1] in ("smallest", "search") else "parquet" if counts else "csv"
    return ["--out", f"out.{suffix}"]


def clock(line, call, repeats):
    """Wall seconds of the call and of the command."""

    def afresh(job):
        shutil.rmtree("out", ignore_errors=True)
        return job()

    words = shlex.split(line)
    python = min(afresh(lambda: timed(call)).wall for _ in range(repeats))
    return python, afresh(lambda: timed_command(*words, *output_of(words))).wall


def main(wanted):
    rows = {}
    for size, repeats in [(USUAL, 2), (10 * USUAL, 1)]:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            write_inputs(size)
            for number, (line, call) in enumerate(jobs(size).items()):
                if not wanted or any(word in line for word in wanted):
                    rows.setdefault(number, [line.split(" --")[0]]).extend(
                        clock(line, call, repeats)
                    )
                    print(
                        f"{size:>8,} {line:.90}: {np.round(rows[number][-2:], 2)}", file=sys.stderr
                    )
    table = pd.DataFrame(
        rows.values(), columns=["job", "Python", "command", "Python x10", "command x10"]
    )
    print(table.to_string(index=False, float_format="{:.2f}".format))
    if not wanted:
        with tempfile.TemporaryDirectory() as folder:
            print("demo", timed_command("demo", "--out", Path(folder, "demo")))


if __name__ == "__main__":
    main(sys.argv[1:])
