"""Verdicts from lm-evaluation-harness's samples. They hold no times, so a document is found by its prompts."""

import json
import math
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ipw.agents import bare_prompts, chat_prompt
from ipw.runs._record.matching import Matched, Metrics
from ipw.runs._record.queries import Query, Sorted, Verdict

_NAME = re.compile(r"samples_(.+?)(?:_(\d{4}-\d\d-\d\dT[\d.-]+))?\.jsonl")


def files_in(path: Path, began_unix: float) -> dict[str, Path]:
    """Each task's file. The folder may hold those of earlier and later runs, so it is the first since `began_unix`."""
    began = time.strftime("%Y-%m-%dT%H-%M-%S", time.localtime(began_unix))
    named = [
        (own, file)
        for file in (path.rglob("*.jsonl") if path.is_dir() else [path])
        if (own := _NAME.fullmatch(file.name))
    ]
    named.sort(key=lambda pair: pair[0][2] or "")
    written = [(name, file) for name, file in named if file.stat().st_mtime >= began_unix]
    since = [(name, file) for name, file in written if (name[2] or "") >= began]
    return {name[1]: file for name, file in since[::-1] or written or named}


def match(files: dict[str, Path], found: Sorted, metrics: Metrics) -> Matched:
    """Merge the queries of each document into one."""
    waiting: defaultdict[str, list[Query]] = defaultdict(list)
    for query in found.queries:
        if query.turns:
            waiting[query.turns[0].prompt["hash"]].append(query)
    documents, left_over, taken = [], 0, set[Query]()
    for task, file in sorted(files.items()):
        for sample, verdict in _samples(file, metrics):
            parts = [_take(waiting[prompt], reply) for prompt, reply in _requests(sample)]
            # A document that lacks a request, as with lm-eval's cache, would look cheap.
            if not (parts and all(parts)):
                left_over += 1
                continue
            taken.update(filter(None, parts))
            query = Query.of(str(sample["doc_id"]), (turn for part in parts if part for turn in part.turns))
            query.task, query.verdict, query.identity = task, verdict, sample.get("doc_hash")
            query.expected = None if sample.get("target") is None else str(sample["target"])
            documents.append(query)
    rest = [query for query in found.queries if query not in taken]
    for query in rest:
        query.id = f"unmatched-{query.id}"
    found.source, found.queries = "verdicts", documents + rest
    remedy = "Give the samples of this very run, made without --use_cache."
    if any(query.turns and query.turns[0].prompt["text"] is None for query in rest):
        remedy = "lm-eval sent token ids, which its samples do not hold. Add tokenized_requests=False to --model_args."
    return Matched(list(files.values()), left_over, remedy)


def _samples(file: Path, metrics: Metrics) -> Iterator[tuple[dict[str, Any], Verdict | None]]:
    """Each document once, though it has a line for each filter."""
    documents: dict[object, tuple[dict[str, Any], dict[str, Verdict]]] = {}
    with file.open(encoding="utf-8-sig") as lines:
        for sample in map(json.loads, filter(str.strip, lines)):
            sample.pop("doc", None)
            verdicts, answers = documents.setdefault(sample["doc_id"], (sample, {}))[1], sample.get("filtered_resps")
            answer = answers[0] if answers and isinstance(answers[0], str) else None
            for metric in sample["metrics"]:
                if isinstance(score := sample.get(metric), int | float) and math.isfinite(score):
                    name = metric if sample.get("filter", "none") == "none" else f"{metric},{sample['filter']}"
                    verdicts[name] = Verdict(f"lm-eval {name}", float(score), answer)
    # A likelihood or a perplexity is no verdict, so those of right and wrong come first.
    scores = [(name, verdict.score) for _, verdicts in documents.values() for name, verdict in verdicts.items()]
    graded = {name for name, score in scores if score not in (0, 1)}
    names = sorted(dict(scores), key=graded.__contains__)
    name = metrics.choose(names) if names else ""
    return ((sample, verdicts.get(name)) for sample, verdicts in documents.values())


def _requests(sample: dict[str, Any]) -> Iterator[tuple[str, object]]:
    """The hash of each prompt that was sent for a document, as often as it was, with the reply that it got."""
    arguments, replies = sample["arguments"], sample.get("resps") or []
    for at, own in enumerate(arguments.values() if isinstance(arguments, dict) else arguments):
        given, *rest = own.values() if isinstance(own, dict) else own
        if isinstance(given, list):
            # Messages, or their JSON in a list of one.
            prompt = chat_prompt(json.loads(given[0]) if isinstance(given[0], str) else given)[0]
        else:
            # A choice is scored as a continuation of the prompt.
            prompt = bare_prompts(given + (rest[0] if rest and isinstance(rest[0], str) else ""))[0]
        yield from ((prompt["hash"], reply) for reply in (replies[at] if at < len(replies) else [None]))


def _take(alike: list[Query], reply: object) -> Query | None:
    """Of queries with the same prompt, one that got this reply, or else the first."""
    replies = (query.turns[-1].reply for query in alike)
    same = (at for at, own in enumerate(replies) if own and own["text"].strip() == str(reply).strip())
    return alike.pop(next(same, 0)) if alike else None
