# Two agents on the demonstration model: ipw run --config configs/embedded.yaml --agent careful
model: local
dataset: arithmetic

prompts:
  brief: You answer questions briefly, and use a tool where one helps.

tools:
  calculator:
    class: calculator

agents:
  careful:
    agent: react
    instructions: xref:prompts[brief]
    tools:
      - xref:tools[calculator]
    max_iterations: 4
  direct:
    agent: simple
    max_tokens: 64
