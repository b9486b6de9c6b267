"""Replies in Anthropic's and Ollama's APIs. Each thinks "Hm.", reads 11 tokens and writes 3."""

import json

from tests.support.server import Raw


def anthropic_reply(text, calls, stream):
    blocks = [{"type": "thinking", "thinking": "Hm.", "signature": "s"}, {"type": "text", "text": text}]
    blocks += [{"type": "tool_use", "id": f"toolu_{i}", "name": c[0], "input": c[1]} for i, c in enumerate(calls)]
    usage = {"input_tokens": 5, "cache_read_input_tokens": 6, "output_tokens": 1}
    message = {"id": "m", "type": "message", "role": "assistant", "model": "scripted", "content": [], "usage": usage}
    end = {"stop_reason": "tool_use" if calls else "end_turn"}
    if not stream:
        return Raw(message | end | {"content": blocks, "usage": usage | {"output_tokens": 3}})
    events = [{"type": "message_start", "message": message}]
    for index, block in enumerate(blocks):
        if (kind := block["type"]) == "tool_use":
            empty = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in json.dumps(block["input"])]
        else:
            empty, deltas = {kind: ""}, [{"type": f"{kind}_delta", kind: piece} for piece in block[kind]]
        events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events += [{"type": "message_delta", "delta": end, "usage": {"output_tokens": 3}}, {"type": "message_stop"}]
    return Raw(chunks=[f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events], last="")


def ollama_reply(text, calls, stream):
    def piece(**message):
        return {"model": "scripted", "message": {"role": "assistant", "content": "", **message}, "done": False}

    made = [{"function": {"name": name, "arguments": given}} for name, given in calls]
    end = {"done": True, "done_reason": "stop", "prompt_eval_count": 11, "eval_count": 3}
    end |= {"prompt_eval_duration": 100_000, "eval_duration": 200_000}
    if not stream:
        return Raw(piece(content=text, thinking="Hm.", tool_calls=made) | end)
    pieces = [piece(thinking="Hm."), *(piece(content=own) for own in text), *(piece(tool_calls=[own]) for own in made)]
    lines = [json.dumps(own) + "\n" for own in [*pieces, piece() | end]]
    return Raw(chunks=lines, headers={"Content-Type": "application/x-ndjson"}, last="")
