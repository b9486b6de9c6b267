"""`ipw verify`. Only `whole.py` and `kept.py` may need Agno, pydantic or platformdirs: scripts/check_gpu has none."""
