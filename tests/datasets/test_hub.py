import gzip
import io
import json
from pathlib import Path

import pyarrow
import pytest

from ipw.errors import IpwError, UsageError
from tests.datasets.layouts import FOLDERS, OTHER_CARD, PINNED, SHARDS, card, rows, subset
from tests.support.questions import facts, load, opened, pairs, parquet
from tests.support.server import question_of, say

FILTERED = {"README.md": card(configs=[subset("x", test="q.parquet") | {"filters": [["answer", "==", "1"]]}])}


@pytest.fixture
def serve(hub, monkeypatch):
    hub.serve_the_library(monkeypatch)
    yield lambda files, repository="a/b": hub.files.update({f"{repository}/{name}": files[name] for name in files})
    assert not [path for path in hub.asked if path.startswith("/counter")]


def with_classes(records, **classes):
    import datasets

    features = datasets.Features.from_arrow_schema(pyarrow.Table.from_pylist(records).schema)
    features.update({column: datasets.ClassLabel(names=names) for column, names in classes.items()})
    return parquet(records, features.arrow_schema)


@pytest.mark.parametrize(("files", "part", "given", "split", "wanted", "fingerprint"), PINNED)
def test_a_name_keeps_its_questions_and_its_fingerprint(serve, files, part, given, split, wanted, fingerprint):
    serve(files)
    with opened(f"hf:a/b{part}", split=given) as questions:
        assert [(question.text, question.expected) for question in questions] == wanted
        assert (questions.facts["split"], questions.facts["fingerprint"][:16]) == (split, fingerprint)


def test_a_float32_answer_reads_as_it_was_written(serve):
    schema = pyarrow.schema({"question": pyarrow.string(), "answer": pyarrow.float32()})
    serve({"test.parquet": parquet([{"question": "?", "answer": 0.1}], schema)})
    assert pairs("hf:a/b") == [("?", "0.1")]


@pytest.mark.slow
def test_mmlu_scores_rightly_and_the_run_records_the_commit(serve, hub, run, server):
    def table(*answers):
        row = {"question": "Which?", "subject": "algebra", "choices": ["1", "2", "3", "None"]}
        return with_classes([row | {"answer": answer} for answer in answers], answer=list("ABCD"))

    splits = {"test": table(1, 2, 1), "validation": table(3), "dev": table(0)}
    subsets = [subset(name, **{split: f"{name}/{split}-*" for split in splits}) for name in ("algebra", "all")]
    files = {f"{name}/{s}-00000-of-00001.parquet": splits[s] for s in splits for name in ("algebra", "all")}
    serve(files | {"README.md": card(configs=subsets)}, "cais/mmlu")
    server.script = lambda request: say("So the answer is (B).")

    results = run(agent="simple", dataset="hf:cais/mmlu/all")

    assert "Which?\n\nA. 1\nB. 2\nC. 3\nD. None\n" in question_of(server.requests[-1])
    assert results.queries.correct.tolist() == [True, False, True] and set(results.queries.category) == {"algebra"}
    recorded = json.loads((results.path / "run.json").read_text())["dataset"]
    assert (recorded["subset"], recorded["split"], recorded["commit"]) == ("all", "test", hub.commit("cais/mmlu"))
    assert not list(Path(hub.env["HF_HOME"]).rglob("*.parquet"))
    assert [question.expected for question in load("hf:cais/mmlu/all", split="validation")] == ["D"]
    with pytest.raises(UsageError, match=r"algebra, all.\n.*--subset algebra"):
        load("hf:cais/mmlu")
    with pytest.raises(UsageError, match=r"no subset or data file 'al'. Did you mean 'all'"):
        load("hf:cais/mmlu", subset="al")


@pytest.mark.slow
def test_gsm8k_scores_rightly(serve, run, server):
    worked = [{"question": "How many?", "answer": f"9 * 2 = <<9*2=18>>18\n#### {n}"} for n in ("1,800", "18", "-3")]
    subsets = [subset(name, test=f"{name}/test-*") for name in ("main", "socratic")]
    files = {f"{name}/test-00000-of-00001.parquet": parquet(worked) for name in ("main", "socratic")}
    serve(files | {"README.md": card(configs=subsets)}, "openai/gsm8k")
    server.script = lambda request: say("18 times 100 is that. She has $1800.")
    assert run(agent="simple", dataset="hf:openai/gsm8k/main").queries.correct.tolist() == [True, False, False]


def test_a_revision_is_read_at_its_commit_with_its_attachments(serve, hub):
    serve(FOLDERS)
    hub.tags["v1"] = first = hub.commit("a/b")
    serve({"hard/test.csv": b"q\nchanged\n", "hard/n.txt": b"changed"})
    with opened("hf:a/b", subset="hard", revision="v1") as questions:
        assert [(question.text, Path(question.attachment).read_text()) for question in questions] == [("y", "notes")]
        assert questions.facts["commit"] == first != hub.commit("a/b")
    assert all(f"/resolve/{first}/" in path for path in hub.asked if "/resolve/" in path)


def test_a_card_that_disagrees_with_the_names_is_pointed_out_and_can_be_followed(serve, caplog):
    serve(OTHER_CARD)
    assert pairs("hf:a/b") == [("seen", "1")] and "held.csv. For those, add --subset default" in caplog.text
    assert pairs("hf:a/b", subset="default") == pairs("hf:a/b", split="test") == [("unseen", "2")]


def test_a_card_that_cannot_be_followed_is_pointed_out(serve, caplog):
    serve(FILTERED | {"q.parquet": rows("?")})
    assert pairs("hf:a/b") == [("?", "007")] and "'filters', which ipw does not apply" in caplog.text


def test_packed_text_stays_text_and_arrow_is_streamed(serve):
    serve({"test.csv.gz": gzip.compress(b"question,answer\nNA,007\n")})
    assert pairs("hf:a/b") == [("NA", "007")]
    table = pyarrow.Table.from_pylist([{"question": "NA", "answer": "007"}])
    with pyarrow.ipc.new_stream(data := io.BytesIO(), table.schema) as writer:
        writer.write(table)
    serve({"test/data.arrow": data.getvalue()}, "a/c")
    assert pairs("hf:a/c") == [("NA", "007")]


def classes_card(*names):
    label = {"name": "label", "dtype": {"class_label": {"names": list(names)}}}
    return card(dataset_info={"features": [{"name": "text", "dtype": "string"}, label]})


def test_a_class_is_known_by_its_name(serve):
    serve({"README.md": classes_card("bad", "good"), "test.csv": b"text,label\nReply 0 or 1,1\n"})
    assert pairs("hf:a/b") == [("Reply 0 or 1", "1")]
    serve({"README.md": classes_card("bad", "good"), "test.csv": b"text,label\na,1\nb,bad\nc,-1\n"})
    assert pairs("hf:a/b") == [("a", "good"), ("b", "bad"), ("c", None)]
    serve({"README.md": classes_card("1", "2"), "test.csv": b"text,label\na,1\n"})
    with pytest.raises(UsageError, match="one class's name and another's number"):
        load("hf:a/b")


@pytest.mark.parametrize(("names", "letter"), [("12", "B"), (["first", "second"], "B"), (["no", "yes"], "A")])
def test_a_class_picks_an_option_by_its_place_or_its_text(serve, names, letter):
    serve({"q.parquet": with_classes([{"question": "?", "choices": ["yes", "no"], "label": 1}], label=list(names))})
    assert load("hf:a/b/q.parquet", choices_column="choices")[0].expected == letter


def test_a_local_folder_of_the_same_name_is_not_read(serve):
    serve(OTHER_CARD)
    Path("a/b").mkdir(parents=True)
    Path("a/b/test.csv").write_text("q\nlocal\n")
    assert pairs("hf:a/b", subset="default") == [("unseen", "2")]


def test_a_card_cannot_name_a_file_on_this_machine(serve, tmp_path):
    (tmp_path / "private.csv").write_text("q\nmine\n")
    serve({"README.md": card(configs=[subset("default", test=str(tmp_path / "private.csv"))])})
    with pytest.raises(UsageError, match="card of a/b cannot be followed"):
        load("hf:a/b")


@pytest.mark.parametrize(
    ("files", "name", "settings", "message"),
    [
        ({}, "hf:a", {}, "ORG/NAME"),
        ({}, "hf:a/none", {}, "name is wrong"),
        ({"b.py": b"raise SystemExit"}, "hf:a/b", {}, "no data file"),
        (FOLDERS, "hf:a/b", {}, r"easy, hard.\n.*hf:a/b/easy"),
        (FOLDERS, "hf:a/b/easy", {"subset": "hard"}, "leave out --subset"),
        (FOLDERS, "hf:a/b/easy", {"revision": "v9"}, "no such revision"),
        (SHARDS, "hf:a/b", {"split": "validation"}, "no split 'validation'"),
        (FILTERED | {"q.parquet": rows("?")}, "hf:a/b", {"subset": "x"}, "'filters', which ipw does not apply"),
        (FILTERED | {"q.parquet": rows("?")}, "hf:a/b/x", {}, "'filters', which ipw does not apply"),
        ({"q.parquet": rows("?")[:-9]}, "hf:a/b/q.parquet", {}, "hf:a/b/q.parquet is no whole Parquet"),
        ({"q.csv": b"q,a\n,1\n"}, "hf:a/b/q.csv", {}, "^hf:a/b/q.csv, line 2 has nothing"),
        ({}, "gsm8k", {"revision": "v1"}, "--revision does not apply"),
    ],
)
def test_what_cannot_be_read_is_explained(serve, files, name, settings, message):
    serve(files)
    with pytest.raises(UsageError, match=message):
        load(name, **settings)


@pytest.mark.parametrize("settings", [{}, {"subset": "default"}])
def test_a_gated_dataset_names_its_terms_and_the_token(serve, hub, settings):
    serve(SHARDS)
    hub.token = "hf_for_a_test"
    with pytest.raises(UsageError, match=r"gated.*\n.*datasets/a/b.*HF_TOKEN"):
        load("hf:a/b", **settings)


def test_offline_the_message_names_a_local_copy(serve, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(IpwError, match=r"Cannot download the list of files from a/b.*\n.*--dataset FILE"):
        facts("hf:a/b")
