# First: vllm serve Qwen/Qwen3-8B --enable-auto-tool-choice --tool-call-parser hermes
model: Qwen/Qwen3-8B
base_url: http://localhost:8000/v1
tool_protocol: native
dataset: gaia
level: 1
concurrency: 8
max_iterations: 15
query_timeout: 600
