import json
from collections import Counter
from pathlib import Path

import pytest

from ipw.errors import UsageError
from tests.support.files import outside_data, write_jsonl
from tests.support.questions import facts, load, parquet

GPQA = "Record ID,Question,Correct Answer,Incorrect Answer 1,Incorrect Answer 2,Incorrect Answer 3,High-level domain\n"
CONTEXT = {"title": ["Oslo"], "sentences": [["A city.", " A capital."]]}
# name -> its file on the hub, what that holds, and the id, truth and category of its question
ON_THE_HUB = {
    "gsm8k": (
        "openai/gsm8k/main/test-00000-of-00001.parquet",
        parquet([{"question": "Why?", "answer": "So.\n#### 1,000"}]),
        ("1", "1,000", None),
    ),
    "math500": (
        "HuggingFaceH4/MATH-500/test.jsonl",
        json.dumps({"problem": "Why?", "answer": "x", "subject": "Algebra", "unique_id": "a/1"}).encode(),
        ("a/1", "x", "Algebra"),
    ),
    "mmlu-pro": (
        "TIGER-Lab/MMLU-Pro/data/test-00000-of-00001.parquet",
        parquet([{"question_id": 7, "question": "Why?", "options": list("xyz"), "answer": "C", "category": "law"}]),
        ("7", "C", "law"),
    ),
    "gpqa": ("Idavidrein/gpqa/gpqa_diamond.csv", f"{GPQA}r1,Why?,w,x,y,z,Physics".encode(), ("r1", None, "Physics")),
    "simpleqa": (
        "basicv8vc/SimpleQA/simple_qa_test_set.csv",
        b"metadata,problem,answer\n\"{'topic': 'Art', 'urls': []}\",Why?,None\n",
        ("1", "None", "Art"),
    ),
    "frames": (
        "google/frames-benchmark/test.tsv",
        b"\tPrompt\tAnswer\treasoning_types\n0\tWhy?\t007\tTabular\n",
        ("0", "007", "Tabular"),
    ),
    "hotpotqa": (
        "hotpotqa/hotpot_qa/distractor/validation-00000-of-00001.parquet",
        parquet([{"id": "5a", "question": "Why?", "answer": "yes", "type": "bridge", "context": CONTEXT}]),
        ("5a", "yes", "bridge"),
    ),
}


@pytest.fixture
def files(hub, monkeypatch):
    hub.serve_this_process(monkeypatch)
    return hub.files


@pytest.mark.parametrize("name", ON_THE_HUB)
def test_the_hub_and_a_local_copy_give_the_same_questions(files, name):
    path, files[path], (id, truth, category) = ON_THE_HUB[name]
    (question,) = load(name)
    assert (question.id, question.category) == (id, category) and "Why?" in question.prompt
    assert question.expected == (truth or question.prompt.partition(". w\n")[0][-1])

    copy = Path("copy", path.split("/", 2)[2])
    copy.parent.mkdir(parents=True)
    copy.write_bytes(files[path])
    Path("any name").write_bytes(files[path])
    assert facts(name) == facts(name, data_path="copy") == facts(name, data_path="any name")


@pytest.mark.parametrize(
    ("name", "path", "count", "categories"),
    [
        ("frames", "frames", 100, 24),
        ("hotpotqa", "hotpotqa", 50, 2),
        ("math500", "math500", 500, 7),
        ("mmlu-pro", "mmlu-pro/test-sample.jsonl", 140, 14),
        ("simpleqa", "simpleqa", 200, 10),
    ],
)
def test_the_real_files_load(name, path, count, categories):
    loaded = load(name, data_path=str(outside_data(path)))
    assert len(loaded) == count and all(question.expected and question.category for question in loaded)
    assert len({question.category for question in loaded}) == categories


def test_both_layouts_of_hotpotqa_give_its_paragraphs(tmp_path):
    for context in (CONTEXT, [["Oslo", ["A city.", " A capital."]]]):
        write_jsonl(tmp_path / "h.json", [{"_id": "5a", "question": "Why?", "answer": "no", "context": context}])
        assert load("hotpotqa", data_path="h.json")[0].prompt.startswith("Oslo: A city. A capital.\n")


def test_options_keep_their_text():
    Path("g.csv").write_text(f"{GPQA}r1,Which?,y = [a+b],y = [a-b],{{0}},  z  ,Physics\n")
    lines = load("gpqa", data_path="g.csv")[0].prompt.splitlines()
    assert {line[3:] for line in lines[2:6]} == {"y = [a+b]", "y = [a-b]", "{0}", "z"}


def test_gpqa_is_shuffled_by_seed_and_question():
    def letters(rows, seed):
        Path("g.csv").write_text(GPQA + "".join(f"r{n},Why {n}?,right,x,y,z,Physics\n" for n in rows))
        loaded = load("gpqa", data_path="g.csv", seed=seed)
        assert all(f"\n{question.expected}. right\n" in question.prompt for question in loaded)
        return {question.id: question.expected for question in loaded}

    first = letters(range(200), 1)
    assert min(Counter(first.values())[letter] for letter in "ABCD") > 30
    assert letters(reversed(range(200)), 1) == first != letters(range(200), 2)


def test_a_folder_with_another_split_is_refused(tmp_path):
    write_jsonl(tmp_path / "copy/test.jsonl", [{"question": "?", "answer": "1"}])
    with pytest.raises(UsageError, match="holds no main/train"):
        load("gsm8k", data_path="copy", split="train")


def categorised(tmp_path, categories):
    return write_jsonl(tmp_path / "q.jsonl", [{"question": "?", "category": category} for category in categories])


def test_a_seed_takes_a_proportional_sample_and_no_seed_the_first_rows(tmp_path):
    path = categorised(tmp_path, "a" * 60 + "b" * 30 + "c" * 10)
    assert [question.id for question in load(path, max_queries=3)] == ["1", "2", "3"]
    sample = load(path, max_queries=10, seed=1)
    assert Counter(question.category for question in sample) == {"a": 6, "b": 3, "c": 1}
    assert sample == load(path, max_queries=20, seed=1)[:10] != load(path, max_queries=10, seed=2)
    selections = [
        facts(path, **given)["selection"] for given in ({}, {"max_queries": 3}, {"max_queries": 3, "seed": 1})
    ]
    assert selections == ["all", "first", "sample"]


def test_rare_categories_get_their_share_of_a_small_sample(tmp_path):
    path = categorised(tmp_path, ["common"] * 50 + [f"rare {n}" for n in range(50)])
    drawn = [question.category for seed in range(20) for question in load(path, max_queries=10, seed=seed)]
    assert 80 < drawn.count("common") < 120
