"""The baseline: one model call, with no tools."""

import logging
from collections.abc import Sequence
from typing import Any

from agno.models.base import Model

from ipw.agents.react import React

__all__: list[str] = []


def _build(model: Model, tools: Sequence[object], instructions: str | None = None, **settings: Any) -> React:
    """One model call, with no tools."""
    if tools:
        logging.getLogger("ipw").warning("The simple agent calls no tools. To use them, give --agent react.")
    instructions = instructions or "You are a helpful assistant that can answer questions."
    settings.pop("knowledge")
    return React(model, None, instructions, **settings)
