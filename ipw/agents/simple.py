"""The baseline: one model call, with no tools."""

import logging

from ipw._settings import RunConfig
from ipw.agents.react import React, _keywords
from ipw.models._connect import Connection
from ipw.tools._tool import Tool

__all__: list[str] = []


def _for_run(config: RunConfig, connection: Connection, tools: list[Tool]) -> React:
    """One model call, with no tools."""
    if tools:
        logging.getLogger("ipw").warning("The simple agent calls no tools. To use them, give --agent react.")
    instructions = config.instructions or "You are a helpful assistant that can answer questions."
    return React(connection.model, **_keywords(config, tools=None, knowledge=None, instructions=instructions))
