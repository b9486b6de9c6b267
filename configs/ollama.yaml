# First: ollama pull qwen3:8b
model: ollama:qwen3:8b
temperature: 0.6
dataset: gsm8k
max_queries: 100
seed: 1
query_timeout: 300
