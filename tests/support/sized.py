"""Whole runs against the simulated inference server, of questions that say how much work they are."""

import json
import time

import numpy as np

import ipw
from tests.support.engine import sizes, true_query_joules
from tests.support.files import write_jsonl
from tests.support.readings import work
from tests.support.server import WARM_UP, call, observations, question_of, say


def look_up() -> str:
    """Takes 20 ms."""
    time.sleep(0.02)
    return "Found."


def place_of(request):
    """The number of the request's question, which of its calls this is, and the sizes of them all. A warm-up is -1."""
    number, planned = json.loads(question_of(request).replace(WARM_UP, "[-1, []]"))
    return number, len(observations(request)), planned


def as_planned(request):
    _, turn, planned = place_of(request)
    prompt, output = planned[turn]
    return (call("look_up") if turn + 1 < len(planned) else say("FINAL ANSWER: 1")) | {
        "usage": {"prompt_tokens": prompt, "completion_tokens": output}
    }


def run_against(server, folder, rng, queries, sizes=sizes, **settings):
    server.script = as_planned
    rows = [{"question": json.dumps([number, sizes(rng)]), "answer": "1"} for number in range(queries)]
    dataset = str(write_jsonl(folder / "sized.jsonl", rows))
    defaults = {"model": "scripted", "base_url": server.url, "sensors": "nvml", "tools": [look_up]}
    return ipw.run(dataset=dataset, output_dir=str(folder), **defaults | settings)


def work_in(results):
    """The run's queries and spans, with nothing of what each call was."""
    queries, spans = results.queries, results.spans
    query = np.repeat(np.arange(len(queries)), queries.lm_calls + queries.tool_calls)
    rows = np.c_[query, spans.start_unix, spans.start_unix + spans.seconds, spans.kind == "lm", np.full(len(query), -1)]
    return work(np.c_[queries.start_unix, queries.start_unix + queries.seconds], rows)


def truth_of(results, server, gpu):
    """Each query's true joules, and the server's record of each model call, in the order of the tables."""
    own = [(place_of(request)[:2], served) for request, served in server.served if place_of(request)[0] >= 0]
    calls = [served for _, served in sorted(own, key=lambda pair: pair[0])]
    return true_query_joules(server.engine, calls, work_in(results), gpu.true_joules), calls
