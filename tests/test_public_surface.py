"""What users may rely on. After a release, lines may be added to public_surface.txt, and none changed or removed."""

import dataclasses
import enum
import importlib
import inspect
import pkgutil
import re

import pytest
import typer

import ipw
from ipw._settings import RunConfig
from ipw.cli._main import app
from tests.support.docs import blocks, run_examples
from tests.support.files import ROOT


def public_names():
    modules = ["ipw", *(found.name for found in pkgutil.walk_packages(ipw.__path__, "ipw."))]
    for module in (importlib.import_module(name) for name in modules if "._" not in name):
        defined = [n for n, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
        for name in {*getattr(module, "__all__", ()), *(name for name in defined if not name.startswith("_"))}:
            yield f"{module.__name__}.{name}", getattr(module, name)


def parameters(name, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name != "self":
            bare = parameter.replace(annotation=parameter.empty)
            yield f"{name}({bare})" + (f" at {place}" if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else "")


def members(name, value):
    yield name
    if not inspect.isclass(value):
        yield from parameters(name, value)
    elif dataclasses.is_dataclass(value):
        yield from (f"{name}.{field.name}" for field in dataclasses.fields(value) if not field.name.startswith("_"))
    elif issubclass(value, enum.Enum):
        yield from (f"{name}.{member.name}" for member in value)
    elif "__init__" in vars(value):
        yield from parameters(name, value)
    for member in vars(value) if inspect.isclass(value) and not issubclass(value, enum.Enum) else ():
        if not member.startswith("_"):
            yield f"{name}.{member}"
            if inspect.isroutine(method := getattr(value, member)):
                yield from parameters(f"{name}.{member}", method)


def flags(path, command):
    yield path
    for parameter in command.params:
        yield from (f"{path} {flag}" for flag in [*parameter.opts, *parameter.secondary_opts] if flag.startswith("-"))
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from flags(f"{path} {name}", subcommand)


def surface():
    lines = {line for name, value in public_names() for line in members(name, value)}
    lines |= {f"setting {field.name}" for field in dataclasses.fields(RunConfig)}
    for package in ("agents", "datasets", "scoring", "tools", "telemetry.sensors"):
        lines |= {f"built-in {package} {name}" for name in importlib.import_module(f"ipw.{package}")._BUILT_IN}
    return sorted(lines | set(flags("ipw", typer.main.get_command(app))))


def quoted(page):
    return set(re.findall(r"`([\w. ]+)`", (ROOT / page).read_text()))


def test_the_surface_is_the_pinned_one():
    assert surface() == (ROOT / "tests/public_surface.txt").read_text().splitlines()


def test_the_manual_lists_every_public_name_and_no_other():
    assert {name for name in quoted("docs/api.md") if name.startswith("ipw.")} == set(dict(public_names()))


@pytest.mark.slow
def test_the_manual_explains_every_column_and_its_example_runs(run, tmp_path, capsys):
    run(max_queries=4).path.rename(tmp_path / "results/RUN")
    results = run_examples("docs/columns.md")["run"]
    assert {*results.queries, *results.spans, *results.summary} <= quoted("docs/columns.md")
    assert capsys.readouterr().out.endswith("0.0 of the energy went on wrong answers\n")


@pytest.mark.slow
def test_the_readmes_example_runs(server, capsys):
    (example,) = blocks("README.md", "python")
    exec(example.replace('"local"', f'"m", base_url="{server.url}", idle_seconds=0'), names := {})
    assert names["results"].queries.correct.sum() == 5 and "'value':" in capsys.readouterr().out


def test_every_link_of_the_manual_leads_somewhere():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text())]
    for page, link in links:
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), (page.name, link)
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], link
    assert {page.name for page in pages[1:]} <= {link.removeprefix("docs/") for page, link in links if page == pages[0]}


def test_the_tour_of_the_code_names_what_is_there():
    page = (ROOT / "docs/architecture.md").read_text()
    stops = re.findall(r"(?m)^\| \d+ \| `(\S+)`, `(?:\w+\.)?(\w+)`", page)
    assert len(stops) > 10 and all(f"def {name}(" in (ROOT / "ipw" / file).read_text() for file, name in stops)
    assert all((ROOT / "ipw" / file).exists() for file in re.findall(r"`((?!tests)\w+/[\w/]+\.py)`", page))
