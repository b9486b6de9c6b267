# simple against react on the demonstration model: ipw study configs/study.yaml
model: local
dataset: arithmetic
max_queries: 30
seed: 1
repeats: 2
grid:
  agent: [simple, react]
