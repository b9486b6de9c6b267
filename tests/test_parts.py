"""The manual's five parts, as a package that is installed outside the checkout."""

import json
import os
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

import ipw
from ipw.errors import UsageError
from ipw.scoring import Case, Verdict, find_scorer
from tests.support.docs import blocks
from tests.support.server import call, fail, observations, question_of, say

MODULES = {block.split()[1]: block for block in blocks("docs/parts.md", "python")}


def install(site, name, groups):
    """What an installer leaves of a package's metadata."""
    (info := site / f"{name.replace('-', '_')}-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    sections = (f"[{group}]\n" + "".join(f"{k} = {v}\n" for k, v in own.items()) for group, own in groups.items())
    (info / "entry_points.txt").write_text("".join(sections))


@pytest.fixture
def site(tmp_path_factory, monkeypatch):
    """Beside it lies a package of which every part is broken, which must stop nothing."""
    folder, project = tmp_path_factory.mktemp("site"), tomllib.loads(*blocks("docs/parts.md", "toml"))["project"]
    install(folder, project["name"], project["entry-points"])
    install(folder, "rotten", dict.fromkeys(project["entry-points"], {"bad": "rotten:part"}))  # noqa: RUF024
    for name, text in (MODULES | {"rotten.py": "raise RuntimeError('no driver,\\nand no manual')"}).items():
        (folder / name).write_text(text)
    Path("npu").mkdir()
    Path("npu/power1_input").write_text("7000000\n")
    monkeypatch.syspath_prepend(folder)
    yield folder
    for name in MODULES:
        sys.modules.pop(name.removesuffix(".py"), None)


def adding(request):
    """It is one out at the second question, which is within 1%."""
    if seen := observations(request):
        return say(f"That makes {int(seen[0]) + (int(seen[0]) == 2002)}.")
    number = int(question_of(request).split()[2])
    return call("add", a=number, b=number)


def test_each_part_takes_15_lines_or_fewer():
    assert len(MODULES) == 5 and max(len(text.splitlines()) for text in MODULES.values()) <= 15


@pytest.mark.slow
@pytest.mark.parametrize("agent", [["--tool", "add"], ["--agent", "adding"]])
def test_a_run_uses_them_by_name(site, server, main, agent):
    server.script = adding
    named = ["--dataset", "sums", "--split", "hard", "--scorer", "near", "--sensors", "npu", *agent]
    ended = main(
        "run", "--model=m", f"--base-url={server.url}", "--idle-seconds=0", "--max-queries=2", "--json", *named
    )
    assert ended.returncode == 0 and "rotten" not in ended.stderr, ended.stderr
    results = ipw.load(json.loads(ended.stdout)["path"])
    queries = results.queries
    assert queries.answer.tolist() == ["2000", "2003"] and queries.correct.all() and set(queries.tool_calls) == {1}
    assert queries.joules.tolist() == queries.npu0_joules.tolist() == pytest.approx(7 * queries.seconds, rel=0.01)
    assert (results.summary["scorer"], results.summary["energy_source"]) == ("near", "measured")
    assert results.record["versions"]["lab-parts"] == "1.0" and "rotten" not in results.record["versions"]


def test_a_datasets_own_scorer_and_tools_outlast_a_resume(site, server, run):
    with (site / "sums.py").open("a") as file:
        file.write('SUMS = Dataset("Sums.", read, scorer="near:score", tools=["add"], splits=["easy"])')
    server.script = adding
    folder = run(dataset="sums").path
    (folder / "scores.jsonl").unlink()
    assert ipw.resume(folder).queries.correct.tolist() == [True, True]


@pytest.mark.slow
def test_a_run_does_not_go_on_with_another_version_of_a_part(site, server, run):
    server.script = [fail(400, "no")]
    folder = run(dataset="sums").path
    (metadata := site / "lab_parts-1.0.dist-info/METADATA").write_text(metadata.read_text().replace("1.0", "2.0"))
    with pytest.raises(UsageError, match=r"from lab-parts 1\.0 to lab-parts 2\.0"):
        ipw.resume(folder, retry_errors=True)


def test_a_changed_question_is_the_one_that_is_asked(site, server, run):
    with (site / "sums.py").open("a") as file:
        file.write(
            'import dataclasses\nSUMS = Dataset("", lambda: [dataclasses.replace(Question("1", "a"), text="b")])'
        )
    server.script = [say("1")]
    run(dataset="sums")
    assert question_of(server.requests[0]) == "b"


def test_a_file_of_several_agents_may_name_an_installed_one(site, server, run):
    Path("a.yaml").write_text("instructions: Be brief.\nagents: {one: {}, two: {agent: adding}}\ndataset: sums\n")
    server.script = adding
    assert run(config="a.yaml", agent="two", max_queries=1).queries.correct.all()


@pytest.mark.slow
def test_the_list_shows_where_each_is_from_and_a_line_for_each_that_is_broken(site, command):
    install(site, "twin", {"ipw.tools": {"add": "operator:add", "calculator": "operator:mul"}})
    ended = command("list", env={"PYTHONPATH": os.pathsep.join(filter(None, [str(site), os.getenv("PYTHONPATH")]))})
    listed = [" ".join(line.split()) for line in ended.stdout.splitlines()]
    assert ended.returncode == 0 and {"sums lab-parts 1.0 Small sums.", "calculator ipw Exact arithmetic."} < {*listed}
    assert {line.split()[0] for line in listed if "lab-parts" in line} == {"sums", "near", "add", "adding", "npu"}
    assert any(line.startswith("calculator twin 1.0 Its name is taken; write operator:mul.") for line in listed)
    notes = ended.stderr.splitlines()
    assert len(notes) == 5 and all("package rotten: RuntimeError: no driver, and no manual." in n for n in notes)


@pytest.mark.parametrize("setting", ["dataset", "scorer", "tools", "agent", "sensors"])
def test_a_broken_part_that_is_named_stops_the_run_in_one_line(site, run, setting):
    with pytest.raises(UsageError, match=r"\ACannot load the \w+ 'bad' of the package rotten: .*\Z"):
        run(**{setting: "bad"})


def test_a_name_that_two_packages_have_is_refused_and_a_slip_is_pointed_out(site, run):
    with pytest.raises(UsageError, match="Did you mean 'near'"):
        run(scorer="naer")
    install(site, "twin", {"ipw.scorers": {"near": "operator:eq"}})
    with pytest.raises(UsageError, match=r"lab-parts and twin both have a scorer 'near'\. Write near:score or"):
        run(scorer="near")


def strict(case, exactly=True):
    return case.reply == case.expected


def annotated(given: Case, unused=0):
    return given.question == "Why?"


@pytest.mark.parametrize(
    ("scorer", "verdict"),
    [
        (lambda case: "So" in case.reply, Verdict("7", True)),
        (strict, Verdict("7", False)),
        (annotated, Verdict("7", True)),
        (lambda answer, expected=None: answer == expected, Verdict("7", True)),
        (lambda case: 0.5, Verdict("7", False, score=0.5)),
        (lambda case: Verdict(7, np.True_, score=np.float32(1)), Verdict("7", True, score=1.0)),
        (lambda case: Verdict(None, True), Verdict("7", True)),
        (lambda case: Verdict("8", False, "it is odd"), Verdict("8", False)),
        (lambda case: Verdict("7", None, "no licence"), Verdict("7", None, "ValueError: no licence")),
    ],
)
def test_a_scorer_of_one_parameter_gets_the_case(scorer, verdict):
    given = find_scorer(scorer).verdict("Why?", "So.\nFINAL ANSWER: 7", "7")
    assert given == verdict and type(given.correct) is type(verdict.correct)


@pytest.mark.parametrize("result", [Verdict("7", "no"), Verdict("7", True, score=5), Verdict("7", None)])
def test_a_verdict_that_makes_no_sense_leaves_the_query_unscored(result):
    given = find_scorer(lambda case: result).verdict("Why?", "7", "7")
    assert given.correct is None and given.error
