"""Anthropic's and Ollama's own clients, each with a streamed turn that asks for a tool and a whole one after it."""

import os

import anthropic

# As for the many clients of Ollama that send no key.
del os.environ["OLLAMA_API_KEY"]
import ollama

question, client = {"role": "user", "content": "Hi"}, anthropic.Anthropic()
with client.messages.stream(model="theirs", max_tokens=9, messages=[question]) as stream:
    turn = stream.get_final_message()
result = {"type": "tool_result", "tool_use_id": turn.content[-1].id, "content": "1"}
history = [question, {"role": "assistant", "content": turn.content}, {"role": "user", "content": [result]}]
first = client.messages.create(model="theirs", max_tokens=9, messages=history).content[-1].text

asked = next(own.message for own in list(ollama.chat("theirs", [question], stream=True)) if own.message.tool_calls)
print(first + ollama.chat("theirs", [question, asked, {"role": "tool", "content": "2"}]).message.content)
