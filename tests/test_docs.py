"""The manual is true: its examples print what it shows, and its links and reference are whole.

With CENSUSDP_REWRITE=1, an example's real output replaces a stale one in its page.
"""

import doctest
import importlib
import inspect
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from contextlib import redirect_stdout
from html import unescape
from pathlib import Path
from typing import Protocol

import click
import pandas as pd
import pytest
from pydantic import BaseModel

import censusdp
from censusdp.cli import main

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
PROSE = sorted({*MANUAL, *ROOT.glob("*.md")})
PACKAGES = sorted(set(censusdp.__all__) - {"InputError"})
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
EXAMPLE = re.compile(
    r"^```(?P<language>python|console|toml)\n(?P<code>.*?)^```\n"
    r"(\n```text\n(?P<shown>.*?)^```\n)?",
    re.MULTILINE | re.DOTALL,
)
COMMAND = re.compile(r"^\$ (?P<line>(.*\\\n)*.*)\n(?P<shown>((?!\$ ).*\n)*)", re.MULTILINE)
SIMULATES = re.compile(
    r"topdown\.run|Simulation|study\.\w+\(|post_process|--topdown"
    r"|censusdp (run|study|demo|budget|intervals|postprocess|microdata)|microdata\.\w+\("
)
UNSTEADY = [
    (r"(?<=\.\d{4})\d{6,}", "..."),  # the last digits of a float
    (r"(?<=[ (])[\d.]+(?= s[.)])", "..."),  # a timing
]


def pages(paths):
    return pytest.mark.parametrize("page", paths, ids=lambda p: p.relative_to(ROOT).as_posix())


def to_show(printed, shown, figure):
    """What a page should show: what it does, if that is true. "..." stands for any text."""
    printed = "".join(f"{line.rstrip()}\n" for line in printed.rstrip().splitlines())
    if re.fullmatch(".*".join(map(re.escape, shown.split("..."))), printed, re.DOTALL):
        return shown
    kept = re.split(r"(?<!\d)\.\.\.", shown)
    parts = (figure.pattern.join(map(re.escape, figure.split(part))) for part in kept)
    if found := re.fullmatch(".*?".join(f"({part})" for part in parts), printed, re.DOTALL):
        printed = "...".join(found.groups())  # Only figures differ, so the same text is left out.
    for pattern, mark in UNSTEADY:
        printed = re.sub(pattern, mark, printed)
    return printed


def run_command(line, cli):
    """What ``head -n N FILE`` prints, or a ``censusdp`` command, which may end in ``> FILE``."""
    match shlex.split(line.replace("\\\n", " "), comments=True):
        case ["head", "-n", lines, name]:
            return "".join(Path(name).read_text("utf-8").splitlines(keepends=True)[: int(lines)])
        case ["censusdp", *words, ">", name]:
            result = cli(*words)
            Path(name).write_text(result.stdout, encoding="utf-8")
            printed = result.stderr
        case ["censusdp", *words]:
            result = cli(*words)
            printed = result.output
        case _:
            pytest.fail(f"put this in an sh block, which is not run: {line}")
    assert result.exit_code == 0, f"{line}\n{result.output}"
    return printed


def with_true_outputs(text, name, cli, figure):
    """Run a page's examples from top to bottom, and give the page with what they print."""
    namespace = {"__name__": "__main__"}

    def command(found):
        shown = to_show(run_command(found["line"], cli), found["shown"], figure)
        return f"$ {found['line']}\n{shown}"

    def example(found):
        language, code = found["language"], found["code"]
        if language == "toml":
            tomllib.loads(code)
            return found[0]
        if language == "console":
            return found[0].replace(code, COMMAND.sub(command, code))
        above = "\n" * text.count("\n", 0, found.start("code"))
        with redirect_stdout(io.StringIO()) as printed:
            exec(compile(above + code, name, "exec", dont_inherit=True), namespace)
        shown = to_show(printed.getvalue(), found["shown"] or "", figure)
        return f"```python\n{code}```\n" + (f"\n```text\n{shown}```\n" if shown else "")

    return EXAMPLE.sub(example, text)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """An empty folder to work in, and tables that print alike in any terminal."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    with pd.option_context("display.width", 100, "display.max_columns", 20):
        yield


@pytest.fixture
def rhode_island(data, tmp_path_factory, monkeypatch):
    """A cache that holds the state's file of 2010, so that an example need not download it."""
    cache = tmp_path_factory.mktemp("cache")
    shutil.copy(data / "census" / "ri2010.pl.zip", cache)
    monkeypatch.setenv("CENSUSDP_CACHE", str(cache))


@pages([page for page in MANUAL if EXAMPLE.search(page.read_text(encoding="utf-8"))])
def test_examples_print_what_the_page_shows(page, cli, scratch, figure, alike, request):
    text = page.read_text(encoding="utf-8")
    assert not re.search(r"^ +```(python|console)", text, re.MULTILINE), "indented, so not run"
    if any('read("RI", year=2010)' in found["code"] for found in EXAMPLE.finditer(text)):
        request.getfixturevalue("rhode_island")
    true = with_true_outputs(text, page, cli, figure)
    if os.environ.get("CENSUSDP_REWRITE"):
        page.write_text(true, encoding="utf-8")
        return
    advice = "if the new output is right, rerun with CENSUSDP_REWRITE=1"
    simulated = False
    for shown, printed in zip(EXAMPLE.finditer(text), EXAMPLE.finditer(true), strict=True):
        simulated = simulated or bool(SIMULATES.search(shown["code"]))
        if not (simulated and alike(shown[0], printed[0])):
            assert shown[0] == printed[0], advice


def test_an_output_that_is_cut_short_stays_so_when_a_figure_changes(figure):
    shown = "Rho falls to 0.75. ...\nWrote 2 files.\n"
    printed = "Rho falls to 0.8. It is 86% as good.\nMore.\nWrote 2 files.\n"
    assert to_show(printed, shown, figure) == shown.replace("0.75", "0.8")
    reworded = printed.replace("falls", "rises")
    assert to_show(reworded, shown, figure) == reworded


def test_only_a_few_figures_of_a_simulation_may_differ(alike):
    shown = "tract 1,204 0.31\nblock   -7 0.50"
    assert alike(shown, "tract 1,204 0.32\nblock 2 0.50")
    assert not alike(shown, "tract 1,904 0.41\nblock 2 0.50")
    assert not alike(shown, "place 1,204 0.31\nblock   -7 0.50")


@pytest.mark.parametrize(
    ("stale", "true"),
    [
        ("```python\nprint(2)\n```\n", "```python\nprint(2)\n```\n\n```text\n2\n```\n"),
        ("```python\npass\n```\n\n```text\n2\n```\n", "```python\npass\n```\n"),
        (
            "```python\nprint(1 / 3)\n```\n\n```text\n0.34...\n```\n",
            "```python\nprint(1 / 3)\n```\n\n```text\n0.3333...\n```\n",
        ),
        (
            "```console\n$ censusdp -h\nusage...\n```\n",
            "```console\n$ censusdp -h\nUsage: censusdp",
        ),
    ],
)
def test_a_missing_or_stale_output_is_noticed(stale, true, cli, figure):
    found = with_true_outputs(stale, "page", cli, figure)
    assert found != stale
    assert found.startswith(true)


def modules_with_examples():
    folders = [path.parent for path in ROOT.glob("*/__init__.py")]
    for path in [ROOT / "__init__.py", *(p for folder in folders for p in folder.rglob("*.py"))]:
        if ">>> " in path.read_text(encoding="utf-8"):
            parts = path.relative_to(ROOT).with_suffix("").parts
            yield ".".join(("censusdp", *parts)).removesuffix(".__init__")


@pytest.mark.parametrize("name", sorted(modules_with_examples()))
def test_examples_in_docstrings(name, scratch):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    result = doctest.testmod(importlib.import_module(name), optionflags=flags, verbose=False)
    assert result.attempted > 0
    assert result.failed == 0


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """The names that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pages(PROSE)
def test_relative_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The HTML of each page of the built site, by its name."""
    folder = tmp_path_factory.mktemp("site")
    build = [sys.executable, "-m", "mkdocs", "build", "--strict", "-f", ROOT / "mkdocs.yml"]
    run = subprocess.run([*build, "-d", folder], cwd=folder, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return {
        path.relative_to(folder).with_suffix("").as_posix(): path.read_text(encoding="utf-8")
        for path in folder.rglob("*.html")
    }


def letters(text):
    return re.sub(r"[\W_]", "", text)


def without_tags(html):
    return unescape(re.sub(r"<[^>]*>", "", html))


def entry(html, path):
    """The text under one heading of the reference."""
    _, found, rest = html.partition(f' id="{path}"')
    assert found, f"{path} is not in the reference"
    return without_tags(re.split(r"<h\d", rest.partition(">")[2])[0])


def public_things(package):
    """Each public name of a package, and each method that its classes define."""
    for name in package.__all__:
        thing = getattr(package, name)
        yield f"{package.__name__}.{name}", thing
        for word, member in vars(thing).items() if inspect.isclass(thing) else ():
            is_method = inspect.isfunction(member) or isinstance(member, classmethod | staticmethod)
            is_field = word in inspect.get_annotations(thing)
            if is_method and not is_field and not word.startswith(("_", "model_")):
                yield f"{package.__name__}.{name}.{word}", getattr(thing, word)


def defaults(thing):
    """The default of each argument, or ``...`` if it has none."""
    if inspect.isclass(thing) and issubclass(thing, BaseModel):
        fields = thing.model_fields.items()
        return {f.alias or name: ... if f.is_required() else f.default for name, f in fields}
    if inspect.isclass(thing) and (Protocol in thing.__bases__ or issubclass(thing, Exception)):
        return {}
    given = inspect.signature(thing).parameters.values()
    named = [p for p in given if p.name != "self" and p.kind != p.VAR_KEYWORD]
    return {p.name: ... if p.default is p.empty else p.default for p in named}


@pytest.mark.parametrize("name", PACKAGES)
def test_the_reference_gives_each_signature_default_and_docstring(name, site):
    for path, thing in public_things(getattr(censusdp, name)):
        text = entry(site[f"reference/{name}"], path)
        if not (inspect.isclass(thing) or inspect.isroutine(thing)):
            continue
        opening = re.split(r"[$\[\n]", thing.__doc__ or "")[0]
        assert letters(opening) in letters(text), path
        assert opening or path.count(".") > 2, f"{path} has no docstring"
        for argument, default in defaults(thing).items():
            found = re.search(rf"[(,]\s*\*?{argument}\b(:[^=]*)?(=\s*(?P<value>[^,)\n]*))?", text)
            assert found, f"{path} lacks {argument}"
            if isinstance(default, str | int | float | None) and "," not in repr(default):
                shown = eval(found["value"], {"inf": float("inf")})
                assert shown == default, f"{path} misstates {argument}"


@pytest.mark.parametrize("name", PACKAGES)
def test_the_reference_shows_only_what_is_public(name, site):
    html = site[f"reference/{name}"]
    shown = re.findall(rf'<h2 id="censusdp\.{name}\.(\w+)"', html)
    assert sorted(shown) == sorted(getattr(censusdp, name).__all__)
    assert re.findall(r'<h\d id="censusdp[\w.]*\.(?:_|model_)\w+"', html) == []


def commands(command, name):
    yield name, command
    if isinstance(command, click.Group):
        for word, inner in command.commands.items():
            yield from commands(inner, f"{name}-{word}")


def test_the_reference_gives_every_command_and_option(site):
    for name, command in commands(main, "censusdp"):
        text = entry(site["reference/commands"], name)
        options = [p for p in command.params if isinstance(p, click.Option) and not p.hidden]
        assert [p.opts[0] for p in options if p.opts[0] not in text] == [], name


def test_every_formula_is_drawn(site):
    assert "<mfrac>" in site["indices"]
    for name, html in site.items():
        text = without_tags(re.sub(r"<(code|script)\b.*?</\1>", "", html, flags=re.DOTALL))
        assert re.findall(r"\\[A-Za-z(\[]+|\$\$|\$[A-Za-z]", text) == [], name


def test_the_site_asks_nothing_of_the_network(site):
    for name, html in site.items():
        assert not re.search(r'<(script|link|img)\b[^>]*"(https?:)?//', html), name
