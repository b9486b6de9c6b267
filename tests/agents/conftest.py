import pytest

from ipw.agents.react import React
from ipw.telemetry.events import EventRecorder


def _echo(text: str) -> str:
    """Say it back."""
    return text


_echo.__name__ = "echo"


@pytest.fixture
def react(server):
    """Call it with a script to get a `React` on the scripted server, with a recorder and the tool `echo`."""

    def build(script, tools=(_echo,), **options):
        server.script = script
        return React("m", tools, event_recorder=EventRecorder(), base_url=server.url, **options)

    return build
