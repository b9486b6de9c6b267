# Needs OPENAI_API_KEY, and HF_TOKEN for GAIA.
model: gpt-4o
dataset: gaia
max_queries: 10
max_cost: 2.00
query_timeout: 600
