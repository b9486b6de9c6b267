"""The machine on which the walkthroughs play: a simulated GPU, a server of made-up models, and their questions."""

import csv
import random
import re
from dataclasses import replace

from tests.support.engine import Machine
from tests.support.questions import parquet
from tests.support.server import question_of, say
from tests.support.serving import SimulatedServer, by_words

_MACHINE = Machine(
    slots=4,
    chunk_tokens=0,
    prefill_tokens_per_second=8000,
    step_seconds=0.01,
    growth=0.04,
    context_seconds=0,
    idle_watts=60,
    prefill_watts=450,
    decode_watts=250,
)
# The seconds of a token, and the share of the sums that the model gets right with little thought.
_MODELS = {"small": (0.004, 0.55), "medium": (0.01, 0.7), "large": (0.025, 0.85)}
_SUM = re.compile(r"What is (\d+) \+ (\d+)\?")


def _sums(count, first):
    return [(f"What is {a} + {a * 7 % 90 + 10}?", a + a * 7 % 90 + 10) for a in range(first, first + count)]


def write_questions(path):
    with path.open("w", newline="") as file:
        rows = [(f"q{number}", *pair) for number, pair in enumerate(_sums(100, 100), 1)]
        csv.writer(file, lineterminator="\n").writerows([("id", "question", "answer"), *rows])


def benchmarks():
    """Sums in the files of GSM8K and MMLU-Pro, for a stand-in hub."""
    worked = [{"question": text, "answer": f"#### {total}"} for text, total in _sums(300, 1000)]
    chosen = [
        {"question": text, "options": [str(total + step - total % 4) for step in range(4)], "answer": "ABCD"[total % 4]}
        for text, total in _sums(300, 2000)
    ]
    return {
        "openai/gsm8k/main/test-00000-of-00001.parquet": parquet(worked),
        "TIGER-Lab/MMLU-Pro/data/test-00000-of-00001.parquet": parquet(chosen),
    }


def three_models(gpu):
    """A larger model is slower and more often right. So is a high effort, or a prompt that says "Check your work"."""

    def script(request):
        seconds, skill = _MODELS[request["model"]]
        server.engine.machine = replace(_MACHINE, step_seconds=seconds)
        if not (found := _SUM.search(question := question_of(request))):
            return by_words(request)
        prompt = " ".join(message["content"] for message in request["messages"])
        thinks = request.get("reasoning_effort") == "high" or "Check your work" in prompt
        rng, lettered = random.Random(found[0]), "\nA. " in question
        difficulty = rng.random() + 0.1 * lettered + random.Random(found[0] + request["model"]).gauss(0, 0.1)
        total = int(found[1]) + int(found[2]) + (difficulty > skill + 0.1 * thinks)
        tokens = len(prompt.split()) + 12, round(rng.uniform(5, 11) * (3 if thinks else 1))
        return say(f"FINAL ANSWER: {'ABCD'[total % 4] if lettered else total}", usage=tokens)

    server = SimulatedServer(_MACHINE, gpu, script)
    server.pages["/v1/models"] = {
        "data": [{"id": name, "object": "model", "owned_by": "llama.cpp"} for name in _MODELS]
    }
    return server
