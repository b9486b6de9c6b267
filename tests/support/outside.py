"""Questions and a server's script for the tests of outside agents."""

import random
import re
import time
from collections import defaultdict

from tests.support.files import read_jsonl, write_jsonl
from tests.support.server import calls, observations, question_of, say


def products(folder, count):
    """A dataset's path. Question N is `What is N * 7?`, and its id is N."""
    rows = [{"id": str(n), "question": f"What is {n} * 7?", "answer": str(n * 7)} for n in range(1, count + 1)]
    write_jsonl(folder / "products.jsonl", rows)
    return str(folder / "products.jsonl")


class Counting:
    """A script that calls the calculator and then answers, with other usage each time, which it adds up."""

    def __init__(self, answer=lambda result, usage: say(f"FINAL ANSWER: {result}", usage=usage)):
        self.tokens = defaultdict(lambda: [0, 0])
        self._answer, self._random = answer, random.Random(1)

    def __call__(self, request):
        number = re.search(r"What is (\d+) \* 7", str(question_of(request)))[1]
        usage = (self._random.randint(1, 999), self._random.randint(1, 999))
        self.tokens[number] = [a + b for a, b in zip(self.tokens[number], usage, strict=True)]
        time.sleep(0.03)
        if observations(request) or len(request["messages"]) > 2:
            return self._answer(int(number) * 7, usage)
        return calls(("calculator", {"expression": f"{number} * 7"}), usage=usage)


def tokens_of(results):
    return {row.query_id: [row.input_tokens, row.output_tokens] for row in results.queries.itertuples()}


def trace_of(results):
    """The first query's steps."""
    return next(line["trace"] for line in read_jsonl(results.path / "journal.jsonl") if line["type"] == "end")
