"""Show a step as it ends."""

import sys

from ipw._secrets import environment_keys, masked, scrub
from ipw._text import inert
from ipw.agents._result import Step

_SHOWN_CHARACTERS = 600


def print_step(step: Step, label: str) -> None:
    """Write the step to standard error in one piece, so that concurrent queries do not mix."""
    parts = {
        "Thought": step.thought or None,
        "Action": step.action,
        "Action Input": step.input,
        "Observation": step.observation,
        "Final Answer": step.answer,
    }
    keys, lines = environment_keys(), [f"[{label + ', ' if label else ''}{step.seconds:.2f} s]"]
    for name, value in parts.items():
        if value is not None:
            text = masked(scrub(str(value), keys))
            lines.append(f"  {name}: {text[:_SHOWN_CHARACTERS]}{'...' * (len(text) > _SHOWN_CHARACTERS)}")
    sys.stderr.write(inert("\n".join(lines)) + "\n")
