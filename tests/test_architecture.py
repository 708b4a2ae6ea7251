"""Imports run downward, are declared, and are put off until they are needed."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from importlib.util import resolve_name
from pathlib import Path

import networkx as nx
import pytest

from censusdp import microdata, topdown

ROOT = Path(__file__).parents[1]
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
LAYERS = [
    {"core"},
    {"tabular"},
    {"geography", "mechanisms"},
    {"assignment", "microdata", "segregation", "topdown"},
    {"study"},
    {"cli"},
]
HEIGHTS = {package: height for height, layer in enumerate(LAYERS) for package in layer}
USED_THROUGH_CVXPY = {"osqp", "scs"}


def imports_in(path):
    """Each import in a file, at any depth: its place, its full name, and if it is relative."""
    file = path.relative_to(ROOT)
    parent = ".".join(("censusdp", *file.parent.parts))
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from ((f"{file}:{node.lineno}", alias.name, False) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), parent)
            for alias in node.names:
                yield f"{file}:{node.lineno}", f"{module}.{alias.name}", node.level > 0


def imports(package):
    for path in sorted((ROOT / package).rglob("*.py*")):
        if path.suffix in (".py", ".pyi"):
            yield from imports_in(path)


def loaded_by(code, folder):
    """The modules that a new interpreter holds after it has run some code."""
    script = f"{code}\nimport sys; print(*sys.modules, file=sys.stderr)"
    run = subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return set(run.stderr.split())


def canonical(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def test_every_source_folder_is_installed_and_has_a_layer():
    folders = [path.parent for path in ROOT.glob("*/__init__.py")]
    assert {folder.name for folder in folders} == set(HEIGHTS)
    packages = {
        ".".join(("censusdp", *path.parent.relative_to(ROOT).parts))
        for folder in folders
        for path in folder.rglob("__init__.py")
    }
    assert packages | {"censusdp"} == set(SETTINGS["tool"]["setuptools"]["packages"])


@pytest.mark.parametrize("package", sorted(HEIGHTS))
def test_imports_are_relative_and_run_downward(package):
    allowed = {package} | {other for other in HEIGHTS if HEIGHTS[other] < HEIGHTS[package]}
    allowed.add("__version__")
    wrong = [
        f"{place} imports {name}"
        for place, name, relative in imports(package)
        if name.split(".")[0] in ("censusdp", *HEIGHTS)
        and not (relative and name.split(".")[1] in allowed)
    ]
    assert wrong == []


def module_of(name):
    """The file that an import of this full name runs, through any lazy package."""
    parts = name.split(".")[1:]
    for end in range(len(parts), -1, -1):
        stem = ROOT.joinpath(*parts[:end])
        if end and stem.with_suffix(".py").is_file():
            return stem.with_suffix(".py")
        if (stub := stem / "__init__.pyi").is_file() and end < len(parts):
            sources = {n.split(".")[-1]: n for _, n, _ in imports_in(stub)}
            return module_of(sources[parts[end]]) if parts[end] in sources else stub
        if (stem / "__init__.py").is_file():
            return stem / "__init__.py"
    raise AssertionError(name)


def test_there_is_no_import_circle():
    """Imports inside functions and for type checkers count too."""
    graph = nx.DiGraph(
        (path, module_of(name))
        for package in HEIGHTS
        for path in (ROOT / package).rglob("*.py")
        for _, name, relative in imports_in(path)
        if relative
    )
    assert len(graph) > 100
    assert [sorted(c) for c in nx.strongly_connected_components(graph) if len(c) > 1] == []


@pytest.mark.parametrize(
    ("folder", "barred"),
    [("model", "solvers engine files"), ("solvers", "engine files"), ("engine", "files")],
)
def test_the_engines_layers_run_downward(folder, barred):
    above = tuple(f"censusdp.topdown.{name}." for name in barred.split())
    assert [at for at, name, _ in imports(f"topdown/{folder}") if name.startswith(above)] == []


def test_the_package_opens_its_parts_on_first_use(tmp_path):
    assert loaded_by("import censusdp; censusdp.InputError", tmp_path) & {"numpy"} == set()
    assert "censusdp.topdown.counts" in loaded_by(
        "import censusdp; censusdp.topdown.Counts", tmp_path
    )


def test_the_libraries_imported_are_the_libraries_declared():
    project = SETTINGS["project"]
    declared = [*project["dependencies"], *project["optional-dependencies"]["cluster"]]
    modules = {name.split(".")[0] for package in HEIGHTS for _, name, _ in imports(package)}
    libraries = modules - {"censusdp", *sys.stdlib_module_names}
    distributions = packages_distributions()
    imported = {canonical(distributions[library][0]) for library in libraries}
    assert imported | USED_THROUGH_CVXPY == set(map(canonical, declared))


def test_help_loads_no_numerical_library(tmp_path):
    code = "from censusdp.cli import main; main(['--help'], standalone_mode=False)"
    loaded = loaded_by(code, tmp_path)
    assert "censusdp.cli.topdown" in loaded
    assert loaded & {"numpy", "pandas", "numba"} == set()


LIBRARIES = {"numba", "pydantic", "matplotlib", "jinja2", "opendp", "networkx", "requests"}
LIBRARIES |= {"shapely", "geopandas", "pyproj", "cvxpy", "piqp", "highspy", "statsmodels"}
LIBRARIES |= {"pyarrow.parquet", "scipy.sparse", "scipy.spatial", "scipy.optimize", "scipy.stats"}
COUNTS = "pydantic pyarrow.parquet scipy.sparse"
PEOPLE = "people.csv --column income --bounds 0,200000 --epsilon 1 --out mean.csv"
USES = {
    "synth --blocks 50 --out new.parquet": f"{COUNTS} scipy.spatial",
    "run truth.parquet --out private.parquet": f"{COUNTS} numba",
    "tabulate truth.parquet --level tract": f"{COUNTS} numba",
    "compare truth.parquet truth.parquet": COUNTS,
    "plan show 2020-production": "pydantic",
    "budget noise": "pydantic",
    "study study.toml --out results": f"{COUNTS} numba matplotlib jinja2",
    "segregation tracts.csv --groups white,black": "pydantic numba",
    "assign urban tracts.csv --out urban.csv": "pydantic",
    "assign urban tracts.csv --epsilon 1 --out noisy.csv": "pydantic scipy.sparse",
    f"microdata mean {PEOPLE}": "opendp",
    "microdata suppress people.csv --keys sex,race --k 5 --out kept.csv": "",
}


@pytest.fixture(scope="module")
def small_files(tmp_path_factory):
    folder, truth = tmp_path_factory.mktemp("small"), topdown.synth(300, seed=1)
    topdown.write(truth, folder / "truth.parquet")
    tracts = truth.group_table(["white", "black"], "tract")[["geoid", "white", "black"]]
    tracts.assign(population=2 * tracts["white"], housing_units=tracts["white"]).to_csv(
        folder / "tracts.csv", index=False
    )
    microdata.example_records(200, seed=1).to_csv(folder / "people.csv", index=False)
    study = 'replicates = 2\ntruth = "truth.parquet"\nscenarios = ["2020-production"]\n[[counts]]'
    (folder / "study.toml").write_text(study)
    return folder


@pytest.mark.parametrize("command", USES)
def test_a_command_loads_no_library_that_it_does_not_use(small_files, command):
    code = f"from censusdp.cli import main; main({command.split()}, standalone_mode=False)"
    assert loaded_by(code, small_files) & LIBRARIES <= set(USES[command].split())


def test_segregation_does_not_load_the_engine(tmp_path):
    loaded = loaded_by("from censusdp import segregation; segregation.measure", tmp_path)
    assert "censusdp.segregation" in loaded
    assert loaded & {"censusdp.topdown", "censusdp.study", "cvxpy"} == set()
