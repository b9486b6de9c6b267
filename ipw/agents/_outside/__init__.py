"""Agents that ipw did not build: a program, a Python callable, or a user's own Agno `Agent`."""
