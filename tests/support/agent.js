// A calculator agent with no dependencies, which knows nothing of ipw. Its second call is streamed.
const question = require("fs").readFileSync(0, "utf8");
const tools = [{ type: "function", function: { name: "calculator", parameters: { type: "object" } } }];

function chat(body) {
  return fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
    method: "POST",
    headers: { Authorization: `Bearer ${process.env.OPENAI_API_KEY}`, "Content-Type": "application/json" },
    body: JSON.stringify({ model: "gpt-4o-mini", tools, ...body }),
  });
}

async function main() {
  const messages = [{ role: "user", content: question }];
  const { message } = (await (await chat({ messages })).json()).choices[0];
  messages.push(message);
  for (const call of message.tool_calls ?? []) {
    const [a, b] = JSON.parse(call.function.arguments).expression.split("*");
    messages.push({ role: "tool", tool_call_id: call.id, content: String(a * b) });
  }
  for (const event of (await (await chat({ messages, stream: true })).text()).split("\n\n")) {
    if (event.startsWith("data: {")) process.stdout.write(JSON.parse(event.slice(6)).choices[0].delta.content ?? "");
  }
}

main();
