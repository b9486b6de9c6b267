"""Repositories on the hub that are read by their files' names, with the fingerprints that stored runs hold of them."""

import json

import pyarrow

from tests.support.questions import parquet


def rows(*questions, answer="007"):
    return parquet([{"question": question, "answer": answer} for question in questions])


def card(**fields):
    return f"---\n{json.dumps(fields)}\n---\nAbout it.\n".encode()


def subset(name, **splits):
    return {"config_name": name, "data_files": [{"split": split, "path": path} for split, path in splits.items()]}


SHARDS = {
    "README.md": card(configs=[subset("default", train="data/train-*", test="data/test-*")]),
    "data/train-00000-of-00001.parquet": rows("train"),
    "data/test-00001-of-00002.parquet": rows("two"),
    "data/test-00000-of-00002.parquet": rows("one", answer=7),
}
FOLDERS = {"easy/test.csv": b"q,a\nx,NA\n", "hard/test.csv": b"q,a,attachment\ny,007,n.txt\n", "hard/n.txt": b"notes"}
TEXTS = {
    "train.csv": b"Quiz\nquestion;answer\n007;None\nNA;1.10\n",
    "dev.jsonl": b'{"question": "2024-02-01", "answer": 1.10}\n{"question": "2024-02-02", "answer": "Oslo"}\n',
    "extra.txt": b"Who, then?\n",
}
WITH_A_MAP = pyarrow.schema({"question": pyarrow.string(), "more": pyarrow.map_(pyarrow.string(), pyarrow.int8())})
ODD = {
    "b.py": b"raise SystemExit",
    "README.md": b"---\nconfigs: [\n---\n",
    "set [1].parquet": parquet([{"question": "map", "more": [("k", 1)]}], WITH_A_MAP),
    "set [1].json": b'["the same, in a lesser format"]',
}
OTHER_CARD = {
    "README.md": card(configs=[subset("default", train="train.csv", test="held.csv")]),
    "train.csv": b"q,a\nseen,1\n",
    "held.csv": b"q,a\nunseen,2\n",
}
# the files, what follows hf:a/b, --split, then the split, questions and fingerprint that are read
PINNED = [
    (SHARDS, "", None, "test", [("one", "7"), ("two", "007")], "5e0c4c3657cc9c99"),
    (SHARDS, "/data", "train", "train", [("train", "007")], "b1c90747394d934f"),
    (FOLDERS, "/easy/test.csv", None, "test", [("x", "NA")], "aeb19c2beb2f9608"),
    (FOLDERS, "/hard/", None, "test", [("y", "007")], "072c8e8362b5ca8c"),
    (TEXTS, "", None, "validation", [("2024-02-01", "1.10"), ("2024-02-02", "Oslo")], "13af8e5f93d457bb"),
    (TEXTS, "", "train", "train", [("007", "None"), ("NA", "1.10")], "9c0076b5cabc69ff"),
    (TEXTS, "", "extra", "extra", [("Who, then?", None)], "bd096deabfa89ec7"),
    (ODD, "", None, None, [("map", None)], "d86917833e3466ac"),
    (OTHER_CARD, "", None, "train", [("seen", "1")], "6a65418c69379376"),
]
