"""What the programs that tests record have in common. It imports little, so that they start at once."""

import json
import os
import time
from http.client import HTTPConnection


def post(body, path="chat/completions", query=None):
    """The reply's body."""
    headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"} | ({"X-IPW-Query": query} if query else {})
    connection = HTTPConnection(os.environ["OPENAI_BASE_URL"].split("/")[2])
    connection.request("POST", f"/v1/{path}", json.dumps({"model": "theirs", **body}), headers)
    return json.load(connection.getresponse())


def turns(question, query=None, tool="calculator", tool_seconds=0.0):
    """A conversation that makes one call for each `next`, and tries a failed one again."""
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": question}]
    while True:
        reply = post({"messages": messages, "tools": [{"type": "function", "function": {"name": tool}}]}, query=query)
        yield
        if "error" in reply:
            continue
        messages.append(said := reply["choices"][0]["message"])
        if not said.get("tool_calls"):
            return
        time.sleep(tool_seconds)
        messages += [{"role": "tool", "tool_call_id": own["id"], "content": "4"} for own in said["tool_calls"]]


def ask(question, **options):
    list(turns(question, **options))
